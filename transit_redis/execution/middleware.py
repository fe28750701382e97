"""Runs an app's middleware, sync and async, around an attempt at a job or at a turn."""

import contextlib
from collections.abc import AsyncIterator, Iterator

from transit_redis.api import hooks, hosted_contexts
from transit_redis.api.hooks import Step
from transit_redis.api.injection.injecting import unswallowed_async
from transit_redis.api.runtime import Runtime
from transit_redis.execution.current_job import CurrentJob
from transit_redis.execution.state import Execution


def exists(runtime: Runtime) -> bool:
    return bool(runtime.middlewares or runtime.async_middlewares)


def step_of(execution: Execution) -> Step:
    """Returns the step of an attempt at a job."""
    job, options = CurrentJob(execution), execution.plan.header.options
    step = Step("run", job.task, job.queue, dict(options.get("headers", {})), job)
    if options.get("scheduled"):
        # A supervisor enqueued this job, and a supervisor does not load the app's middleware.
        # So the middleware sees the enqueue step now.
        enqueue = Step("enqueue", job.task, job.queue, is_scheduled=True)
        with hooks.around(execution.plan.runtime.middlewares, enqueue):
            step.headers, step.is_scheduled = dict(enqueue.checked_headers()), True
            enqueue.job_ids.append(job.id)
    return step


@contextlib.asynccontextmanager
async def _async_ones(runtime: Runtime, step: Step) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        for hook in runtime.async_middlewares:
            await stack.enter_async_context(unswallowed_async(hook.open(step)))
        yield


@contextlib.contextmanager
def _both_from_thread(runtime: Runtime, step: Step) -> Iterator[None]:
    with (
        hooks.around(runtime.middlewares, step),
        hosted_contexts.from_thread(_async_ones(runtime, step)),
    ):
        yield


def around(runtime: Runtime, step: Step) -> contextlib.AbstractContextManager[None]:
    """Surrounds a sync handler. The async middleware runs on the event loop meanwhile."""
    if runtime.async_middlewares:
        return _both_from_thread(runtime, step)
    return hooks.around(runtime.middlewares, step)


@contextlib.asynccontextmanager
async def aaround(runtime: Runtime, step: Step) -> AsyncIterator[None]:
    """Surrounds an async handler."""
    with hooks.around(runtime.middlewares, step):
        if runtime.async_middlewares:
            async with _async_ones(runtime, step):
                yield
        else:
            yield
