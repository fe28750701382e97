"""Decides what becomes of an attempt that did not succeed, and records and logs its failure."""

import contextlib
import logging
import random
from types import TracebackType
from typing import Any

from transit_redis.client.clock import monotonic
from transit_redis.core import backoff, exception_reports, job_records, retry_rules
from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.handler_exceptions import (
    Abort,
    TimedOut,
    delay_of,
    instruction_in,
)
from transit_redis.core.job_records import Failure
from transit_redis.execution.state import Execution
from transit_redis.store import exchange
from transit_redis.store.exchange import Disposition

log = logging.getLogger("transit")

_OWN_MODULES = (
    "transit_redis.execution.awaitables",
    "transit_redis.execution.batch_executor",
    "transit_redis.execution.executor",
    "transit_redis.api.injection.injecting",
    "transit_redis.execution.planning",
    "transit_redis.execution.activation",
    "transit_redis.execution.steps.tries",
)
_FINAL_WORDS = {"failed": "failed", "lost": "is lost", "blocked": "is blocked"}


class Reported(Exception):
    """Ends a job as failed, for an adapter whose framework has logged the failure already.

    The job is forgotten after `keep` milliseconds.
    """

    def __init__(self, failure: Failure, keep: int) -> None:
        self.failure = failure
        self.keep = keep


class Stopped(BaseException):
    """Ends an execution as its journal has decided. With an `error`, that is the job's failure."""

    def __init__(
        self, disposition: Disposition, report: bytes = b"", error: BaseException | None = None
    ) -> None:
        self.disposition = disposition
        self.report = report
        self.error = error


def stop(execution: Execution, stopped: Stopped) -> BaseException | None:
    """Sets the disposition and the report that `stopped` has, and returns its error."""
    if (error := stopped.error) is not None:
        _end(execution, stopped.disposition, describe(error), error)
    else:
        execution.disposition, execution.report = stopped.disposition, stopped.report
        execution.duration = monotonic() - execution.started_at
    return error


def is_retried(retry_on: Any, error: BaseException, owner: str) -> bool:
    """Whether an exception, or any member of a group, is worth a retry of the task or the step."""
    if retry_on is None:
        return True
    try:
        return any(retry_rules.matches(retry_on, each) for each in exception_reports.leaves(error))
    except Exception as fault:
        text = "The retry_on function of %s failed, so the exception is retried."
        log_line(logging.ERROR, text, (owner,), fault, describe(fault).traceback)
        return True


def is_last(execution: Execution, error: BaseException) -> bool:
    """Whether a handler that raised `error` now would end its job."""
    state, journal = execution.batch.state, execution.journal
    if journal and not execution.interruption and (journal.stop or journal.only_replays):
        is_failure = type(journal.stop) is Stopped and journal.stop.error is not None
        return is_failure and not journal.only_replays
    if state.once:
        return True
    has_no_retries = state.failures >= execution.plan.retries
    if execution.interruption:
        is_of_a_step = bool(journal and journal.has_step_timed_out)
        return has_no_retries and execution.interruption is TimedOut and not is_of_a_step
    if journal and journal.is_repeatable(error):
        return True
    instruction = instruction_in(error)
    if instruction is None:
        return has_no_retries or not is_retried(execution.plan.retry_on, error, execution.plan.name)
    return exception_reports.is_a(instruction, Abort)


def fail_without_retry(execution: Execution, error: BaseException) -> BaseException:
    """Fails a job whose arguments or result are unusable, which a retry would not change."""
    failure = describe(error)
    if exception_reports.is_a(error, (Invalid, TooLarge)):
        failure = Failure(failure.type, failure.message, "")
    else:
        failure = Failure("Invalid", f"{failure.type}: {failure.message}", failure.traceback)
    _end(execution, Disposition("failed", "error"), failure, error)
    return error


def after_failure(execution: Execution, cause: str) -> Disposition:
    """Returns the disposition after an "error" or a "timeout": a retry, or the final failure."""
    state, plan = execution.batch.state, execution.plan
    if state.once:
        return Disposition("lost" if cause == "timeout" else "failed", cause)
    if state.failures >= plan.retries:
        return Disposition(plan.final_failure, cause)
    wait = backoff_millis(plan.backoff, state.failures + 1, plan.name)
    return Disposition("release_after", cause, wait)


def backoff_millis(chosen: backoff.Backoff, failure: int, owner: str) -> int:
    """Returns the wait after the failure with this number. `owner` is the task or the step."""
    try:
        return backoff.wait_millis(chosen, failure, random.random())
    except BaseException as error:
        text = "The backoff function of %s failed, so the default is used."
        log_line(logging.ERROR, text, (owner,), error, describe(error).traceback)
        return backoff.wait_millis(None, failure, random.random())


