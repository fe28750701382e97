"""Transit: a fast Redis work queue that loses nothing when workers die."""

import importlib
from typing import TYPE_CHECKING

from transit_redis.api.app import App
from transit_redis.api.hooks import Step
from transit_redis.api.jobs.batch_tasks import BatchTask
from transit_redis.api.jobs.info import Attempt, JobInfo, Status
from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import AsyncTask, Task
from transit_redis.api.jobs.watching import Update
from transit_redis.api.processes.call import Call
from transit_redis.api.processes.outcome import Outcome, OutcomeStatus
from transit_redis.api.processes.ref import Receipt, Ref
from transit_redis.api.processes.spawning import Message
from transit_redis.api.workers_in_process import Worker
from transit_redis.client.requests import Request
from transit_redis.core.errors import (
    BadToken,
    Conflict,
    Denied,
    Expired,
    Full,
    HistoryLost,
    Incompatible,
    Incomplete,
    Invalid,
    JobFailed,
    NotCurrentHolder,
    NotFound,
    NotGranted,
    PastHorizon,
    Reject,
    Retired,
    StepFailed,
    StepLost,
    StepMismatch,
    TooLarge,
    TransitError,
    Unavailable,
    Uncertain,
    UndoFailed,
)
from transit_redis.core.failure_payloads import Failure
from transit_redis.core.functions.depends import Depends
from transit_redis.core.grants import Grant, Right
from transit_redis.core.handler_exceptions import Abort, Interrupted, Retry, Suspended, TimedOut
from transit_redis.core.limits import Concurrency, Rate
from transit_redis.core.resources import Reads, Writes
from transit_redis.execution.current_job import CurrentJob, current_job
from transit_redis.store.monitoring.replication import DurabilityInfo
from transit_redis.store.queues import QueueStats

# A failed attempt stores its exception's module, so that must be one that never moves.
for _exception in (Abort, Interrupted, Retry, StepFailed, Suspended, TimedOut):
    _exception.__module__ = __name__

# These names are imported on first use: many programs need none, and they would slow every import.
_IMPORTED_ON_USE = {
    "BulkResult": "transit_redis.api.admin.bulk",
    "LimitInfo": "transit_redis.api.admin.limits",
    "MailboxInfo": "transit_redis.api.admin.mailboxes",
    "SchedulePage": "transit_redis.api.schedules.stored",
    "StoredSchedule": "transit_redis.api.schedules.stored",
    "StepInfo": "transit_redis.api.jobs.steps",
    "Chunk": "transit_redis.api.jobs.streaming",
    "LogLine": "transit_redis.api.jobs.streaming",
    "MapResults": "transit_redis.execution.steps.maps",
    "JobPage": "transit_redis.api.admin.listing",
    "JobSummary": "transit_redis.api.admin.listing",
    "Overview": "transit_redis.api.admin.overview",
    "FailureGroup": "transit_redis.api.admin.problems",
    "Problem": "transit_redis.api.admin.problems",
    "Principal": "transit_redis.api.admin.principals",
    "Draft": "transit_redis.api.processes.turn_resources",
    "View": "transit_redis.api.processes.turn_resources",
    "ProcessInfo": "transit_redis.api.processes.info",
    "ProcessStatus": "transit_redis.api.processes.info",
    "Pending": "transit_redis.api.processes.turn",
    "Turn": "transit_redis.api.processes.turn",
    "Claim": "transit_redis.api.registry",
    "Registry": "transit_redis.api.registry",
    "Page": "transit_redis.api.processes.resources",
    "Resource": "transit_redis.api.processes.resources",
    "ResourceInfo": "transit_redis.api.processes.resources",
    "Running": "transit_redis.api.admin.workers",
    "WorkerInfo": "transit_redis.api.admin.workers",
    "Rates": "transit_redis.store.monitoring.throughput",
}

if TYPE_CHECKING:
    from transit_redis.api.admin.bulk import BulkResult
    from transit_redis.api.admin.limits import LimitInfo
    from transit_redis.api.admin.listing import JobPage, JobSummary
    from transit_redis.api.admin.mailboxes import MailboxInfo
    from transit_redis.api.admin.overview import Overview
    from transit_redis.api.admin.principals import Principal
    from transit_redis.api.admin.problems import FailureGroup, Problem
    from transit_redis.api.admin.workers import Running, WorkerInfo
    from transit_redis.api.jobs.steps import StepInfo
    from transit_redis.api.jobs.streaming import Chunk, LogLine
    from transit_redis.api.processes.info import ProcessInfo, ProcessStatus
    from transit_redis.api.processes.resources import Page, Resource, ResourceInfo
    from transit_redis.api.processes.turn import Pending, Turn
    from transit_redis.api.processes.turn_resources import Draft, View
    from transit_redis.api.registry import Claim, Registry
    from transit_redis.api.schedules.stored import SchedulePage, StoredSchedule
    from transit_redis.execution.steps.maps import MapResults
    from transit_redis.store.monitoring.throughput import Rates
else:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_IMPORTED_ON_USE[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_IMPORTED_ON_USE]


__all__ = [
    "Abort",
    "App",
    "AsyncTask",
    "Attempt",
    "BadToken",
    "BatchTask",
    "BulkResult",
    "Call",
    "Chunk",
    "Claim",
    "Concurrency",
    "Conflict",
    "CurrentJob",
    "Denied",
    "Depends",
    "Draft",
    "DurabilityInfo",
    "Expired",
    "Failure",
    "FailureGroup",
    "Full",
    "Grant",
    "HistoryLost",
    "Incompatible",
    "Incomplete",
    "Interrupted",
    "Invalid",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobPage",
    "JobSummary",
    "LimitInfo",
    "LogLine",
    "MailboxInfo",
    "MapResults",
    "Message",
    "NotCurrentHolder",
    "NotFound",
    "NotGranted",
    "Outcome",
    "OutcomeStatus",
    "Overview",
    "Page",
    "PastHorizon",
    "Pending",
    "Principal",
    "Problem",
    "ProcessInfo",
    "ProcessStatus",
    "QueueStats",
    "Rate",
    "Rates",
    "Reads",
    "Receipt",
    "Ref",
    "Registry",
    "Reject",
    "Request",
    "Resource",
    "ResourceInfo",
    "Retired",
    "Retry",
    "Right",
    "Running",
    "SchedulePage",
    "Status",
    "Step",
    "StepFailed",
    "StepInfo",
    "StepLost",
    "StepMismatch",
    "StoredSchedule",
    "Suspended",
    "Task",
    "TimedOut",
    "TooLarge",
    "TransitError",
    "Turn",
    "Unavailable",
    "Uncertain",
    "UndoFailed",
    "Update",
    "View",
    "Worker",
    "WorkerInfo",
    "Writes",
    "current_job",
]
