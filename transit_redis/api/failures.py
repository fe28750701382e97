"""What becomes of an attempt that did not succeed, and how it is reported."""

import logging
import random
import traceback
from time import monotonic
from typing import TYPE_CHECKING

from transit_redis.api.context import Abort, Retry, TimedOut
from transit_redis.core import records, retry
from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.records import Failure
from transit_redis.store import exchange
from transit_redis.store.exchange import Verdict

if TYPE_CHECKING:
    from transit_redis.api.executor import Run

log = logging.getLogger("transit")

_MESSAGE_CHARACTERS = 2000
_TRACEBACK_CHARACTERS = 16_000
_OWN_MODULES = (
    "transit_redis.api.executor",
    "transit_redis.api.planning",
    "transit_redis.api.processes.visit",
)
_FINAL_WORDS = {"failed": "failed", "lost": "is lost", "blocked": "is blocked"}


def refuse(run: "Run", error: Exception) -> BaseException:
    """Fails the job at once: its arguments or its result would be no better next time."""
    kind = type(error).__name__ if isinstance(error, Invalid | TooLarge) else "Invalid"
    _end(run, Verdict("failed", "error"), Failure(kind, _clip(str(error), _MESSAGE_CHARACTERS), ""))
    return error


def after_failure(run: "Run", cause: str) -> Verdict:
    """The verdict for an `error` or a `timeout`."""
    pact, plan = run.batch.pact, run.plan
    if pact.once:
        return Verdict("lost" if cause == "timeout" else "failed", cause)
    if pact.failures >= plan.retries:
        return Verdict(plan.final_failure, cause)
    try:
        wait = retry.wait_millis(plan.backoff, pact.failures + 1, random.random())
    except Exception:
        log.exception("The backoff function of %s failed, so the default is used.", plan.name)
        wait = retry.wait_millis(None, pact.failures + 1, random.random())
    return Verdict("release_after", cause, wait)


def fail(run: "Run", error: BaseException) -> BaseException:
    failure = _describe(error)
    if run.interruption is TimedOut:
        verdict = after_failure(run, "timeout")
        message = f"It ran past its timeout of {run.plan.timeout:g} s."
        failure = Failure("TimedOut", message, failure.traceback)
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
        verdict = Verdict(run.plan.final_failure, "error")
    else:
        verdict = after_failure(run, "error")
    _end(run, verdict, failure)
    return error


def _end(run: "Run", verdict: Verdict, failure: Failure) -> None:
    run.duration = monotonic() - run.started_at
    run.verdict, run.is_final = verdict, verdict.verb != "release_after"
    run.report = records.write_failure(
        run.started_at - run.batch.received_at, run.duration, failure
    )
    what = (run, run.batch.pact.attempts)
    detail = f"{failure.type}: {failure.message}\n{failure.traceback}".rstrip()
    if verdict.cause == "retry":
        log.debug("%s (attempt %d) asked to run again in %g s", *what, verdict.number / 1000)
    elif verdict.cause == "interrupted":
        log.info("%s (attempt %d) was interrupted", *what)
    elif verdict.verb == "release_after":
        wait = verdict.number / 1000
        log.warning("%s (attempt %d) will be retried in %.3g s. %s", *what, wait, detail)
    else:
        log.error("%s (attempt %d) %s. %s", *what, _FINAL_WORDS[verdict.verb], detail)


def _describe(error: BaseException) -> Failure:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in _OWN_MODULES:
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    return Failure(
        type(error).__name__,
        _clip(str(summary), _MESSAGE_CHARACTERS),
        _clip("".join(summary.format()), _TRACEBACK_CHARACTERS),
        f"{type(error).__module__}.{type(error).__qualname__}",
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
