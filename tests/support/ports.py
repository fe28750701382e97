"""Loopback ports that stay free until their server starts, and while it is down."""

import atexit
import contextlib
import random
import socket
from collections import deque

# The system hands out only higher ones, to any process that connects or asks for port 0.
_PORTS = range(20_000, 32_000)
_MOST_HELD = 100

_held = deque()
_chance = random.Random()


def reserve_port():
    """The same port in UDP is the lock that keeps other test processes off it."""
    while len(_held) >= _MOST_HELD:
        _held.popleft().close()
    for port in _chance.sample(_PORTS, 100):
        lock = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError):
            lock.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _held.append(lock)
            return port
        lock.close()
    raise AssertionError("No loopback port is free.")


@atexit.register
def _release_all():
    for lock in _held:
        lock.close()