def fail(execution: Execution, error: BaseException) -> BaseException:
    """Sets the disposition and report of an execution whose handler has raised. It never raises."""
    if type(error) is Reported:
        _record(execution, Disposition("failed", "error", error.keep), error.failure)
        return error
    instruction, logged = instruction_in(error), error
    failure = describe(error, instruction)
    if execution.interruption is TimedOut:
        disposition = after_failure(execution, "timeout")
        message = f"It ran past its timeout of {execution.plan.timeout:g} s."
        failure = Failure("TimedOut", message, failure.traceback)
        if exception_reports.is_a(error, TimedOut):
            error.args = error.args or (message,)
        else:
            # An async handler is cancelled, but an error tracker should be told of a timeout.
            logged = TimedOut(message).with_traceback(exception_reports.frames_of(error))
    elif execution.interruption:
        disposition = exchange.INTERRUPTED
        failure = Failure("Interrupted", "The worker interrupted the handler.", failure.traceback)
    elif instruction is None and is_retried(execution.plan.retry_on, error, execution.plan.name):
        disposition = after_failure(execution, "error")
    elif instruction is None or exception_reports.is_a(instruction, Abort):
        disposition = Disposition(execution.plan.final_failure, "error")
    elif execution.batch.state.once:
        disposition = Disposition("failed", "error")
        failure = failure._replace(message="An at_most_once job cannot be run again.")
    else:
        disposition = Disposition("release_after", "retry", delay_of(instruction))  # type: ignore[arg-type]
        failure = failure._replace(traceback="")
    _end(execution, disposition, failure, logged)
    return error


def _record(execution: Execution, disposition: Disposition, failure: Failure) -> None:
    execution.duration = monotonic() - execution.started_at
    execution.disposition, execution.is_final = disposition, disposition.verb != "release_after"
    execution.report = job_records.write_failure(
        execution.started_at - execution.batch.received_at, execution.duration, failure
    )


def _end(
    execution: Execution, disposition: Disposition, failure: Failure, error: BaseException
) -> None:
    """Stores the disposition and the failure on the execution, and logs them."""
    _record(execution, disposition, failure)
    what, wait = (execution, execution.batch.state.attempts), disposition.number / 1000
    cause = f"{failure.type}: {failure.message}".rstrip()
    if disposition.cause == "retry":
        log_line(logging.DEBUG, "%s (attempt %d) asked to run again in %g s", (*what, wait))
    elif disposition.cause == "interrupted":
        log_line(logging.INFO, "%s (attempt %d) was interrupted", what)
    elif disposition.verb == "release_after":
        text = "%s (attempt %d) will be retried in %.3g s. %s"
        log_line(logging.WARNING, text, (*what, wait, cause), error, failure.traceback)
    else:
        if reporter := execution.plan.runtime.failure_reporter:
            with contextlib.suppress(Exception):  # The failure is logged in any case.
                reporter.failed(execution, error)
        text = f"%s (attempt %d) {_FINAL_WORDS[disposition.verb]}. %s"
        log_line(logging.ERROR, text, (*what, cause), error, failure.traceback)


def log_line(
    level: int,
    text: str,
    arguments: tuple[object, ...],
    error: BaseException | None = None,
    traceback: str = "",
) -> None:
    """Logs a line with the exception as its `exc_info`. A log handler's own failure is ignored."""
    if not log.isEnabledFor(level):
        return
    exc_info = None if error is None else (type(error), error, _users_frames(error))
    file, line, function, _ = log.findCaller(stacklevel=2)
    with contextlib.suppress(BaseException):
        record = log.makeRecord(log.name, level, file, line, text, arguments, exc_info, function)
        # Formatters use this text as it is. Their own would be unbounded, and they could raise.
        record.exc_text = traceback.rstrip() or None
        log.handle(record)


def _users_frames(error: BaseException) -> TracebackType | None:
    """The exception's traceback, without the frames by which Transit called the handler."""
    frames = exception_reports.frames_of(error)
    while frames and frames.tb_frame.f_globals.get("__name__") in _OWN_MODULES:
        frames = frames.tb_next
    return frames


def describe(error: BaseException, headline: BaseException | None = None) -> Failure:
    """Returns what is stored of an exception, without the frames of Transit's own calls."""
    return exception_reports.describe(error, _users_frames(error), headline)


def unreadable(error: Exception) -> tuple[Disposition, bytes]:
    """Returns the disposition and report that fail a job whose record is corrupt.

    The job is failed so that it does not hold up other jobs.
    """
    message = (
        f"The job's record cannot be decoded ({error}). Something other than Transit wrote it."
    )
    log.error("%s", message)
    return Disposition("failed", "error"), job_records.write_failure(
        0, 0, Failure("Invalid", message, "")
    )
