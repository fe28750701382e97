"""The words that say why an attempt or a job ended without a result."""

from transit_redis.core import grants, job_records
from transit_redis.core.job_records import EntryState, Failure
from transit_redis.core.steps.rules import Phase

# By the cause that Redis stores. "spoilt" is the stored name for a corrupt record.
_CAUSES = {
    "cancelled": "The job was cancelled.",
    "expired": "The job's deadline passed before it could start.",
    "spoilt": "The stored record cannot be decoded. Something other than Transit wrote it.",
    "lapsed": "The worker died, or lost contact with Redis.",
    "interrupted": "The worker was stopped.",
}


def describe(state: EntryState, failure: Failure | None) -> str | None:
    """Says in words why an attempt or a job ended badly, or returns None if it did not."""
    text = failure and ": ".join(filter(None, (failure.type, failure.message)))
    if state.cause.startswith("after "):
        cause = job_records.Cause.read(state.cause)
        source, ending = cause.dependency_id, job_records.ending(cause.dependency_status)
        return f"This job comes after job {source}, which {ending}. {text or ''}".rstrip()
    if state.cause.startswith("sender_denied "):
        _, right, scope = state.cause.split(" ", 2)
        return (
            "The job was enqueued by name, and its sender lacks "
            f"{grants.describe_need(right, scope)}, which its task declares. Give the sender that "
            "grant, and retry the job."
        )
    if state.cause.startswith("denied "):
        return grants.describe_denial(state.cause)
    text = text or _CAUSES.get(state.cause)
    is_half_undone = state.status == "failed" and state.phase == Phase.UNDOING
    if is_half_undone and not (failure and failure.type == "UndoFailed"):
        return f"The job's undo steps have not finished. {text or ''}".rstrip()
    return text
