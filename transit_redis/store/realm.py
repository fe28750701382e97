"""The realm as a whole."""

from transit_redis.core.ids import Location
from transit_redis.store import queues
from transit_redis.store.client import Client
from transit_redis.store.flow import Flow


def initialise(client: Client) -> Flow[int | None]:
    """Creates the realm, or accepts its losses. Returns when the first of them was noticed."""
    homes = [Location(partition, "") for partition in range((yield from client.partitions()))]
    noticed = []
    for location in [*homes, *(yield from queues.locations(client))]:
        if lost_at := (yield from client.call("acknowledge", location, {})):
            noticed.append(int(lost_at))
    return min(noticed, default=None)
