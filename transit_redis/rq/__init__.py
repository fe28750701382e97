"""RQ's everyday interface, on Transit. Import from here what you imported from `rq`."""

from transit_redis.rq import (
    decorators,
    exceptions,
    job,
    queue,
    registry,
    results,
    serializers,
    timeouts,
    unsupported,
)
from transit_redis.rq.job import Job, cancel_job, get_current_job, requeue_job
from transit_redis.rq.options import Callback, Dependency, Retry
from transit_redis.rq.queue import Queue

__all__ = [
    "Callback",
    "Dependency",
    "Job",
    "Queue",
    "Retry",
    "cancel_job",
    "decorators",
    "exceptions",
    "get_current_job",
    "job",
    "queue",
    "registry",
    "requeue_job",
    "results",
    "serializers",
    "timeouts",
]

__getattr__ = unsupported.module_attribute
globals().update(unsupported.stand_in_modules(__name__))
