"""How handlers in worker processes and a test signal to each other: through files in one folder.

A handler calls `Stage.current()`, records what it does, and holds until the test releases it.
"""

import asyncio
import contextlib
import ctypes
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_for

VARIABLE = "TRANSIT_TEST_STAGE"
_POLL = 0.01


class Event(NamedTuple):
    kind: str
    name: str
    pid: int
    time: float


class Stage:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._writers = []

    @classmethod
    def current(cls):
        return cls(os.environ[VARIABLE])

    # The handler's side.

    def record(self, kind, name):
        """One append, so that the file's order is the true order, and a crash loses nothing."""
        line = json.dumps(Event(kind, name, os.getpid(), time.time())) + "\n"
        with open(self.folder / "events", "ab", buffering=0) as file:
            file.write(line.encode())

    @contextlib.contextmanager
    def running(self, name):
        """Records "start", and then "end" or the name of the exception that ended it."""
        self.record("start", name)
        try:
            yield
        except BaseException as error:
            self.record(type(error).__name__, name)
            raise
        self.record("end", name)

    def hold(self, *gates):
        """Until any of the gates is released."""
        while not self._is_open(gates):
            time.sleep(_POLL)

    async def ahold(self, *gates):
        while not self._is_open(gates):
            await asyncio.sleep(_POLL)

    def hold_gil(self, gate):
        """In one C call: opening a FIFO waits for a writer, and PyDLL keeps the GIL meanwhile."""
        path = os.fsencode(self._fifo(gate))
        while (descriptor := ctypes.PyDLL(None).open(path, os.O_RDONLY)) < 0:
            pass
        os.close(descriptor)

    # The test's side.

    def release(self, *gates):
        """A gate stays open, also for handlers that reach it later."""
        for gate in gates:
            (self.folder / f"{gate}.open").touch()
            self._writers.append(os.open(self._fifo(gate), os.O_RDWR))

    def events(self, kind=None, name=None):
        path = self.folder / "events"
        # What follows the last newline is still being written.
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        events = (Event(*json.loads(line)) for line in lines)
        return [each for each in events if kind in (None, each.kind) and name in (None, each.name)]

    def starts(self, name=None):
        return self.events("start", name)

    def wait_for(self, kind, name=None, times=1, timeout=30):
        """Returns the event that makes up the number."""
        wait_for(
            lambda: len(self.events(kind, name)) >= times,
            timeout,
            lambda: f"{times} of {kind} {name}, after {self.events()[-20:]}",
        )
        return self.events(kind, name)[times - 1]

    def wait_for_start(self, name=None, times=1, timeout=30):
        return self.wait_for("start", name, times, timeout)

    def most_at_once(self):
        running = most = 0
        for event in self.events():
            running += 1 if event.kind == "start" else -1
            most = max(most, running)
        return most

    def close(self):
        while self._writers:
            os.close(self._writers.pop())

    def _is_open(self, gates):
        return any((self.folder / f"{gate}.open").exists() for gate in gates)

    def _fifo(self, gate):
        path = self.folder / f"{gate}.fifo"
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path)
        return path
