"""Calls scripts in a realm: opens partitions, loads scripts, and tries again until a deadline."""

import contextlib
import functools
import os
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import redis

from transit_redis.core.errors import NotFound, Unavailable
from transit_redis.core.ids import Location
from transit_redis.store import keys, opening, refusals, scripts
from transit_redis.store.flow import Flow, Pause
from transit_redis.store.links import BROKEN, Borrow, Link, Links, RoundTrip, pack_command
from transit_redis.store.listener import Listener
from transit_redis.store.senders import Senders
from transit_redis.store.settings import Settings

# A reply that is this late is taken for lost, while there is still time to ask again.
_FIRST_TIMEOUT = 2.0
_LONGEST_TIMEOUT = 64.0
_LONGEST_PAUSE = 0.5


class Command:
    """Something to send, which is safe to repeat as it is."""

    __slots__ = ("may_have_run", "timeout")

    def __init__(self) -> None:
        self.may_have_run = False
        """Whether it has ever been sent and not refused."""
        self.timeout = _FIRST_TIMEOUT
        """Doubles each time that it runs out, for a large request or reply on a slow link."""

    def pack(self, client: "Client") -> bytes:
        raise NotImplementedError

    def renew(self) -> bool:
        """Whether it may be packed afresh, now that the realm is not as the client last knew it."""
        return True


class Call(Command):
    """A script call."""

    __slots__ = ("args", "location", "rest", "script")

    def __init__(
        self, script: str, location: Location, args: Mapping[str, Any], rest: Sequence[bytes] = ()
    ) -> None:
        super().__init__()
        self.script = script
        self.location = location
        self.args = args
        self.rest = rest

    def pack(self, client: "Client") -> bytes:
        return client.pack(self.script, self.location, self.args, self.rest)


class Plain(Command):
    """A command of Redis's own."""

    def __init__(self, *words: Any) -> None:
        super().__init__()
        self.words = words

    def pack(self, client: "Client") -> bytes:
        return pack_command(self.words)


