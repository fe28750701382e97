"""Runs one claimed job, and says what is to become of it. Workers and `testing.drain` share it."""

import asyncio
import inspect
import logging
import random
import threading
import traceback
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from transit_redis.api import interrupts
from transit_redis.api.context import Abort, Interrupted, Retry, TimedOut, running
from transit_redis.api.task import Definition
from transit_redis.core import codec, records, retry
from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.ids import Location, PactId
from transit_redis.core.options import DEFAULT_RETRIES
from transit_redis.core.records import TIMING, Failure, Header, Pact
from transit_redis.core.signatures import Signature
from transit_redis.store import exchange
from transit_redis.store.exchange import Verdict

log = logging.getLogger("transit")

_MESSAGE_CHARACTERS = 2000
_TRACEBACK_CHARACTERS = 16_000


class Plan:
    """How to run the jobs that share a header: the worker's task, and what they override."""

    def __init__(self, definition: Definition, header: Header) -> None:
        assert definition.function is not None
        options = {**definition.options, **header.options}
        self.header = header
        self.function: Callable[..., Any] = definition.function
        self.is_async = definition.is_async
        self.signature = definition.signature
        self.retries: int = options.get("retries", DEFAULT_RETRIES)
        self.backoff: retry.Backoff = options.get("backoff")
        self.timeout: float = (options.get("timeout") or 0) / 1000
        keep = options.get("keep")
        self.success = Verdict("succeeded", "", exchange.DEFAULT_KEEP if keep is None else keep)
        self.keeps_result = keep != 0


def _no_plan() -> Plan:
    definition = Definition("", Signature(""), {})
    definition.implement(lambda: None)
    return Plan(definition, Header("", 0, "", "", {}))


NO_PLAN = _no_plan()
"""For a job whose record is `unreadable`."""


class Batch(NamedTuple):
    """What the jobs that were claimed together share."""

    location: Location
    pact: Pact
    received_at: float


class Run:
    """One attempt at a job."""

    __slots__ = (
        "admitted_at",
        "batch",
        "duration",
        "id",
        "interruption",
        "payload",
        "plan",
        "report",
        "started_at",
        "target",
        "verdict",
    )

    started_at: float
    duration: float
    verdict: Verdict
    report: bytes

    def __init__(
        self, batch: Batch, local_id: bytes, plan: Plan, admitted_at: bytes, payload: bytes
    ) -> None:
        self.batch = batch
        self.id = local_id
        self.plan = plan
        self.admitted_at = admitted_at
        self.payload = payload
        self.target: interrupts.Target | None = None
        self.interruption: type[Interrupted] | None = None

    @property
    def job_id(self) -> str:
        return str(PactId(self.id.decode(), self.batch.location))

    def __str__(self) -> str:
        return f"{self.plan.header.task} {self.job_id}"


def execute(run: Run) -> BaseException | None:
    """Sets the run's verdict and report. Call it in a context of its own, with `started_at` set.

    Returns what the handler raised.
    """
    running.set(run)
    try:
        args, kwargs = run.plan.signature.decode(run.payload)
    except Invalid as error:
        return _refuse(run, error)
    try:
        try:
            run.target = threading.get_ident()
            value = run.plan.function(*args, **kwargs)
            if value is not None and inspect.iscoroutine(value):
                value = asyncio.run(value)  # An `async def` under a sync decorator.
        finally:
            run.target = None
            if run.interruption:
                interrupts.let_land()
    except BaseException as error:
        return _fail(run, error)
    return _succeed(run, value)


async def aexecute(run: Run) -> BaseException | None:
    """As `execute`, in an asyncio task of its own."""
    running.set(run)
    try:
        args, kwargs = run.plan.signature.decode(run.payload)
    except Invalid as error:
        return _refuse(run, error)
    try:
        try:
            run.target = asyncio.current_task()
            value = await run.plan.function(*args, **kwargs)
        finally:
            run.target = None
    except BaseException as error:
        return _fail(run, error)
    return _succeed(run, value)


