"""RQ's `@job`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from transit_redis.rq import drafts, unsupported
from transit_redis.rq.connections import Connection
from transit_redis.rq.job import Job
from transit_redis.rq.options import Seconds
from transit_redis.rq.queue import Queue

F = TypeVar("F", bound=Callable[..., Any])


def job(
    queue: Queue | str,
    connection: Connection = None,
    timeout: Seconds = None,
    result_ttl: Seconds = None,
    ttl: Seconds = None,
    queue_class: object = None,
    **options: Any,
) -> Callable[[F], F]:
    """Gives a function `delay` and `enqueue`. `options` are those of `Queue.enqueue_call`."""
    unsupported.refuse(queue_class=queue_class)

    def decorate(function: F) -> F:
        declared = drafts.EnqueueData(function, (), {}, timeout, result_ttl, ttl, **options)
        drafts.refuse_what_is_left_out(declared)

        @functools.wraps(function)
        def delay(*args: Any, **kwargs: Any) -> Job:
            own = {name: kwargs.pop(name, None) for name in ("depends_on", "job_id", "at_front")}
            given = {name: value for name, value in own.items() if value is not None}
            target = Queue(queue, connection) if isinstance(queue, str) else queue
            return target.enqueue_call(*declared._replace(args=args, kwargs=kwargs, **given))

        vars(function).update(delay=delay, enqueue=delay)
        return function

    return decorate