class Client:
    def __init__(self, settings: Settings, *, async_limit: int = 32) -> None:
        self.settings = settings
        self.links = Links(settings, async_limit)
        self.senders = Senders()
        self.listener = Listener(self.links, settings.realm)
        self.opened: dict[int, opening.Opened] = {}
        self.seen: dict[int, str] = {}
        """The latest moment of each partition's history that this client knows of."""
        self.known_partitions = 0
        self.is_recovering = False
        self.clock: Callable[[], int] | None = None
        """Stands in for Redis's clock, in tests."""
        self.shebang = True
        self._head = functools.lru_cache(maxsize=4096)(self._make_head)
        _clients.add(self)

    def close(self) -> None:
        self.listener.close()
        self.links.close()

    async def aclose(self) -> None:
        self.listener.close()
        await self.links.aclose()

    def _forked(self) -> None:
        self.links.abandon()
        self.senders = Senders()
        self.listener = Listener(self.links, self.settings.realm)

    def now(self, partition: int) -> int:
        """An estimate of Redis's clock. This host's own may be wrong by any amount."""
        if self.clock:
            return self.clock()
        opened = self.opened.get(partition) or self.opened[0]
        return opened.clock + int((time.monotonic() - opened.at) * 1000)

    def key(self, name: str, location: Location) -> bytes:
        return keys.key(self.settings.realm, location.partition, name, location.queue)

    def _make_head(
        self, name: str, location: Location, shebang: bool
    ) -> tuple[tuple[Any, ...], tuple[str, ...]]:
        script = scripts.load(name, shebang)
        declared = [self.key(key, location) for key in script.keys]
        return (b"EVALSHA", script.sha, len(declared), *declared), script.args

    def pack(
        self, script: str, location: Location, args: Mapping[str, Any], rest: Sequence[bytes] = ()
    ) -> bytes:
        head, names = self._head(script, location, self.shebang)
        now = self.clock() if self.clock else b""
        args = {"now": now, "partition": location.partition, "queue": location.queue, **args}
        return pack_command((*head, *[args[name] for name in names], *rest))

    def partitions(self) -> Flow[int]:
        if not self.known_partitions:
            yield from opening.open_realm(self)
        return self.known_partitions

    def locate(self, location: Location) -> Flow[None]:
        """Checks a location that came from an id, so that no stray partition is ever created."""
        if location.partition >= (yield from self.partitions()):
            raise NotFound(f"The realm {self.settings.realm!r} has no such id: it is another's.")

    def call(
        self,
        script: str,
        location: Location,
        args: Mapping[str, Any],
        *,
        patience: float | None = None,
    ) -> Flow[Any]:
        calls = [Call(script, location, args)]
        return (yield from self.execute(location.partition, calls, patience=patience))[0]

    def execute(
        self,
        partition: int,
        commands: Sequence[Command],
        *,
        patience: float | None = None,
        blocks_for: float = 0,
        unhurried: bool = False,
    ) -> Flow[list[Any]]:
        """Pipelines commands to a partition, and returns their replies. Raises the first refusal.

        With no commands, it only asks the partition what it is now. If `unhurried`, a reply is
        awaited even past the deadline.
        """
        replies: dict[int, Any] = {}
        deadline = time.monotonic() + (self.settings.deadline if patience is None else patience)
        pause = 0.005
        while True:
            left = max(deadline - time.monotonic(), 0.05)
            allowed = min(_FIRST_TIMEOUT, left)
            try:
                link = yield Borrow(self.links, allowed)
                try:
                    if not commands or partition not in link.opened:
                        yield from opening.open_partition(self, link, partition, allowed)
                    if commands:
                        timeout = (
                            commands[0].timeout if unhurried else min(commands[0].timeout, left)
                        )
                        yield from self._send(
                            link, partition, commands, replies, timeout + blocks_for
                        )
                    return [replies[index] for index in range(len(commands))]
                finally:
                    link.give_back(link)
            except BROKEN as error:
                if refusals.is_permanent(error):
                    raise refusals.translate(error, self.settings) from None
                if time.monotonic() + pause >= deadline:
                    raise Unavailable(
                        f"Redis at {self.settings.address} is not available "
                        f"({str(error).rstrip('.') or 'no answer in time'}). "
                        "Check that it is running, and that the URL is right."
                    ) from None
            yield Pause(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _send(
        self,
        link: Link,
        partition: int,
        commands: Sequence[Command],
        replies: dict[int, Any],
        timeout: float,
    ) -> Flow[None]:
        """Fills in `replies`, mending what a command was refused for where that is possible."""
        for _ in range(4):
            waiting = [(n, command) for n, command in enumerate(commands) if n not in replies]
            packed = [command.pack(self) for _, command in waiting]
            try:
                answers = yield RoundTrip(link, packed, timeout)
            except BaseException as error:
                if isinstance(error, TimeoutError | redis.TimeoutError):
                    commands[0].timeout = min(commands[0].timeout * 2, _LONGEST_TIMEOUT)
                for _, command in waiting:
                    command.may_have_run = True
                raise
            refused = []
            for (index, command), answer in zip(waiting, answers, strict=True):
                if isinstance(answer, redis.ResponseError):
                    refused.append((command, answer))
                else:
                    replies[index] = answer
                    command.may_have_run = True
            if not refused:
                return
            yield from self._mend(link, partition, refused, timeout)
        raise redis.ConnectionError(f"it keeps answering: {refused[0][1]}")

    def _mend(
        self,
        link: Link,
        partition: int,
        refused: list[tuple[Command, redis.ResponseError]],
        timeout: float,
    ) -> Flow[None]:
        command, error = refused[0]
        reason = refusals.reason(error)
        if refusals.is_missing_script(error) and isinstance(command, Call):
            yield from self.load(link, command.script, timeout)
        elif reason in ("unopened", "reinstalled", "horizon"):
            yield from opening.open_partition(self, link, partition, timeout)
            renewed = [command.renew() for command, _ in refused]
            if reason != "unopened" and not renewed[0]:
                raise error
        else:
            raise error

    def load(self, link: Link, name: str, timeout: float) -> Flow[None]:
        command = pack_command((b"SCRIPT", b"LOAD", scripts.load(name, self.shebang).source))
        (reply,) = yield RoundTrip(link, [command], timeout)
        if isinstance(reply, redis.ResponseError):
            raise reply


_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


def _after_fork() -> None:
    for client in _clients:
        client._forked()


with contextlib.suppress(AttributeError):  # Windows does not fork.
    os.register_at_fork(after_in_child=_after_fork)
