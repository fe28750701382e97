"""A TCP proxy in front of a test's own server, which loses things on request."""

import contextlib
import socket
import threading


class Proxy:
    """Set `silent` to swallow everything, as a dead network does."""

    def __init__(self, port):
        self._upstream = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._lock = threading.Lock()
        self._drop = None
        self._refuses = lambda request: False
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.silent = False
        self.dropped = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_replies(self, when, times=1, hang_up=True):
        """Redis gets the request, but if `when(request, reply)`, the client gets no reply."""
        self._drop = [when, times, hang_up]

    def drop_requests(self, when):
        """If `when(request)`, Redis never gets it, and the connection breaks."""
        self._refuses = when

    def stop_dropping(self):
        self._drop = None

    def cut(self):
        """Breaks every open connection."""
        with self._lock:
            sockets, self._sockets = self._sockets, []
        _hang_up(*sockets)

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                server = socket.create_connection(self._upstream)
            except OSError:
                _hang_up(client)
                continue
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._sockets += [client, server]
            request = bytearray()
            for pump in (self._forward_requests, self._forward_replies):
                threading.Thread(target=pump, args=(client, server, request), daemon=True).start()

    def _forward_requests(self, client, server, request):
        with contextlib.suppress(OSError):
            while (data := client.recv(1 << 16)) and not self._refuses(data):
                if not self.silent:
                    request += data
                    server.sendall(data)
        _hang_up(client, server)

    def _forward_replies(self, client, server, request):
        muted = False
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                asked = bytes(request)
                del request[: len(asked)]
                if not muted and (drop := self._take_drop(asked, data)):
                    if drop[2]:
                        break
                    muted = True
                if not (muted or self.silent):
                    client.sendall(data)
        _hang_up(client, server)

    def _take_drop(self, request, reply):
        with self._lock:
            drop = self._drop
            if drop and drop[1] > 0 and drop[0](request, reply):
                drop[1] -= 1
                self.dropped += 1
                return drop
        return None


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
