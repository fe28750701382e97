"""Sends commands and reads replies on one connection: blocking, on asyncio, or in memory.

redis-py's own layers for this cost more than Redis's work on a small call. Each transport's `ask`
sends packed commands, and gives a reply or a `ResponseError` for each. Its timeout measures only
silence.
"""

import asyncio
import contextlib
import itertools
import math
import os
import selectors
import socket
import ssl
from typing import Any

import hiredis
import redis

from transit_redis.client import clock, signal_errors
from transit_redis.client.network import error_replies
from transit_redis.client.operations import Signal
from transit_redis.client.timeouts import CHECK_INTERVAL, SMALL_REQUEST, ServerHealth, SilenceTimer

READ_BYTES = 64 * 1024

_WRITE_BYTES = 256 * 1024
_MOST_UNREAD_MESSAGES = 100_000
_CLOSED = "Connection closed by server."
_INCOMPLETE = object()
_NOTHING = memoryview(b"")
# A socket that gevent has patched raises the last of these.
_NOTHING_TO_READ = (BlockingIOError, ssl.SSLWantReadError, TimeoutError)
# Neither of these takes a descriptor of its own.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def _new_reader() -> Any:
    return hiredis.Reader(
        protocolError=redis.InvalidResponse,
        replyError=error_replies.parse,
        notEnoughData=_INCOMPLETE,
    )


def _take_replies(reader: Any, replies: list[Any]) -> None:
    while (reply := reader.gets()) is not _INCOMPLETE:
        if isinstance(reply, redis.ConnectionError):
            raise reply
        replies.append(reply)


def _joined_unless_large(commands: list[bytes]) -> list[bytes]:
    """Joins the small commands that are neighbours. To copy a large one costs more than a write."""
    pieces: list[bytes] = []
    for is_large, group in itertools.groupby(commands, lambda each: len(each) > _WRITE_BYTES):
        neighbours = list(group)
        pieces += neighbours if is_large else [b"".join(neighbours)]
    return pieces


def _shut_down(sock: Any) -> None:
    with contextlib.suppress(OSError):  # The connection has ended already.
        sock.shutdown(socket.SHUT_RDWR)


def _shut_down_a_loops(sock: Any) -> None:
    """Ends the connection of a socket that an event loop owns. uvloop's have no `shutdown`."""
    with contextlib.suppress(OSError, ValueError):  # The loop has closed the socket.
        borrowed = socket.socket(fileno=sock.fileno())
        try:
            _shut_down(borrowed)
        finally:
            borrowed.detach()


def readable(sources: list[Any], timeout: float) -> list[Any]:
    """Returns the sockets or `SocketTransport`s that have something to read within the timeout."""
    with _Selector() as selector:
        for source in sources:
            selector.register(source, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(timeout)]


