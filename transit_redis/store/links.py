"""Connections to Redis, blocking and asyncio, as effects. Nothing here retries or interprets."""

import asyncio
import functools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import hiredis
import redis
import redis.asyncio

from transit_redis.core.errors import Invalid
from transit_redis.store.settings import Settings
from transit_redis.store.urls import Address, Target
from transit_redis.store.wires import READ_BYTES, LoopWire, MemoryWire, SocketWire

BROKEN = (redis.RedisError, OSError)
"""What an effect raises when the connection fails. An error reply is returned, not raised."""
TIMEOUTS = (TimeoutError, redis.TimeoutError)
_JUST_USED = 0.0001

pack_command: Callable[[tuple[Any, ...]], bytes] = hiredis.pack_command

_CLASSES: dict[str, tuple[Any, Any]] = {
    "redis": (redis.Connection, redis.asyncio.Connection),
    "rediss": (redis.SSLConnection, redis.asyncio.SSLConnection),
    "unix": (redis.UnixDomainSocketConnection, redis.asyncio.UnixDomainSocketConnection),
}


class Node(NamedTuple):
    """A server. A unix socket or memory has no address."""

    address: Address | None
    is_sentinel: bool = False


def _factories(target: Target, node: Node) -> list[Any]:
    """For blocking connections and for asyncio's. Memory never blocks, so it needs no second."""
    options = target.sentinel_options if node.is_sentinel else target.options
    options = options | {"protocol": 2, "driver_info": None}
    if node.address:
        options["host"], options["port"] = node.address
    if target.transport != "memory":
        return [functools.partial(cls, **options) for cls in _CLASSES[target.transport]]
    try:
        import fakeredis
        import lupa  # noqa: F401
    except ImportError:
        raise Invalid(
            "memory:// needs fakeredis with Lua. Install the 'testing' extra of transit-redis."
        ) from None
    server = fakeredis.FakeServer()
    return [functools.partial(fakeredis.FakeRedisConnection, server=server, **options), None]


class Link:
    """One connection, on loan. It is never reconnected, so it speaks to one run of one server."""

    __slots__ = (
        "clean",
        "connection",
        "give_back",
        "made_at",
        "opened",
        "server",
        "used_at",
        "wire",
    )

    def __init__(self, connection: Any, wire: Any, give_back: Callable[["Link"], None]) -> None:
        self.connection = connection
        self.wire = wire
        self.give_back = give_back
        self.made_at = self.used_at = time.monotonic()
        self.opened: set[int] = set()
        """The partitions that have been told which server this is."""
        self.server: Any = None
        """What `server.identify` found."""
        self.clean = True
        """Whether every reply has been read."""


class _LoopLinks:
    """The connections of one event loop. Coroutines past `limit` wait for one."""

    def __init__(self, limit: int) -> None:
        self.idle: list[Link] = []
        self.permits = asyncio.Semaphore(limit)
        self.buffer = memoryview(bytearray(READ_BYTES))
        self.closer = self._close_with_loop()

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does finalise the generators left suspended on it.
        try:
            yield
        finally:
            while self.idle:
                await self.idle.pop().connection.disconnect(nowait=True)

    def give_back(self, link: Link) -> None:
        if link.clean:
            link.used_at = time.monotonic()
            self.idle.append(link)
        self.permits.release()


