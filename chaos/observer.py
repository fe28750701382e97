"""Reads each job's outcome twice: as soon as it has one, and again much later."""

import threading
from collections import defaultdict, deque

from chaos.caller import Caller
from transit_redis import JobFailed
from transit_redis.core import codec, records
from transit_redis.core.ids import PactId
from transit_redis.store.commands import Call
from transit_redis.store.flow import run

Watched = tuple[str, str]
"""A job's name and its id."""

# Both looks must come before a queue forgets the job, which takes 500,000 newer ones.
SECOND_LOOK_AFTER = 50_000
_PIPELINE = 500


def _is_settled(reply: list[bytes]) -> bool:
    return len(reply) > 2 and reply[4].startswith(b"settled")


def _outcome(reply: list[bytes]) -> str | None:
    if len(reply) <= 2:
        return "missing -"
    if not _is_settled(reply):
        return None
    pact = records.Pact.read(reply[4])
    result = pact.report[records.TIMING.size :]
    return f"{pact.status} {codec.decode(result) if pact.status == 'succeeded' else '-'}"


class Observer:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._lock = threading.Lock()
        self._batches: deque[list[Watched]] = deque()
        self._finished: deque[Watched] = deque()
        self.unfinished = 0

    def watch(self, jobs: list[Watched]) -> None:
        with self._lock:
            self.unfinished += len(jobs)
        self._batches.append(jobs)

    def look(self) -> None:
        """A batch is read only once its last job has ended, which keeps a backlog cheap."""
        batches = [self._batches.popleft() for _ in range(len(self._batches))]
        ended = self._read([batch[-1] for batch in batches])
        ended |= self._read([job for each in batches if each[-1] in ended for job in each[:-1]])
        self._batches += filter(None, ([j for j in each if j not in ended] for each in batches))
        self._finished += ended
        with self._lock:
            self.unfinished -= len(ended)
        self.look_again(leave=SECOND_LOOK_AFTER)

    def look_again(self, leave: int = 0) -> None:
        jobs = [self._finished.popleft() for _ in range(len(self._finished) - leave)]
        reopened = set(jobs) - self._read(jobs)
        self._caller.history.write_many("seen", (f"{name} unfinished -" for name, _ in reopened))

    def has_ended(self, job_id: str) -> bool:
        return self._caller.read(self._caller.app.job(job_id).status).is_final

    def await_result(self, name: str, job_id: str) -> None:
        """Through the public API, as a user waits."""
        try:
            outcome = f"succeeded {self._caller.read(self._caller.app.job(job_id).result)}"
        except JobFailed as error:
            outcome = f"{error.status} -"
        self._caller.history.write("seen", f"{name} {outcome}")

    def _read(self, jobs: list[Watched]) -> set[Watched]:
        """What `job.status()` sends, pipelined. Records and returns those that have ended."""
        calls = defaultdict(list)
        for job in jobs:
            local, location = PactId.parse(job[1])
            args = {"id": local, "detail": 0, "watcher": "", "since": ""}
            calls[location.partition].append(
                (job, Call("inspect", location, args, (), _is_settled))
            )
        outcomes: dict[Watched, str] = {}
        for partition, pairs in calls.items():
            for start in range(0, len(pairs), _PIPELINE):
                some, commands = zip(*pairs[start : start + _PIPELINE], strict=True)
                replies = self._execute(partition, commands)
                for job, reply in zip(some, replies, strict=True):
                    if outcome := _outcome(reply):
                        outcomes[job] = outcome
        self._caller.history.write_many("seen", (f"{j[0]} {o}" for j, o in outcomes.items()))
        return set(outcomes)

    def _execute(self, partition: int, commands: tuple[Call, ...]) -> list[list[bytes]]:
        client = self._caller.app.client
        return self._caller.read(lambda: run(client.execute(partition, commands, patience=5)))
