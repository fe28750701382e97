"""Runs the jobs of one call of a batch handler, and decides the disposition of each.

The first job's execution stands for the call: it is the one that an interrupt is sent to.
"""

import contextvars
import threading
from collections.abc import Generator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from transit_redis.api.definitions.definition import Definition
from transit_redis.api.hosted_contexts import Hosted
from transit_redis.api.runtime import Runtime
from transit_redis.client import operations
from transit_redis.client.operations import Operation
from transit_redis.core import exception_reports
from transit_redis.core.errors import Invalid
from transit_redis.core.handler_exceptions import Retry
from transit_redis.core.job_records import Header
from transit_redis.core.values.sizes import short_repr
from transit_redis.execution import awaitables, executor, interrupts, middleware, retries
from transit_redis.execution.executor import JobPlan
from transit_redis.execution.state import Execution, Target, running


@dataclass
class _Item:
    """One job of a batch, and what has become of it."""

    execution: Execution
    value: Any = None
    result: Any = None
    error: BaseException | None = None
    is_decided: bool = False
    is_unusable: bool = False
    """Whether the error is one that no retry would change."""
    middleware: Any = None
    """The job's middleware, while that is open."""
    context: contextvars.Context | None = None

    def decide(self, outcome: Any) -> None:
        self.is_decided = True
        if isinstance(outcome, BaseException):
            self.error = outcome
        else:
            self.result = outcome


@dataclass
class _Call:
    """The effect that calls the handler. Its result is the handler's value or its exception."""

    first: Execution
    values: list[Any]

    def perform(self) -> tuple[Any, Exception | None]:
        try:
            value = self.first.plan.function(self.values)
            return awaitables.awaited_from_thread(self.first, value), None
        except Exception as error:
            return None, error

    async def aperform(self) -> tuple[Any, Exception | None]:
        try:
            return await awaitables.awaited(self.first.plan.function(self.values)), None
        except Exception as error:
            return None, error


@dataclass
class _Enter:
    """The effect that enters one job's middleware.

    Each job has a context of its own. Otherwise the handler would see the context variables of
    whichever job came last, such as another tenant's id.
    """

    item: _Item

    def _context(self) -> contextvars.Context:
        context = self.item.context = contextvars.copy_context()
        context.run(running.set, self.item.execution)
        return context

    def perform(self) -> None:
        execution, context = self.item.execution, self._context()
        step = context.run(middleware.step_of, execution)
        manager = middleware.around(execution.plan.runtime, step)
        context.run(manager.__enter__)
        self.item.middleware = manager

    async def aperform(self) -> None:
        execution, context = self.item.execution, self._context()
        step = context.run(middleware.step_of, execution)
        self.item.middleware = Hosted(middleware.aaround(execution.plan.runtime, step), context)
        await self.item.middleware.enter()


@dataclass
class _Leave:
    """The effect that leaves one job's middleware, which may replace the job's outcome."""

    item: _Item

    def perform(self) -> None:
        item, error = self.item, self.item.error
        assert item.context is not None
        details = (type(error), error, error.__traceback__) if error else (None, None, None)
        try:
            item.context.run(item.middleware.__exit__, *details)
        except BaseException as raised:
            item.decide(raised)

    async def aperform(self) -> None:
        try:
            await self.item.middleware.leave(self.item.error)
        except BaseException as raised:
            self.item.decide(raised)


