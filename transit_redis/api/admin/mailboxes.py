"""Opens, closes and lists mailbox streams, for `App`."""

from dataclasses import dataclass

from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core.errors import Conflict, TooLarge
from transit_redis.core.ids import checked_name
from transit_redis.store import mailbox_streams


@dataclass(frozen=True)
class MailboxInfo:
    """An open mailbox stream.

    Attributes:
        queue: The stream's queue.
        key: The stream's key in Redis.
        backlog: How many entries no worker has admitted yet.
        oldest_seconds: How long ago the oldest of those was added, going by its id.
    """

    queue: str
    key: str
    backlog: int
    oldest_seconds: float


def open_one(client: Client, queue: str) -> Operation[str]:
    if (
        yield from mailbox_streams.set_open(client, checked_name("queue", queue), True)
    ) == "too_many":
        raise TooLarge("A realm may have 1,000 open mailbox streams. Close one, or share one.")
    return mailbox_streams.key(client, queue).decode()


def close_one(client: Client, queue: str) -> Operation[bool]:
    word = yield from mailbox_streams.set_open(client, checked_name("queue", queue), False)
    if word == "unread":
        raise Conflict(
            f"The mailbox stream of {queue!r} was not closed, because it has entries. Stop its "
            "producers, and let a worker admit the entries.",
            reason="mailbox",
            name=queue,
        )
    return word == "done"


def listing(client: Client) -> Operation[list[MailboxInfo]]:
    return [
        MailboxInfo(queue, mailbox_streams.key(client, queue).decode(), *backlog)
        for queue, backlog in (yield from mailbox_streams.backlogs(client)).items()
    ]
