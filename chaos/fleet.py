"""The run's workers."""

import signal
from pathlib import Path

import psutil

from chaos.history import History
from tests.support.workers import Worker

SIZE = 2
# Three threads may be held for a fault, and the rest of the work must go on.
_ARGUMENTS = ["chaos.flow_workload:make", "--runners", 1, "--threads", 6, "--lease", 1]


class Fleet:
    def __init__(self, folder: Path, history: History, environment: dict[str, str]) -> None:
        self._folder, self._history, self._environment = folder, history, environment
        self._started = 0
        self._workers: list[Worker] = []

    def fill(self) -> None:
        for worker in list(self._workers):
            if (status := worker.process.poll()) is not None:
                self._history.write("trouble", f"A worker exited by itself, with status {status}")
                self._workers.remove(worker)
        while len(self._workers) < SIZE:
            self._started += 1
            log = self._folder / f"worker-{self._started}.log"
            self._workers.append(Worker(_ARGUMENTS, log, self._environment))

    def owner_of(self, runner: int) -> Worker | None:
        try:
            parent = psutil.Process(runner).ppid()
        except psutil.NoSuchProcess:
            return None
        return next((each for each in self._workers if each.pid == parent), None)

    def kill(self, worker: Worker) -> None:
        worker.kill()
        self._workers.remove(worker)

    def stop(self) -> None:
        """Gracefully, so that whatever they still had to say has reached Redis."""
        for worker in self._workers:
            worker.signal(signal.SIGTERM)
        for worker in self._workers:
            worker.wait(None)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
