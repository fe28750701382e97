"""The run's workers. Each has a principal, which passes to its replacement unless revoked."""

import signal
from pathlib import Path

import psutil

from chaos.authority import Authority, Credential
from chaos.history import History
from tests.support.workers import Worker

SIZE = 2
# Four threads may be held for a fault, and the rest of the work must go on.
_ARGUMENTS = ["chaos.flow_workload:make", "--runners", 1, "--threads", 7, "--lease", 1]


class Fleet:
    def __init__(self, folder: Path, history: History, url: str, authority: Authority) -> None:
        self._folder, self._history, self._authority = folder, history, authority
        self._environment = {"TRANSIT_URL": url, "CHAOS_HISTORY": str(history.folder)}
        self._started = 0
        self._workers: dict[Worker, Credential] = {}
        self._spare: list[Credential] = []

    def fill(self) -> None:
        for worker in list(self._workers):
            if (status := worker.process.poll()) is not None:
                self._history.write("trouble", f"A worker exited by itself, with status {status}")
                self.kill(worker)
        while len(self._workers) < SIZE:
            self._started += 1
            log = self._folder / f"worker-{self._started}.log"
            credential = self._spare.pop() if self._spare else self._authority.enrol_worker()
            own = {"CHAOS_PRINCIPAL": credential.principal, "TRANSIT_TOKEN": credential.token}
            self._workers[Worker(_ARGUMENTS, log, self._environment | own)] = credential

    def principals(self, worker: Worker) -> tuple[str, str]:
        """Its own, and another worker's."""
        other = next(each for each in self._workers if each is not worker)
        return self._workers[worker].principal, self._workers[other].principal

    def owner_of(self, runner: int) -> Worker | None:
        try:
            parent = psutil.Process(runner).ppid()
        except psutil.NoSuchProcess:
            return None
        return next((each for each in self._workers if each.pid == parent), None)

    def kill(self, worker: Worker, *, is_revoked: bool = False) -> None:
        worker.kill()
        credential = self._workers.pop(worker)
        if not is_revoked:
            self._spare.append(credential)

    def stop(self) -> None:
        """Gracefully, so that whatever they still had to say has reached Redis."""
        for worker in self._workers:
            worker.signal(signal.SIGTERM)
        for worker in self._workers:
            worker.wait(None)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
