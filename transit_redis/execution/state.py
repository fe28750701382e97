"""One execution of a claimed job or process, and the plan by which it is run."""

import abc
import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from transit_redis.api.definitions.definition import Definition
from transit_redis.api.jobs.child_jobs import ChildJobs
from transit_redis.api.runtime import Runtime
from transit_redis.client import operations
from transit_redis.core import backoff
from transit_redis.core.errors import Denied
from transit_redis.core.handler_exceptions import Interrupted
from transit_redis.core.ids import Location
from transit_redis.core.job_records import UNCHECKED, EntryState, Header
from transit_redis.core.options import DEFAULT_RETRIES
from transit_redis.store import exchange
from transit_redis.store.exchange import Disposition
from transit_redis.store.jobs import pins
from transit_redis.store.jobs.pins import Pin

if TYPE_CHECKING:
    from transit_redis.execution.steps.branches import Branches
    from transit_redis.execution.steps.journal import Journal

Target: TypeAlias = int | asyncio.Task[Any]
"""The id of the thread, or the asyncio task, that is running an execution's handler."""


class Plan(abc.ABC):
    """How to run the queue entries that share a header.

    A plan combines the worker's definition of the task with the options that the header overrides.
    """

    def __init__(self, definition: Definition, header: Header, runtime: Runtime) -> None:
        assert definition.function is not None
        options = {**definition.options, **header.options}
        self.header = header
        self.runtime = runtime
        self.function: Callable[..., Any] = definition.function
        self.is_async = definition.is_async
        self.signature = definition.signature
        self.retries: int = options.get("retries", DEFAULT_RETRIES)
        self.retry_on = options.get("retry_on")
        self.backoff: backoff.Backoff = options.get("backoff")
        self.timeout: float = (options.get("timeout") or 0) / 1000
        keep = options.get("keep")
        self.success = Disposition("succeeded", "", exchange.DEFAULT_KEEP if keep is None else keep)
        self.keeps_result = keep != 0
        self.is_checked = UNCHECKED not in header.options
        """Whether a job's sender checked the arguments against its own code."""
        self.name = header.task
        self.final_failure = "failed"
        self.is_batch = bool(definition.batch_terms)

    @abc.abstractmethod
    def disposition_if_killed(self, execution: "Execution") -> Disposition:
        """Returns the disposition of an execution whose runner is killed for ignoring a timeout."""

    @abc.abstractmethod
    def execute(self, execution: "Execution") -> BaseException | None:
        """Runs the handler, and sets the execution's disposition and report.

        Returns the exception that the handler raised, if any. The caller must set the execution's
        `started_at`, and call this in a `contextvars` context of its own.
        """

    @abc.abstractmethod
    async def aexecute(self, execution: "Execution", task: Target | None) -> BaseException | None:
        """The async form of `execute`. The caller must await it in `task`, an asyncio task."""


class Batch(NamedTuple):
    """What the queue entries that were claimed together have in common."""

    location: Location
    state: EntryState
    received_at: float


class Execution:
    """One attempt at a job, or one activation of a process."""

    __slots__ = (
        "admitted_at",
        "batch",
        "branches",
        "child_jobs",
        "disposition",
        "duration",
        "error",
        "id",
        "inputs",
        "interruption",
        "is_final",
        "is_parked",
        "journal",
        "others",
        "payload",
        "plan",
        "report",
        "started_at",
        "target",
        "turns",
    )

    started_at: float
    duration: float
    disposition: Disposition
    report: bytes
    inputs: list[Any]
    branches: "Branches"
    others: "list[Execution]"
    """Set on the first job of a batch handler's call: the call's other jobs."""
    is_final: bool
    """Set after a failure: whether there will be no further attempt."""
    error: BaseException | None
    """Set by `end_other`: what ended the attempt, unless it succeeded."""
    is_parked: bool
    """Set after an activation: whether it stopped at something that this code cannot read."""
    turns: int
    """Set after an activation: how many turns it took."""

    def __init__(
        self, batch: Batch, local_id: bytes, plan: Plan, admitted_at: bytes, payload: bytes
    ) -> None:
        self.batch = batch
        self.id = local_id
        self.plan = plan
        self.admitted_at = admitted_at
        self.payload = payload
        self.child_jobs: ChildJobs | None = None
        self.journal: Journal | None = None
        self.target: Target | None = None
        self.interruption: type[Interrupted] | None = None

    @property
    def job_id(self) -> str:
        return self.id.decode() + self.batch.location.suffix

    def __str__(self) -> str:
        return f"{self.plan.name} {self.job_id}"

    def begin_others(self) -> "list[Execution]":
        """Starts the other jobs of a batch handler's call, and returns those that did start."""
        others: list[Execution] = getattr(self, "others", [])
        for other in others:
            other.started_at = self.started_at
        return others

    def end_other(self, other: "Execution", error: BaseException | None) -> None:
        """Says that a job from `begin_others` has its disposition. A runner overrides this."""
        other.error = error

    def lift_timeout(self) -> None:
        """Stops the timeout, because the handler has returned. A runner overrides this."""

    def limit_step(self, step: object, seconds: float | None) -> None:
        """Says that a step has begun and has this timeout or, with None, that the step has ended.

        A runner overrides this, to be killed if the step ignores its timeout.
        """

    def seconds_excused(self) -> float:
        """Returns how long other jobs have kept this one from running. The timeout omits that."""
        return 0.0

    def note_stop(self) -> None:
        """Tells a runner to end the threads and programs that the handler has started.

        Every interrupt calls this. An adapter calls it when it stops a handler by its own means.
        """

    def pin_dependencies(self, wanted: Sequence[Pin]) -> operations.Operation[None]:
        """Pins the external dependencies of child jobs. Raises `NotFound` for a forgotten one."""
        self.lift_timeout()
        # The commit checks the same grant, and records the denial.
        with suppress(Denied):
            yield from pins.add(self.plan.runtime.client, wanted)


running: ContextVar[Execution] = ContextVar("transit_run")
"""The attempt at a job that the current code is part of."""
activating: ContextVar[Execution] = ContextVar("transit_visit")
"""The activation that the current code is part of. `current_job()` does not work in one."""