class BatchPlan(JobPlan):
    """Calls a batch handler with the items of many jobs."""

    def __init__(self, definition: Definition, header: Header, runtime: Runtime) -> None:
        super().__init__(definition, header, runtime)
        self.timeout = (definition.options.get("timeout") or 0) / 1000

    def execute(self, execution: Execution) -> BaseException | None:
        items = _begin(execution)
        operations.run(self._decode(items))
        try:
            try:
                execution.target = threading.get_ident()
                operations.run(_run(items))
            finally:
                _stop_interrupts(execution)
        except BaseException as error:
            _fail_the_rest(execution, items, error)
        operations.run(_leave_middleware(items))
        return _conclude(items)

    async def aexecute(self, execution: Execution, task: Target | None) -> BaseException | None:
        items = _begin(execution)
        await operations.arun(self._decode(items))
        try:
            try:
                execution.target = task
                await operations.arun(_run(items))
            finally:
                _stop_interrupts(execution)
        except BaseException as error:
            _fail_the_rest(execution, items, error)
        await operations.arun(_leave_middleware(items))
        return _conclude(items)

    def _decode(self, items: list[_Item]) -> Operation[None]:
        for item in items:
            plan = item.execution.plan
            assert isinstance(plan, JobPlan)
            try:
                try:
                    args, kwargs = self.signature.decode(item.execution.payload, whole=True)
                except Invalid as error:
                    args, kwargs = yield from plan.decode_again(item.execution, error)
                (item.value,) = args or kwargs.values()
            except BaseException as error:  # Validators and constructors can raise anything.
                item.decide(error)
                item.is_unusable = True


def _begin(first: Execution) -> list[_Item]:
    running.set(first)
    return [_Item(each) for each in (first, *first.begin_others())]


def _stop_interrupts(first: Execution) -> None:
    first.target = None
    if first.interruption:
        interrupts.wait_for_delivery()


def _run(items: list[_Item]) -> Operation[None]:
    first = items[0].execution
    for item in items if middleware.exists(first.plan.runtime) else ():
        try:
            if not item.is_decided:
                yield _Enter(item)
        except Exception as error:
            item.decide(error)
    if undecided := [item for item in items if not item.is_decided]:
        yield from _call(first, undecided)


def _call(first: Execution, items: list[_Item]) -> Generator[_Call, Any, None]:
    """Calls the handler. If it raises, each half of the items is tried by itself, and so on."""
    value, error = yield _Call(first, [item.value for item in items])
    if error is None:
        _share_out(items, value)
    elif (
        len(items) == 1
        or first.interruption
        or exception_reports.consists_of(error, Retry)
        or any(item.execution.batch.state.once for item in items)
    ):
        _fail_the_rest(first, items, error)
    else:
        yield from _call(first, items[: len(items) // 2])
        yield from _call(first, items[len(items) // 2 :])


def _share_out(items: list[_Item], value: Any) -> None:
    is_listed = hasattr(value, "__iter__") and not isinstance(value, str | bytes | Mapping | Set)
    results = [None] * len(items) if value is None else list(value) if is_listed else []
    if len(results) != len(items):
        got = f"{len(results)} results" if is_listed else short_repr(value)
        mistake = Invalid(
            f"{items[0].execution.plan.name} returned {got} for {len(items)} items. A batch "
            "handler returns None, or a list with a result or an exception for each item."
        )
        results = [mistake] * len(items)
        for item in items:
            item.is_unusable = True
    for item, result in zip(items, results, strict=True):
        item.decide(result)


def _fail_the_rest(first: Execution, items: list[_Item], error: BaseException) -> None:
    for item in items:
        if not item.is_decided:
            item.decide(error)
            item.execution.interruption = first.interruption


def _leave_middleware(items: list[_Item]) -> Operation[None]:
    for item in reversed(items):
        if item.middleware:
            yield _Leave(item)


def _conclude(items: list[_Item]) -> BaseException | None:
    """Sets the disposition of each job, and returns what ended the first, if it did not succeed."""
    first = items[0].execution
    errors = [_set_disposition(item) for item in items]
    for item, error in zip(items[1:], errors[1:], strict=True):
        first.end_other(item.execution, error)
    return errors[0]


def _set_disposition(item: _Item) -> BaseException | None:
    if item.error is None:
        return executor.succeed(item.execution, item.result)
    fail = retries.fail_without_retry if item.is_unusable else retries.fail
    return executor.stop(item.execution, item.error, fail)
