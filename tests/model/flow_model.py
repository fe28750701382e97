"""The rules of flow control in memory: what may start, with no places, slots or tickets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.lua.driver import LEASE

LIMITS = {"": 0, "one": 1, "uno": 1, "two": 2}
INTERVAL = 100
SLACK = 50
UNDER_WAY, RUN_AGAIN, USUAL, LAST = range(4)


@dataclass
class Job:
    id: bytes
    payload: bytes
    due: int
    key: str = ""
    token: str = ""
    is_rated: bool = False
    after: tuple = ()
    allow_failed: bool = False
    is_kept: bool = True
    status: str = "waiting"
    turn: tuple = (LAST, 0)
    """Its rank among the jobs of its key, and the step at which it joined them."""
    takes_updates: bool = True
    crashes: int = 0
    expiry: int = 0
    inputs: dict = field(default_factory=dict)
    followers: set = field(default_factory=set)
    """Each dependant's id, the run of it that asked, and this job's position in its `after`."""
    run: int = 1

    @property
    def is_unfinished(self):
        return self.status in ("waiting", "held")

    @property
    def has_inputs(self):
        return len(self.inputs) == len(self.after)


@dataclass
class Stopping:
    """The handler of a cancelled job, which may run until it reports or its lease lapses."""

    job: Job
    lease_token: str
    expiry: int


class Request(NamedTuple):
    job: Job
    run: int
    indexes: list


class Outcome(NamedTuple):
    job: Job
    run: int
    index: int
    status: str


class FlowModel:
    def __init__(self):
        self.jobs, self.owners = {}, {}
        self.step = self.next_start = 0
        self.stopping = []
        self.outbox = []
        """The requests for outcomes, and the outcomes, that wait for a relay, in order."""
        self.collected = []
        """The successes that need no relay, and are delivered at the end of the present call."""

    def having(self, *statuses):
        return [job for job in self.jobs.values() if job.status in statuses]

    def of_key(self, key):
        return [job for job in self.having("waiting", "held") if job.key == key]

    def count_stopping(self, key):
        return sum(each.job.key == key for each in self.stopping)

    def cancel(self, job, lease_token):
        if job.status == "held" and job.key:
            self.stopping.append(Stopping(job, lease_token, job.expiry))
        self.end(job, "cancelled", job.is_kept)

    def owner_of(self, token):
        """Returns the job that has a unique key, unless a dependency's failure is on its way."""
        job = self.owners.get(token)
        is_doomed = self._is_told_of_failure(job) and job.takes_updates and not job.allow_failed
        return None if is_doomed else job

    def _is_told_of_failure(self, job):
        return any(
            isinstance(each, Outcome) and each.job is job and each.status != "succeeded"
            for each in self.outbox
        )

    def _send(self, outcome):
        """A success does not overtake a failure."""
        is_direct = outcome.status == "succeeded" and not self._is_told_of_failure(outcome.job)
        (self.collected if is_direct else self.outbox).append(outcome)

    def _end_call(self):
        while self.collected:
            self._receive(self.collected.pop(0))

    def offer(self, job):
        """Returns the job that stands in for it, if one does."""
        owner = self.owner_of(job.token)
        if owner and job.token != "debounce":
            return owner
        if owner and owner.takes_updates:
            owner.payload, owner.due = job.payload, job.due
            return owner
        self.step += 1
        self.jobs[job.id], job.turn = job, (USUAL, self.step)
        if job.token:
            self.owners[job.token] = job
        if job.after:
            request = Request(job, 1, list(range(len(job.after))))
            self.outbox.append(request) if self.outbox else self._follow(request)
            self._end_call()
        return None

    def _follow(self, request):
        for index in request.indexes:
            source = request.job.after[index]
            if not source.is_unfinished:
                self._send(Outcome(request.job, request.run, index, source.status))
            if source.status not in ("succeeded", "unknown"):
                source.followers.add((request.job.id, request.run, index))

    def end(self, job, status, is_kept=True):
        """A job that did not succeed keeps its dependants, for its next run."""
        for local, run, index in sorted(job.followers):
            self._send(Outcome(self.jobs[local], run, index, status))
        job.status = status if is_kept else "unknown"
        if job.status in ("succeeded", "unknown"):
            job.followers = set()
        if self.owners.get(job.token) is job:
            del self.owners[job.token]

    def settle(self, job, status, is_kept):
        self.end(job, status, is_kept)
        self._end_call()

    def carry(self):
        while self.outbox:
            taken = len(self.outbox)
            for output in self.outbox[:taken]:
                self._follow(output) if isinstance(output, Request) else self._receive(output)
            self._end_call()
            del self.outbox[:taken]

    def _receive(self, outcome):
        job, earlier = outcome.job, outcome.job.inputs.get(outcome.index)
        has_failed = outcome.status != "succeeded"
        is_fixed = job.allow_failed and (job.has_inputs or not self._has_turn_or_needs_none(job))
        if job.status in ("succeeded", "unknown") or (earlier and (has_failed or is_fixed)):
            return
        may_be_old = has_failed and outcome.status != "unknown" and job.is_unfinished
        if may_be_old and outcome.run < job.run and not job.allow_failed:
            self.outbox.append(Request(job, job.run, [outcome.index]))
            return
        job.inputs[outcome.index] = outcome.status
        if job.is_unfinished and has_failed and not job.allow_failed:
            self.end(job, "failed")
        elif job.is_unfinished and job.turn[0] == LAST:
            self._rejoin(job)

    def _has_turn_or_needs_none(self, job):
        return job.is_unfinished and (job.turn[0] == LAST or self.is_next(job))

    def _rejoin(self, job):
        """A job that is run again passes all but one whose turn and whose inputs have come."""
        if job.has_inputs:
            front = min(self.of_key(job.key), key=lambda each: each.turn)
            if front.turn[0] == USUAL and front.has_inputs and not self.count_stopping(job.key):
                front.turn = (UNDER_WAY, 0)
            self.step += 1
            job.turn = (RUN_AGAIN, self.step)

    def retry(self, job):
        if job.token not in ("", "debounce"):
            if self.owner_of(job.token):
                return "taken"
            self.owners[job.token] = job
        job.run += 1
        failed = sorted(index for index, status in job.inputs.items() if status != "succeeded")
        if failed and not job.allow_failed:
            job.inputs = {index: job.inputs[index] for index in job.inputs.keys() - failed}
            self.outbox.append(Request(job, job.run, failed))
        job.status, job.due, job.crashes, job.takes_updates = "waiting", 0, 0, False
        job.turn = (LAST, 0)
        self._rejoin(job)
        return "done"

    def reap(self, now):
        self.stopping = [each for each in self.stopping if each.expiry >= now]
        for job in self.having("held"):
            if job.expiry < now:
                job.status, job.crashes = "waiting", job.crashes + 1
                if job.crashes == 3:
                    self.end(job, "failed")

    def is_next(self, job):
        return LIMITS[job.key] != 1 or job.turn == min(each.turn for each in self.of_key(job.key))

    def may_start(self, job, now):
        """By every rule but the limit. A job that has crashed twice is not held to its rate."""
        is_throttled = job.is_rated and job.crashes < 2 and now < self.next_start
        is_ready = job.status == "waiting" and job.due <= now and job.has_inputs
        return is_ready and self.is_next(job) and not is_throttled

    def start(self, job, now):
        assert self.may_start(job, now)
        running = sum(each.key == job.key for each in self.having("held"))
        assert not job.key or running + self.count_stopping(job.key) < LIMITS[job.key], "overlap"
        job.status, job.expiry, job.takes_updates = "held", now + LEASE, False
        if job.is_rated:
            self.next_start = max(self.next_start or now, now - SLACK) + INTERVAL
