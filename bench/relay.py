"""Makes a server on loopback seem further away: `python -m bench.relay PORT SECONDS`.

Requests bear the whole delay, so that a round trip oversleeps once and not twice. It uses threads,
because an event loop on epoll rounds each sleep up to a whole millisecond.
"""

import os
import re
import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from bench.processes import Child
from bench.server import HOST, Server

CHUNK_BYTES = 256 * 1024


@contextmanager
def running_relay(server: Server, seconds: float, folder: Path) -> Iterator[str]:
    """Yields the URL at which the server is that much slower to answer."""
    command = [sys.executable, "-m", "bench.relay", str(server.port), str(seconds)]
    with Child(command, folder / "relay.log", os.environ) as child:

        def announced() -> list[str]:
            return re.findall(r"listening at (\S+)\n", child.log.read_text())

        child.wait_until(lambda: bool(announced()), "start")
        yield announced()[0]


def _received(source: socket.socket) -> Iterator[bytes]:
    with suppress(OSError):
        while chunk := source.recv(CHUNK_BYTES):
            yield chunk


def _delayed(chunks: Iterable[bytes], seconds: float) -> Iterator[bytes]:
    """Goes on reading while it waits, so that the delay does not limit throughput."""
    in_flight: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()

    def read() -> None:
        for chunk in chunks:
            in_flight.put((time.monotonic() + seconds, chunk))
        in_flight.put(None)

    Thread(target=read, daemon=True).start()
    for due, chunk in iter(in_flight.get, None):
        if (wait := due - time.monotonic()) > 0:
            time.sleep(wait)
        yield chunk


def _forward(chunks: Iterable[bytes], destination: socket.socket) -> None:
    destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        for chunk in chunks:
            destination.sendall(chunk)
        destination.shutdown(socket.SHUT_WR)


def _serve(client: socket.socket, port: int, seconds: float) -> None:
    with client, socket.create_connection((HOST, port)) as server:
        replies = Thread(target=_forward, args=(_received(server), client), daemon=True)
        replies.start()
        _forward(_delayed(_received(client), seconds), server)
        replies.join()


def main(port: int, seconds: float) -> None:
    with socket.create_server((HOST, 0)) as listener:
        print(f"listening at redis://{HOST}:{listener.getsockname()[1]}/0", flush=True)
        while True:
            client, _ = listener.accept()
            Thread(target=_serve, args=(client, port, seconds), daemon=True).start()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