class SocketTransport:
    """A blocking transport."""

    def __init__(self, sock: socket.socket, health: ServerHealth) -> None:
        self._socket = sock
        self._pid = os.getpid()
        self._reader = _new_reader()
        self._timer = SilenceTimer(health, self._socket)
        self._socket_timeout = math.inf
        self.is_open = True

    def __del__(self) -> None:
        self._socket.close()

    def is_quiet(self) -> bool:
        """Returns whether the server has neither closed this idle connection nor sent anything."""
        try:
            self._block_for(0)
            self._socket.recv(1)
        except OSError as error:
            signal_errors.reraise(error)
            return isinstance(error, _NOTHING_TO_READ)
        return False

    def close(self) -> None:
        self.is_open = False
        if os.getpid() == self._pid:
            _shut_down(self._socket)  # A fork's copy of the socket would keep it open.
        self._socket.close()

    close_from_any_thread = close

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def ask(self, commands: list[bytes], timeout: float) -> list[Any]:
        if len(commands) > 1 and max(map(len, commands)) > _WRITE_BYTES:
            self._send_pieces(_joined_unless_large(commands), timeout)
        else:
            self.send(b"".join(commands), timeout)
        replies: list[Any] = []
        while True:
            if self._receive(replies):
                if len(replies) >= len(commands):
                    return replies
                self._timer.note_progress()
            elif seconds := self._timer.next_check(0):
                self._block_for(seconds)
            # The reply may have come while another thread held the GIL.
            elif not readable([self], 0):
                raise self._timer.error()

    def send(self, request: bytes, timeout: float) -> None:
        if len(request) <= SMALL_REQUEST:
            self._block_for(timeout)
            self._socket.sendall(request)
            self._timer.start(timeout, 0)
        else:
            self._send_pieces([request], timeout)

    def _send_pieces(self, pieces: list[bytes], timeout: float) -> None:
        later = sum(map(len, pieces))
        self._block_for(timeout)
        self._timer.start(timeout, later)
        for piece in pieces:
            unsent, later = memoryview(piece), later - len(piece)
            while unsent:
                try:
                    unsent = unsent[self._socket.send(unsent[:_WRITE_BYTES]) :]
                    self._timer.note_progress()
                except TimeoutError as error:
                    signal_errors.reraise(error)
                    if not self._timer.next_check(len(unsent) + later):
                        raise self._timer.error() from None

    def take_messages(self) -> list[Any]:
        """Returns the messages that have come on a subscribed connection that is readable."""
        messages: list[Any] = []
        self._receive(messages)
        return messages

    def _block_for(self, seconds: float) -> None:
        if seconds > CHECK_INTERVAL:
            seconds = CHECK_INTERVAL
        if seconds != self._socket_timeout:  # Setting it costs a system call.
            self._socket_timeout = seconds
            self._socket.settimeout(seconds)

    def _receive(self, replies: list[Any]) -> bool:
        """Reads once, and returns whether any bytes came."""
        try:
            data = self._socket.recv(READ_BYTES)
        except TimeoutError as error:
            signal_errors.reraise(error)
            return False
        if not data:
            raise redis.ConnectionError(_CLOSED)
        self._reader.feed(data)
        _take_replies(self._reader, replies)
        return True


class MemoryTransport:
    """A transport to fakeredis, which has no socket."""

    is_open = True

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def is_quiet(self) -> bool:
        return True

    def close(self) -> None:
        self._connection.disconnect()

    def ask(self, commands: list[bytes], timeout: float) -> list[Any]:
        self._connection.send_packed_command(commands, False)
        return [self._read() for _ in commands]

    def _read(self) -> Any:
        try:
            return self._connection.read_response()
        except redis.ResponseError as error:
            return error


