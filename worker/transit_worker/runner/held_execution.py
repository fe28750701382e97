"""An execution, with what the runner that holds its job needs to know about it."""

import math
import threading
from collections.abc import Callable
from typing import Protocol, cast

from transit_redis.client.clock import monotonic
from transit_redis.execution.state import Execution
from transit_worker import child_programs
from transit_worker.ipc.ledger import Page
from transit_worker.runner.isolation.started_work import StartedWork
from transit_worker.runner.prefetch import TaskStats

KILL_AFTER = 2.0
"""How many seconds past its timeout a handler has to stop, before its runner is killed."""

_lock = threading.RLock()  # A signal handler may start a program.


class Pool(Protocol):
    """The part of a handler pool that starts and ends the other jobs of a batch handler's call."""

    def begin_other(self, execution: "HeldExecution") -> bool: ...

    def end_other(self, execution: "HeldExecution", error: BaseException | None) -> None: ...


class HeldExecution(Execution):
    """An execution with its position in the ledger, and the work that its handler has started."""

    # Most executions never set the private attributes, and so pay nothing for them.
    __slots__ = (
        "_is_stopped",
        "_step_deadlines",
        "_work",
        "index",
        "on_stop",
        "page",
        "pool",
        "stats",
    )

    page: Page
    index: int
    stats: TaskStats
    pool: "Pool"
    """Set on the first job of a batch handler's call."""
    on_stop: Callable[["HeldExecution"], None]
    _is_stopped: bool
    _step_deadlines: dict[object, float]
    _work: dict[bool, StartedWork]

    @property
    def reference(self) -> int:
        """The number by which shared memory refers to this execution."""
        return self.page.first_reference + self.index

    @property
    def is_stopped(self) -> bool:
        """Whether its handler has been told to stop."""
        return getattr(self, "_is_stopped", False)

    def work(self, *, late: bool | None = None) -> StartedWork:
        """Returns the record of the threads, tasks and programs that the handler has started.

        There are two records. The late one is for what the handler starts after it is told to stop,
        which is its own cleanup. By default this returns the record to add to now.
        """
        late = self.is_stopped if late is None else late
        with _lock:
            self._work = getattr(self, "_work", {})
            if late not in self._work:
                label = child_programs.label(self.batch.state.token, self.id)
                self._work[late] = StartedWork(label + child_programs.LATE * late)
            return self._work[late]

    def begin_others(self) -> list[Execution]:
        others: list[HeldExecution] = getattr(self, "others", [])
        self.others = [other for other in others if self.pool.begin_other(other)]
        return self.others

    def end_other(self, other: Execution, error: BaseException | None) -> None:
        self.pool.end_other(cast(HeldExecution, other), error)

    def lift_timeout(self) -> None:
        self.page.lift_limit(self.index)

    def limit_step(self, step: object, seconds: float | None) -> None:
        with _lock:
            deadlines = self._step_deadlines = getattr(self, "_step_deadlines", {})
            if seconds is None:
                del deadlines[step]
            else:
                deadlines[step] = monotonic() + seconds
            if self.target is None:  # The step is in a thread that has outlived the handler.
                return
            own = self.started_at + self.plan.timeout if self.plan.timeout else math.inf
            if (deadline := min([own, *deadlines.values()])) == math.inf:
                self.lift_timeout()
            else:
                self.limit(deadline + self.seconds_excused() if self.plan.timeout else deadline)

    def limit(self, deadline: float) -> None:
        """Has the supervisor kill the runner if the handler still runs well past `deadline`."""
        self.page.limit(self.index, deadline + KILL_AFTER, self.plan.disposition_if_killed(self))

    def seconds_excused(self) -> float:
        return self.page.excused[self.index]

    def note_stop(self) -> None:
        if not self.is_stopped:
            self._is_stopped = True
            self.on_stop(self)