class Pool:
    """The connections of one OS process to one server."""

    def __init__(self, settings: Settings, node: Node, async_limit: int) -> None:
        self._blocking, self._asyncio = _factories(settings.target, node)
        self._trusted_from = 0.0
        self._async_limit = async_limit
        self._idle: list[Link] = []
        self._loops: dict[asyncio.AbstractEventLoop, _LoopLinks] = {}

    def distrust(self) -> None:
        """The connections that there are now will not be lent again."""
        self._trusted_from = time.monotonic()

    def connect(self, timeout: float) -> Any:
        connection = self._blocking(socket_connect_timeout=timeout, socket_timeout=timeout)
        connection.connect()
        return connection

    def borrow(self, timeout: float) -> Link:
        # A connection that died while idle is found before use: afterwards the call is in doubt.
        while True:
            try:
                link = self._idle.pop()
            except IndexError:
                connection = self.connect(timeout)
                wire = SocketWire if self._asyncio else MemoryWire
                return Link(connection, wire(connection), self._give_back)
            try:
                if link.made_at >= self._trusted_from and (
                    time.monotonic() - link.used_at < _JUST_USED or not link.connection.can_read()
                ):
                    return link
            except BROKEN:
                pass
            link.connection.disconnect()

    def _give_back(self, link: Link) -> None:
        if link.clean:
            link.used_at = time.monotonic()
            self._idle.append(link)
        else:
            link.connection.disconnect()

    async def aborrow(self, timeout: float) -> Link:
        if self._asyncio is None:
            return self.borrow(timeout)
        links = self._loops.get(asyncio.get_running_loop()) or await self._adopt_loop()
        if links.permits.locked():
            async with asyncio.timeout(timeout):
                await links.permits.acquire()
        else:
            await links.permits.acquire()
        try:
            while links.idle:
                link = links.idle.pop()
                if (
                    link.made_at >= self._trusted_from
                    and link.wire.is_open
                    and (time.monotonic() - link.used_at < _JUST_USED or link.wire.is_quiet())
                ):
                    return link
                await link.connection.disconnect(nowait=True)
            connection = self._asyncio(socket_connect_timeout=None, socket_timeout=None)
            async with asyncio.timeout(timeout):
                await connection.connect()
            return Link(connection, LoopWire(connection, links.buffer), links.give_back)
        except BaseException:
            links.permits.release()
            raise

    async def _adopt_loop(self) -> _LoopLinks:
        for loop in list(self._loops):
            if loop.is_closed():
                self._loops.pop(loop, None)
        links = self._loops[asyncio.get_running_loop()] = _LoopLinks(self._async_limit)
        await anext(links.closer)
        return links

    def close(self) -> None:
        """An event loop's connections are closed by that loop, once their generator is dropped."""
        idle, self._idle, self._loops = self._idle, [], {}
        for link in idle:
            link.connection.disconnect()

    async def aclose(self) -> None:
        if links := self._loops.get(asyncio.get_running_loop()):
            await links.closer.aclose()
        self.close()

    def abandon(self) -> None:
        """After a fork. Finalising the parent's asyncio connections would disturb its loop."""
        _inherited.append(self._loops)
        self._idle, self._loops = [], {}


_inherited: list[object] = []


class Links:
    """The connections of one OS process, by server."""

    def __init__(self, settings: Settings, async_limit: int) -> None:
        self._make_pool: Callable[[Node], Pool] = lambda node: Pool(settings, node, async_limit)
        self._pools: dict[Node, Pool] = {}
        if settings.in_memory:
            self.pool(Node(None))

    def pool(self, node: Node) -> Pool:
        return self._pools.get(node) or self._pools.setdefault(node, self._make_pool(node))

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    async def aclose(self) -> None:
        for pool in list(self._pools.values()):
            await pool.aclose()

    def abandon(self) -> None:
        for pool in self._pools.values():
            pool.abandon()


@dataclass(slots=True)
class Borrow:
    links: Links
    node: Node
    timeout: float

    def perform(self) -> Link:
        return self.links.pool(self.node).borrow(self.timeout)

    def aperform(self) -> Awaitable[Link]:
        return self.links.pool(self.node).aborrow(self.timeout)


@dataclass(slots=True)
class RoundTrip:
    """Sends packed commands, and returns a reply or a `ResponseError` for each."""

    link: Link
    commands: list[bytes]
    timeout: float

    def perform(self) -> list[Any]:
        link = self.link
        link.clean = False
        replies: list[Any] = link.wire.ask(self.commands, self.timeout)
        link.clean = True
        return replies

    async def aperform(self) -> list[Any]:
        link = self.link
        if type(link.wire) is MemoryWire:
            await asyncio.sleep(0)  # Other tasks get their turn, as they would with a server.
            return self.perform()
        link.clean = False
        try:
            replies: list[Any] = await link.wire.ask(self.commands, self.timeout)
        except BaseException:
            await link.connection.disconnect(nowait=True)
            raise
        link.clean = True
        return replies