def _succeed(run: Run, value: Any) -> BaseException | None:
    run.duration = monotonic() - run.started_at
    run.verdict, run.report = run.plan.success, b""
    if run.plan.keeps_result:
        run.report = TIMING.pack(run.started_at - run.batch.received_at, run.duration)
        if value is not None:
            try:
                run.report += codec.encode(value, f"The result of {run.plan.header.task}")
            except Exception as error:
                return _refuse(run, error)
    return None


def _refuse(run: Run, error: Exception) -> BaseException:
    """Fails the job at once: its arguments or its result would be no better next time."""
    kind = type(error).__name__ if isinstance(error, Invalid | TooLarge) else "Invalid"
    _end(run, Verdict("failed", "error"), Failure(kind, _clip(str(error), _MESSAGE_CHARACTERS), ""))
    return error


def after_failure(run: Run, cause: str) -> Verdict:
    """The verdict for an `error` or a `timeout`."""
    pact, plan = run.batch.pact, run.plan
    if pact.once:
        return Verdict("lost" if cause == "timeout" else "failed", cause)
    if pact.failures >= plan.retries:
        return Verdict("failed", cause)
    try:
        wait = retry.wait_millis(plan.backoff, pact.failures + 1, random.random())
    except Exception:
        log.exception(
            "The backoff function of %s failed, so the default is used.", plan.header.task
        )
        wait = retry.wait_millis(None, pact.failures + 1, random.random())
    return Verdict("release_after", cause, wait)


def _fail(run: Run, error: BaseException) -> BaseException:
    failure = _describe(error)
    if run.interruption is TimedOut:
        verdict = after_failure(run, "timeout")
        message = f"It ran past its timeout of {run.plan.timeout:g} s."
        failure = failure._replace(type="TimedOut", message=message)
    elif run.interruption:
        verdict = exchange.INTERRUPTED
        failure = Failure("Interrupted", "Its worker stopped it.", failure.traceback)
    elif isinstance(error, Retry) and not run.batch.pact.once:
        verdict = Verdict("release_after", "retry", error.delay_millis)
        failure = failure._replace(traceback="")
    elif isinstance(error, Retry):
        verdict = Verdict("failed", "error")
        failure = failure._replace(message="An at_most_once job cannot be run again.")
    elif isinstance(error, Abort):
        verdict = Verdict("failed", "error")
    else:
        verdict = after_failure(run, "error")
    _end(run, verdict, failure)
    return error


def _end(run: Run, verdict: Verdict, failure: Failure) -> None:
    run.duration = monotonic() - run.started_at
    run.verdict = verdict
    run.report = records.write_failure(
        run.started_at - run.batch.received_at, run.duration, failure
    )
    what = f"{run} (attempt {run.batch.pact.attempts})"
    detail = f"{failure.type}: {failure.message}\n{failure.traceback}".rstrip()
    if verdict.cause == "retry":
        log.debug("%s asked to run again in %g s", what, verdict.number / 1000)
    elif verdict.cause == "interrupted":
        log.warning("%s was interrupted", what)
    elif verdict.verb == "release_after":
        wait = verdict.number / 1000
        log.warning("%s will be retried in %.3g s. %s", what, wait, detail)
    else:
        log.error("%s %s. %s", what, verdict.verb.replace("lost", "is lost"), detail)


def _describe(error: BaseException) -> Failure:
    frames = error.__traceback__
    # The first frame is the executor's own.
    summary = traceback.TracebackException(type(error), error, frames and frames.tb_next)
    return Failure(
        type(error).__name__,
        _clip(str(summary), _MESSAGE_CHARACTERS),
        _clip("".join(summary.format()), _TRACEBACK_CHARACTERS),
    )


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit:,} characters cut] {text[-limit // 2 :]}"


def unreadable(error: Exception) -> tuple[Verdict, bytes]:
    """The verdict and report for a job whose record cannot be read, so that it blocks no other."""
    message = (
        f"The job's record cannot be decoded ({error}). Something other than Transit wrote it."
    )
    log.error("%s", message)
    return Verdict("failed", "error"), records.write_failure(0, 0, Failure("Invalid", message, ""))
