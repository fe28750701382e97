"""Runs one claimed job, and decides its disposition. Workers and `testing.drain` share it."""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from transit_redis.client import operations
from transit_redis.client.clock import monotonic
from transit_redis.core import process_records
from transit_redis.core.errors import Invalid, Unavailable, Uncertain
from transit_redis.core.job_records import TIMING
from transit_redis.core.values import codec
from transit_redis.execution import awaitables, interrupts, retries, unreadable
from transit_redis.execution.state import Execution, Plan, Target, running
from transit_redis.execution.steps import ending
from transit_redis.store import exchange
from transit_redis.store.exchange import Disposition
from transit_redis.store.jobs.pins import Pin


class JobPlan(Plan):
    """Calls a task's function with a job's arguments."""

    def disposition_if_killed(self, execution: Execution) -> Disposition:
        return retries.after_failure(execution, "timeout")

    def execute(self, execution: Execution) -> BaseException | None:
        running.set(execution)
        try:
            try:
                args, kwargs = self.signature.decode(execution.payload, whole=True)
            except Invalid as error:
                args, kwargs = operations.run(self.decode_again(execution, error))
        except BaseException as error:  # Validators and constructors can raise anything.
            return stop(execution, error, retries.fail_without_retry)
        try:
            try:
                execution.target = threading.get_ident()
                if execution.batch.state.phase:
                    operations.run(ending.begin(execution))
                value = self.function(*args, **kwargs)
                if value is not None:
                    value = awaitables.awaited_from_thread(execution, value)
            except BaseException as error:
                if execution.journal:
                    operations.run(ending.conclude(execution.journal, error))
                raise
            else:
                if execution.journal:
                    operations.run(ending.conclude(execution.journal, None))
            finally:
                execution.target = None
                if execution.interruption:
                    interrupts.wait_for_delivery()
            if execution.child_jobs and execution.child_jobs.pins:
                operations.run(_pin(execution, execution.child_jobs.pins))
        except BaseException as error:
            if not self.signature.is_exact:
                error = operations.run(unreadable.check_refusal(execution, error, args, kwargs))
            return stop(execution, error, retries.fail)
        return succeed(execution, value)

    async def aexecute(self, execution: Execution, task: Target | None) -> BaseException | None:
        running.set(execution)
        try:
            try:
                args, kwargs = self.signature.decode(execution.payload, whole=True)
            except Invalid as error:
                args, kwargs = await operations.arun(self.decode_again(execution, error))
        except BaseException as error:  # Validators and constructors can raise anything.
            return stop(execution, error, retries.fail_without_retry)
        try:
            try:
                execution.target = task
                if execution.batch.state.phase:
                    await operations.arun(ending.begin(execution))
                value = await self.function(*args, **kwargs)
                if value is not None and awaitables.is_awaitable(value):
                    value = await awaitables.awaited(value)
            except BaseException as error:
                if execution.journal:
                    await operations.arun(ending.conclude(execution.journal, error))
                raise
            else:
                if execution.journal:
                    await operations.arun(ending.conclude(execution.journal, None))
            finally:
                execution.target = None
                if execution.interruption:
                    interrupts.wait_for_delivery()
            if execution.child_jobs and execution.child_jobs.pins:
                await operations.arun(_pin(execution, execution.child_jobs.pins))
        except BaseException as error:
            if not self.signature.is_exact:
                error = await operations.arun(
                    unreadable.check_refusal(execution, error, args, kwargs)
                )
            return stop(execution, error, retries.fail)
        return succeed(execution, value)

    def decode_again(
        self, execution: Execution, error: Invalid
    ) -> operations.Operation[tuple[list[Any], dict[str, Any]]]:
        decode = functools.partial(self.signature.decode, execution.payload)
        return unreadable.read_again(execution, error, decode, is_checked=self.is_checked)


def stop(
    execution: Execution,
    error: BaseException,
    fail: Callable[[Execution, BaseException], BaseException],
) -> BaseException | None:
    """Ends an execution as its journal says, parks a job that cannot be read, or calls `fail`."""
    if type(error) is retries.Stopped:
        return retries.stop(execution, error)
    if type(error) is not unreadable.Unreadable:
        return fail(execution, error)
    unreadable.park(execution, error)
    return None


def _pin(execution: Execution, pins: list[Pin]) -> operations.Operation[None]:
    """Pins the dependencies of child jobs. An outage is waited out, to save the handler's work."""
    while True:
        with suppress(Unavailable, Uncertain):
            return (yield from execution.pin_dependencies(pins))


@functools.lru_cache(maxsize=256)
def _with_jobs(success: Disposition) -> Disposition:
    """Returns one object for all such jobs, since a runner groups them by that."""
    return success._replace(verb=exchange.WITH_JOBS)


def succeed(execution: Execution, value: Any) -> BaseException | None:
    """Records the handler's result and child jobs. Returns an error if it cannot be stored."""
    plan = execution.plan
    execution.duration = monotonic() - execution.started_at
    execution.disposition, execution.report = plan.success, b""
    # Even with keep=0, a dependant may be waiting for the result.
    if plan.keeps_result or value is not None:
        execution.report = TIMING.pack(
            execution.started_at - execution.batch.received_at, execution.duration
        )
        if value is not None:
            try:
                what, signature = f"The result of {execution.plan.name}", execution.plan.signature
                execution.report += codec.encode(value, what, signature.is_union_arm)
            except BaseException as error:  # A value's own methods can raise anything.
                if execution.plan.keeps_result:
                    return retries.fail_without_retry(execution, error)
                execution.report += codec.UNSTORABLE
    if execution.child_jobs:
        outputs = execution.child_jobs.outputs(execution.job_id)
        execution.disposition, execution.child_jobs = _with_jobs(plan.success), None
        execution.report = process_records.join([execution.report, *outputs])
    return None
