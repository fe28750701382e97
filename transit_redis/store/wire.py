"""Round trips on an asyncio connection. redis-py makes the connection, and this then reads it.

redis-py's own streams cost several times as much for each reply.
"""

import asyncio
from typing import Any

import hiredis
import redis
from redis.connection import DefaultParser

_INCOMPLETE = object()


class Wire(asyncio.BufferedProtocol):
    def __init__(self, connection: Any, buffer: bytearray) -> None:
        """`buffer` may be shared with the other connections of the loop."""
        self.is_open = True
        self._buffer = buffer
        self._loop = asyncio.get_running_loop()
        self._reader = hiredis.Reader(
            protocolError=redis.InvalidResponse,
            replyError=DefaultParser.parse_error,
            notEnoughData=_INCOMPLETE,
        )
        self._replies: list[Any] = []
        self._expected = 0
        self._answered: asyncio.Future[list[Any]] | None = None
        self._transport: asyncio.Transport = connection._writer.transport
        self._transport.set_protocol(self)

    async def ask(self, commands: list[bytes], timeout: float) -> list[Any]:
        if self._transport.is_closing():
            raise redis.ConnectionError("Connection closed by server.")
        self._transport.write(b"".join(commands))
        self._replies, self._expected = [], len(commands)
        self._answered = self._loop.create_future()
        alarm = self._loop.call_later(timeout, self._fail, TimeoutError)
        try:
            return await self._answered
        finally:
            alarm.cancel()
            self._answered, self._replies = None, []

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._answered is None or self._answered.done():
            self.is_open = False  # A server speaks unasked only to say why it is closing.
            return
        self._reader.feed(self._buffer, 0, nbytes)  # type: ignore[arg-type]
        try:
            while (reply := self._reader.gets()) is not _INCOMPLETE:
                if isinstance(reply, redis.ConnectionError):
                    raise reply
                self._replies.append(reply)
        except redis.RedisError as error:
            self._fail(error)
        else:
            if len(self._replies) >= self._expected:
                self._answered.set_result(self._replies)

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(redis.ConnectionError(str(exc or "Connection closed by server.")))

    def eof_received(self) -> None:
        self.connection_lost(None)

    def _fail(self, error: Exception | type[Exception]) -> None:
        self.is_open = False
        if self._answered is not None and not self._answered.done():
            self._answered.set_exception(error)
