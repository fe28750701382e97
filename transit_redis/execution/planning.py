"""Makes the `Plan` by which claimed jobs or processes are run, from their stored header."""

from collections.abc import Callable
from typing import Any

from transit_redis.api.definitions.definition import Definition
from transit_redis.api.injection import injecting
from transit_redis.api.processes.process_class import ProcessDefinition
from transit_redis.api.runtime import Runtime
from transit_redis.client import operations
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.job_records import Header
from transit_redis.execution import attempt_logs, awaitables, dependencies, middleware
from transit_redis.execution.activation import ActivationPlan
from transit_redis.execution.batch_executor import BatchPlan
from transit_redis.execution.executor import JobPlan
from transit_redis.execution.state import Plan, running
from transit_redis.execution.steps import ending


def plan_for(runtime: Runtime, text: bytes) -> Plan:
    """Returns the plan for a header. A corrupt header raises `ValueError` or `TypeError`."""
    header = Header.read(text)
    definition = runtime.catalog.find(header.task)
    assert definition is not None, "a claim takes only known tasks"
    if isinstance(definition, ProcessDefinition):
        return ActivationPlan(definition, header, runtime)
    attempt_logs.capture()
    return job_plan(runtime, definition, header, with_middleware=True)


def job_plan(
    runtime: Runtime, definition: Definition, header: Header, *, with_middleware: bool
) -> Plan:
    plan = (BatchPlan if definition.batch_terms else JobPlan)(definition, header, runtime)
    if definition.injected and plan.is_async:
        plan.function = injecting.awrapped(runtime.providers, plan.function, definition.injected)
    elif definition.injected:
        plan.function = injecting.wrapped(
            runtime.providers,
            plan.function,
            definition.injected,
            _finish,
            may_time_out=bool(plan.timeout),
        )
    if plan.is_batch:
        return plan
    if middleware.exists(runtime) and with_middleware:
        plan.function = (_awrapped if plan.is_async else _wrapped)(runtime, plan.function)
    if header.rules.inputs:
        plan.function = (_awith_inputs if plan.is_async else _with_inputs)(plan.function)
    return plan


def _with_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a sync handler, to read its dependency results first."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        if not dependencies.read_claimed(execution := running.get()):
            operations.run(dependencies.fetch(execution))
        return function(*args, **kwargs)

    return handler


def _awith_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """The async form of `_with_inputs`."""

    async def handler(*args: Any, **kwargs: Any) -> Any:
        if not dependencies.read_claimed(execution := running.get()):
            await operations.arun(dependencies.fetch(execution))
        return await function(*args, **kwargs)

    return handler


def _finish(value: Any) -> Any:
    return awaitables.awaited_from_thread(running.get(), value)


def _wrapped(runtime: Runtime, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a sync handler, to run the middleware around it."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        execution = running.get()
        step = middleware.step_of(execution)
        with middleware.around(runtime, step), ending.as_journal_says(execution):
            return awaitables.awaited_from_thread(execution, function(*args, **kwargs))

    return handler


def _awrapped(runtime: Runtime, function: Callable[..., Any]) -> Callable[..., Any]:
    """The async form of `_wrapped`."""

    async def handler(*args: Any, **kwargs: Any) -> Any:
        execution = running.get()
        async with middleware.aaround(runtime, middleware.step_of(execution)):
            with ending.as_journal_says(execution):
                return await awaitables.awaited(function(*args, **kwargs))

    return handler


def no_plan(runtime: Runtime) -> Plan:
    """Returns a placeholder plan for a job with a corrupt record, which is failed and not run."""
    definition = Definition("", Signature(""), {})
    definition.implement(lambda: None)
    return JobPlan(definition, Header("", 0, "", "", {}), runtime)
