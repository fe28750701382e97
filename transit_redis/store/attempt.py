"""One attempt at some commands, on one connection: it mends what it can, and waits for replicas."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import redis

from transit_redis.store import durability, opening, refusals
from transit_redis.store.commands import Call, Command
from transit_redis.store.durability import Unconfirmed
from transit_redis.store.flow import Flow
from transit_redis.store.links import TIMEOUTS, Link, RoundTrip

if TYPE_CHECKING:
    from transit_redis.store.client import Client

_LONGEST_TIMEOUT = 64.0
_MENDS = 4


def send(
    client: "Client", link: Link, partition: int, commands: Sequence[Command], timeout: float
) -> Flow[list[Any]]:
    wanted = client.opened[partition].durability
    if wanted.replicas > link.server.replicas and link.server.run and all(map(may_move, commands)):
        raise Unconfirmed("it has too few replicas")
    replies: dict[Command, Any] = {}
    waiting = commands
    for _ in range(_MENDS):
        try:
            answers = yield RoundTrip(link, [each.pack(client) for each in waiting], timeout)
        except BaseException as error:
            if isinstance(error, TIMEOUTS):
                commands[0].timeout = min(commands[0].timeout * 2, _LONGEST_TIMEOUT)
            for command in waiting:
                command.may_have_run = True
            raise
        refused = []
        for command, answer in zip(waiting, answers, strict=True):
            if isinstance(answer, redis.ResponseError):
                refused.append((command, answer))
            else:
                replies[command], command.may_have_run = answer, True
        if not refused:
            break
        yield from _mend(client, link, partition, refused, timeout)
        waiting = [command for command, _ in refused]
    else:
        raise redis.ConnectionError(f"it keeps answering: {refused[0][1]}")
    if client.opened[partition].durability and any(
        command.confirms and command.confirms(reply) for command, reply in replies.items()
    ):
        yield from durability.confirm(client, link, partition, timeout)
    return [replies[command] for command in commands]


def may_move(command: Command) -> bool:
    return command.may_move and not command.may_have_run


def _mend(
    client: "Client",
    link: Link,
    partition: int,
    refused: list[tuple[Command, redis.ResponseError]],
    timeout: float,
) -> Flow[None]:
    error = refused[0][1]
    reason = refusals.reason(error)
    if refusals.is_missing_script(error):
        for name in {each.script for each, _ in refused if isinstance(each, Call)}:
            yield from client.load(link, name, timeout)
    elif reason in ("unopened", "reinstalled", "horizon"):
        yield from opening.open_partition(client, link, partition, timeout)
        renewed = [command.renew() for command, _ in refused]
        if reason != "unopened" and not renewed[0]:
            raise error
    else:
        raise error
