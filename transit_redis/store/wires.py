"""Round trips on a connection. redis-py makes it, with its TLS and its login, and these use it.

Its own layers for sending and reading cost more than Redis's work on a small call. Each `ask` sends
packed commands, and gives a reply or a `ResponseError` for each.
"""

import asyncio
import math
import selectors
from typing import Any

import hiredis
import redis
from redis.connection import DefaultParser

READ_BYTES = 64 * 1024

_CLOSED = "Connection closed by server."
_INCOMPLETE = object()
# Neither of these takes a descriptor of its own.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def _new_reader() -> Any:
    return hiredis.Reader(
        protocolError=redis.InvalidResponse,
        replyError=DefaultParser.parse_error,
        notEnoughData=_INCOMPLETE,
    )


def _take_replies(reader: Any, replies: list[Any]) -> None:
    while (reply := reader.gets()) is not _INCOMPLETE:
        if isinstance(reply, redis.ConnectionError):
            raise reply
        replies.append(reply)


class SocketWire:
    def __init__(self, connection: Any) -> None:
        self._socket = connection._sock
        self._reader = _new_reader()
        self._timeout = 0.0

    def ask(self, commands: list[bytes], timeout: float) -> list[Any]:
        if timeout != self._timeout:  # It costs a system call.
            self._timeout = timeout
            self._socket.settimeout(timeout)
        self._socket.sendall(b"".join(commands))
        replies: list[Any] = []
        while len(replies) < len(commands):
            if not (data := self._socket.recv(READ_BYTES)):
                raise redis.ConnectionError(_CLOSED)
            self._reader.feed(data)
            _take_replies(self._reader, replies)
        return replies


class MemoryWire:
    """fakeredis has no socket."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def ask(self, commands: list[bytes], timeout: float) -> list[Any]:
        self._connection.send_packed_command(commands, False)
        return [self._read() for _ in commands]

    def _read(self) -> Any:
        try:
            return self._connection.read_response()
        except redis.ResponseError as error:
            return error


class LoopWire(asyncio.BufferedProtocol):
    def __init__(self, connection: Any, buffer: memoryview) -> None:
        """`buffer` may be shared with the other connections of the loop."""
        self.is_open = True
        self._buffer = buffer
        self._loop = asyncio.get_running_loop()
        self._reader = _new_reader()
        self._replies: list[Any] = []
        self._expected = 0
        self._answered: asyncio.Future[list[Any]] | None = None
        self._deadline = self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None
        self._transport: asyncio.Transport = connection._writer.transport
        self._transport.set_protocol(self)
        self._selector = _Selector()
        self._selector.register(self._transport.get_extra_info("socket"), selectors.EVENT_READ)

    def is_quiet(self) -> bool:
        """A loop that was stopped or blocked has not yet seen that the server closed."""
        return not self._selector.select(0)

    def ask(self, commands: list[bytes], timeout: float) -> "asyncio.Future[list[Any]]":
        if self._transport.is_closing():
            raise redis.ConnectionError(_CLOSED)
        self._transport.write(b"".join(commands))
        self._expected, self._deadline = len(commands), self._loop.time() + timeout
        # An alarm is left to ring, and is then put off, so that most calls need none of their own.
        if self._deadline < self._alarm_at:
            self._set_alarm(self._deadline)
        self._answered = self._loop.create_future()
        return self._answered

    def _set_alarm(self, when: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = when
        self._alarm = self._loop.call_at(when, self._ring) if when < math.inf else None

    def _ring(self) -> None:
        if self._deadline <= self._alarm_at:
            self._fail(TimeoutError())
        else:
            self._set_alarm(self._deadline)

    def get_buffer(self, sizehint: int) -> memoryview:
        """It must be a view: TLS reads into slices of it, and those of a bytearray are copies."""
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._answered is None or self._answered.done():
            self.is_open = False  # A server speaks unasked only to say why it is closing.
            return
        try:
            self._reader.feed(self._buffer, 0, nbytes)
            _take_replies(self._reader, self._replies)
        except redis.RedisError as error:
            self._fail(error)
        else:
            if len(self._replies) >= self._expected:
                self._answered.set_result(self._replies)
                self._answered, self._replies, self._deadline = None, [], math.inf

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(redis.ConnectionError(str(exc or _CLOSED)))

    def eof_received(self) -> None:
        self.connection_lost(None)

    def _fail(self, error: Exception) -> None:
        self.is_open = False
        self._set_alarm(math.inf)
        if self._answered is not None and not self._answered.done():
            self._answered.set_exception(error)
