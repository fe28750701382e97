"""The parts of RQ that are left out, and what to use in their place."""

import sys
from types import ModuleType
from typing import Any

from transit_redis.rq.exceptions import Unsupported

_WORKER = (
    "Run `transit rq worker QUEUE...`, with --runners for a pool. "
    "In a test, enqueue and then call transit_redis.testing.drain(queue.app)."
)
_SCHEDULE = "Declare a schedule on a Transit task: task.schedule(cron=...) or (every=...)."
_GROUP = "Keep the jobs' ids, and use Job.fetch_many or depends_on."
_HOOKS = "Use on_success or on_failure."
_CANCEL = "Use job.cancel(), which interrupts a running job and calls its on_stopped."
_PAUSE = "Use `transit queues pause` and `transit queues resume`."
_NATIVE = "Transit's own interface is on queue.app, and on job.native."

_ALTERNATIVES = {
    "Worker SimpleWorker SpawnWorker WorkerPool is_async=False": _WORKER,
    "Repeat repeat CronScheduler register": _SCHEDULE,
    "Group group_id": _GROUP,
    "RateLimit rate_limit": "Use a Transit task with key= and concurrency=, or with rate=.",
    "unique": "Use a Transit task with unique=, or look for the job with queue.fetch_job first.",
    "Webhook webhooks": _HOOKS,
    "send_stop_job_command send_kill_horse_command": _CANCEL,
    "send_shutdown_command": "Send SIGTERM to the worker.",
    "suspend resume": _PAUSE,
    "pipeline": "Use queue.enqueue_many for a batch, or enqueue once your pipeline has run.",
    "failure_ttl": "Failed jobs stay until they are deleted, as by job.delete().",
    "job_class queue_class death_penalty_class": "Wrap the function, or use callbacks.",
    "create create_job enqueue_job schedule_job schedule add": (
        "Use queue.enqueue, queue.enqueue_call or queue.enqueue_at."
    ),
    "at_front enqueue_at_front": "A job keeps the at_front that it was first enqueued with.",
    "enqueue_dependents delete_dependents dependent_ids": (
        "Dependants fail with a cancelled job, unless Dependency(allow_failure=True) lets them run."
    ),
    "get_position get_job_position": "Use queue.job_ids.index(job.id).",
    "perform run_job run_sync": "Call job.func(*job.args, **job.kwargs).",
    "delete_jobs=False": "A queue is only its jobs. Use queue.empty(), or leave it.",
    "delete_job=False": "A registry is a view. Pass delete_job=True, or requeue the job.",
    "ScheduledJobRegistry.requeue": "Cancel it, and enqueue it again.",
}
_BY_NAME = {name: text for names, text in _ALTERNATIVES.items() for name in names.split()}

_MODULES = {
    "command": ["send_kill_horse_command", "send_shutdown_command", "send_stop_job_command"],
    "cron": ["CronScheduler", "register"],
    "group": ["Group"],
    "rate_limit": ["RateLimit"],
    "repeat": ["Repeat"],
    "suspension": ["resume", "suspend"],
    "webhook": ["Webhook"],
    "worker": ["SimpleWorker", "SpawnWorker", "Worker"],
    "worker_pool": ["WorkerPool"],
}


class _NoAttribute(Unsupported, AttributeError):
    """So that `hasattr` answers."""


def _message(name: str) -> str:
    return f"transit_redis.rq does not have RQ's {name}. {_BY_NAME.get(name, _NATIVE)}"


def error(name: str) -> Unsupported:
    return Unsupported(_message(name))


def refuse(**options: object) -> None:
    """For options that are left out. Each may be given, as long as it asks for nothing."""
    for name, value in options.items():
        # An empty pipeline is false too.
        if value is not None and value is not False:
            raise error(name)


def module_attribute(name: str) -> Any:
    # `from ... import` would replace the message of an AttributeError with its own.
    if any(name in names for names in _MODULES.values()):
        raise error(name)
    raise _NoAttribute(_message(name))


def stand_in_modules(package: str) -> dict[str, ModuleType]:
    """Modules from which an import says what to use, where Python would only say no."""
    modules = {name: ModuleType(f"{package}.{name}") for name in _MODULES}
    for module in modules.values():
        vars(module)["__getattr__"] = module_attribute
        sys.modules[module.__name__] = module
    return modules


class _PartialClass(type):
    def __getattr__(cls, name: str) -> Any:
        raise _NoAttribute(_message(name))


class Partial(metaclass=_PartialClass):
    """A class that has only some of the attributes of RQ's."""

    def __getattribute__(self, name: str) -> Any:
        # `__getattr__` would also replace an AttributeError from inside a property.
        try:
            return object.__getattribute__(self, name)
        except AttributeError:
            if hasattr(type(self), name):
                raise
        raise _NoAttribute(_message(name))
