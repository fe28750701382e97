"""The rows of the outbox table, and the format in which a row holds its job."""

import hashlib
import itertools
import time
from enum import StrEnum
from typing import NamedTuple

import msgpack

from transit_redis.client.client import Client
from transit_redis.client.forks import PerProcess
from transit_redis.client.request_ids import new_identity
from transit_redis.core import ids, job_records
from transit_redis.core.errors import Incompatible, Invalid
from transit_redis.core.ids import EntryId, Location
from transit_redis.core.values import codec
from transit_redis.store import batches
from transit_redis.store.jobs.enqueueing import EnqueueSpec
from transit_redis.store.jobs.outbox_rows import PARTITION, NewJob

FORMAT = 1
"""The first byte of the column `job`. In this format, the msgpack of a list follows it."""

# The bits of the column `flags`.
KEEP_UNTIL_ENDED, AT_MOST_ONCE, HAS_DEPENDENCIES = 1, 2, 4

_IDS_PER_SENDER = 16**6


class State(StrEnum):
    """The values of the column `state`."""

    NEW = "new"
    """Redis may not have the job. An `error` says that a relay was not allowed to send it."""
    KEPT = "kept"
    """Redis has admitted the job, and the row stays until the job has ended."""
    DONE = "done"
    """The row is about to be deleted, and is never sent again."""
    REFUSED = "refused"
    """The row waits for a person to retry it or discard it."""


class Row(NamedTuple):
    """The columns that an enqueue decides, by their names in the table."""

    job_id: str
    queue: str
    task: str
    order_key: str | None
    """A digest that rows share if they must reach Redis in order."""
    flags: int
    enqueued_at: int
    """In milliseconds since 1970, by the clock of the host that enqueued the job."""
    job: bytes | None
    """None if the reader has left it out."""


class _LocalIds:
    """Makes ids that ascend as a sender's do, so that Redis can store their jobs together."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._senders: dict[int, str] = {}

    def take(self) -> str:
        series, sequence = divmod(next(self._numbers), _IDS_PER_SENDER)
        sender = self._senders.get(series) or self._senders.setdefault(
            series, new_identity().sender
        )
        return ids.local_id(ids.request_identity(sender, sequence), 0)


_local_ids = PerProcess(_LocalIds)


def _now(client: Client) -> int:
    return client.clock() if client.clock else time.time_ns() // 1_000_000


def make(client: Client, spec: EnqueueSpec, payload: bytes, *, keep_until_ended: bool) -> Row:
    """Returns the row for a new job. This does no I/O."""
    key_name = fingerprint = ""
    if spec.idempotency_key is not None:
        key_name = batches.key_name(spec.task, spec.idempotency_key)
        call = job_records.without_keys(payload) if spec.has_rules else payload
        fingerprint = codec.fingerprint("", [call])
    is_once = job_records.Header.read(spec.header).options.get("at_most_once")
    fields = [spec.header, payload, list(map(str, spec.after)), key_name, fingerprint]
    return Row(
        str(EntryId(_local_ids.get().take(), Location(PARTITION, spec.queue))),
        spec.queue,
        spec.task,
        _order_key(spec, payload, key_name),
        (KEEP_UNTIL_ENDED if keep_until_ended else 0)
        | (AT_MOST_ONCE if is_once else 0)
        | (HAS_DEPENDENCIES if spec.after else 0),
        _now(client),
        bytes([FORMAT]) + msgpack.packb(fields),
    )


def _order_key(spec: EnqueueSpec, payload: bytes, key_name: str) -> str | None:
    key, unique_key, _ = job_records.keys_before(payload) if spec.has_rules else ("", "", "")
    # Only a worker knows whether a task that is enqueued by name has a key.
    by_name = spec.task if job_records.is_by_name(spec.header) else ""
    text = f"{spec.queue}\t{key}" if key else by_name or unique_key or key_name
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest() if text else None


def read_job(client: Client, row: Row) -> NewJob:
    """Returns the job that a row holds, for sending now."""
    stored = bytes(row.job or b"")
    if stored[:1] > bytes([FORMAT]):
        raise Incompatible("This row was written by a newer release. Upgrade transit-redis.")
    try:
        header, payload, after, key_name, fingerprint = msgpack.unpackb(stored[1:])
        header = _aged(client, header, max(_now(client) - row.enqueued_at, 0))
        dependencies = list(map(EntryId.parse, after))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Invalid(f"This row's job is damaged ({error}).") from None
    return NewJob(EntryId.parse(row.job_id), header, payload, dependencies, key_name, fingerprint)


def _aged(client: Client, header: bytes, age: int) -> bytes:
    """Makes `delay` and `expires` count from the enqueue. Redis counts them from the admission."""
    if b"+" not in header:
        return header

    def start(instant: str) -> str:
        return f"+{max(int(instant) - age, 0)}" if instant.startswith("+") else instant

    def expires(instant: str) -> str:
        if not instant.startswith("+"):
            return instant
        left = int(instant) - age
        return f"+{left}" if left >= 0 else str(client.now(PARTITION) + left)

    read = job_records.Header.read(header)
    if mark := read.options.get(job_records.BY_NAME):
        changes = {"start": start, "expires": expires}
        mark |= {name: change(mark[name]) for name, change in changes.items() if mark.get(name)}
        header = job_records.with_mark(header, mark)
    # A debounced job waits its whole time, so that the rows behind it can still join it.
    starts = read.start if read.rules.debounced else start(read.start)
    return job_records.with_times(header, starts, expires(read.expires))