class LoopTransport(asyncio.BufferedProtocol):
    """A transport on an asyncio event loop. The loop's connections may share one read buffer."""

    def __init__(self, health: ServerHealth, buffer: memoryview) -> None:
        self.is_open = True
        self.on_message: Signal | None = None
        """A signal that a subscribed connection sets when there is something to take."""
        self._health = health
        self._buffer = buffer
        self._loop = asyncio.get_running_loop()
        self._pid = os.getpid()
        self._reader = _new_reader()
        self._replies: list[Any] = []
        self._expected = 0
        self._answered: asyncio.Future[list[Any]] | None = None
        self._unsent = _NOTHING
        self._may_write = True
        self._alarm_at = math.inf
        self._alarm: clock.Timer | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self.socket = transport.get_extra_info("socket")
        self._timer = SilenceTimer(self._health, self.socket)
        self._selector = _Selector()
        self._selector.register(self.socket, selectors.EVENT_READ)

    def is_quiet(self) -> bool:
        """Returns whether the socket has nothing to read.

        The socket is asked directly, because a loop that was stopped or blocked has not yet read
        it.
        """
        return not self._selector.select(0)

    def close(self) -> None:
        self._fail(redis.ConnectionError("The connection was closed."))
        # A forked child shares the loop's epoll set, and would take the socket out of its parent's.
        if os.getpid() == self._pid and not self._loop.is_closed():
            # The loop closes the socket later, when another connection may have taken its room.
            if not self._transport.is_closing():
                _shut_down_a_loops(self.socket)
            self._transport.abort()

    def close_from_any_thread(self) -> None:
        """Ends an idle connection at once. Its loop closes the socket when it next runs."""
        if self.is_open and not self._transport.is_closing():
            self.is_open = False
            _shut_down_a_loops(self.socket)

    def ask(self, commands: list[bytes], timeout: float) -> "asyncio.Future[list[Any]]":
        request = b"".join(commands)
        self.send(request, timeout)
        self._timer.start(timeout, len(request))
        seconds = timeout if len(request) <= SMALL_REQUEST else min(timeout, CHECK_INTERVAL)
        # An alarm is left to ring, and is then put off, so that most calls need none of their own.
        if clock.monotonic() + seconds < self._alarm_at:
            self._set_alarm(seconds)
        self._expected, self._answered = len(commands), self._loop.create_future()
        return self._answered

    def send(self, request: bytes, timeout: float) -> None:
        if not self.is_open or self._transport.is_closing():
            raise redis.ConnectionError(_CLOSED)
        if len(request) <= _WRITE_BYTES:
            self._transport.write(request)
        else:
            self._unsent = memoryview(request)
            self._write_more()

    def take_messages(self) -> list[Any]:
        """Returns the messages that have come on a subscribed connection."""
        if not self.is_open:
            raise redis.ConnectionError(_CLOSED)
        messages, self._replies = self._replies, []
        return messages

    def _write_more(self) -> None:
        """Writes a large request in pieces, since TLS does not tell how much it has yet to send."""
        while self._unsent and self._may_write and not self._transport.is_closing():
            piece, self._unsent = self._unsent[:_WRITE_BYTES], self._unsent[_WRITE_BYTES:]
            self._transport.write(piece)
        self._unsent = self._unsent or _NOTHING  # An empty slice would keep the request alive.

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._timer.note_progress()
        self._loop.call_soon(self._write_more)

    def _set_alarm(self, seconds: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = clock.monotonic() + seconds
        is_wanted = seconds < math.inf
        self._alarm = clock.call_later(self._loop, seconds, self._ring) if is_wanted else None

    def _ring(self) -> None:
        """Fails the round trip if it has timed out, or else sets the alarm again."""
        if self._answered is None or self._answered.done() or self._transport.is_closing():
            self._set_alarm(math.inf)
            return
        buffered = len(self._unsent) + self._transport.get_write_buffer_size()
        if seconds := self._timer.next_check(buffered):
            self._set_alarm(seconds)
        elif self.is_quiet():
            self._fail(self._timer.error())
        else:  # The reply came while the loop was blocked.
            self._set_alarm(CHECK_INTERVAL)

    def get_buffer(self, sizehint: int) -> memoryview:
        """Returns a view, since TLS reads into slices of the buffer, which must not be copies."""
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        answered = self._answered
        if not self.on_message and (answered is None or answered.done()):
            self.is_open = False  # A server speaks unasked only to say why it is closing.
            return
        try:
            self._reader.feed(self._buffer, 0, nbytes)
            _take_replies(self._reader, self._replies)
        except redis.RedisError as error:
            self._fail(error)
            return
        if self.on_message:
            self.on_message.set()
            if len(self._replies) > _MOST_UNREAD_MESSAGES:
                self.close()
        elif answered and len(self._replies) >= self._expected:
            answered.set_result(self._replies)
            self._answered, self._replies = None, []
        else:
            self._timer.note_progress()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(redis.ConnectionError(str(exc or "") or _CLOSED))

    def eof_received(self) -> None:
        self.connection_lost(None)

    def _fail(self, error: Exception) -> None:
        self.is_open, self._unsent = False, _NOTHING
        self._set_alarm(math.inf)
        if self._answered is not None and not self._answered.done():
            self._answered.set_exception(error)
        if self.on_message:
            self.on_message.set()
