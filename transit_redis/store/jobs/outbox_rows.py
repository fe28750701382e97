"""The script calls for the rows of an outbox table: see `lua/requests/row_records.lua`."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from transit_redis.client.client import Client
from transit_redis.client.commands import Call, always
from transit_redis.client.operations import Operation
from transit_redis.client.request_ids import Identity
from transit_redis.client.requests import Mutation
from transit_redis.core import flow_control
from transit_redis.core.errors import Conflict, NotGranted
from transit_redis.core.ids import EntryId, Location
from transit_redis.store.jobs import finding, idempotency, pins

PARTITION = flow_control.CONTROL_PARTITION
"""The partition of every row's job. Its id is made without Redis, and every realm has this one."""

_ADMIT = "admit_rows"
_HORIZON_MILLIS = 30_000


class Stale(Exception):
    """Redis can no longer tell whether the rows were admitted, so they must be read again."""


class Behind(Exception):
    """An earlier row with the same key is not in Redis."""


class Stamp(NamedTuple):
    """The partition's instance id, and the instant until which rows that are read now may go."""

    installation: str
    horizon: int


class NewJob(NamedTuple):
    """A row's job, as Redis is to store it."""

    id: EntryId
    header: bytes
    payload: bytes
    after: Sequence[EntryId] = ()
    key_name: str = ""
    """The name of the job's idempotency key, if it has one."""
    fingerprint: str = ""


class Fate(StrEnum):
    """What has become of an admitted job: see `lua/scripts/jobs/check_rows.lua`."""

    UNFINISHED = "unfinished"
    ENDED = "ended"
    LOST = "lost"
    UNKNOWN = "unknown"


class _KeyedCall(Mutation):
    """The call for a job with an idempotency key, in the form that `idempotency.send` takes."""

    def __init__(self, job: NewJob, args: dict[str, Any]) -> None:
        args = {**args, "header": job.header}
        super().__init__(Identity(job.id.local, 1), _ADMIT, job.id.location, args, [job.payload])
        self._job = job

    def pack(self, client: Client) -> bytes:
        return client.pack(self.script, self.location, self.args, _words([self._job]))


def _words(jobs: Iterable[NewJob]) -> list[bytes]:
    return [word for job in jobs for word in (job.id.local.encode(), job.header, job.payload)]


def refresh(client: Client, max_wait: float | None) -> Operation[None]:
    """Asks Redis for its clock and its instance id."""
    yield from client.execute(PARTITION, [], max_wait=max_wait)
    yield from client.partitions()


def stamp(client: Client, max_wait: float | None) -> Operation[Stamp]:
    """Returns the stamp for `admit`. Call this before reading the rows."""
    if PARTITION not in client.opened or not client.known_partitions:
        yield from refresh(client, max_wait)
    return Stamp(client.opened[PARTITION].installation, client.now(PARTITION) + _HORIZON_MILLIS)


def admit(
    client: Client,
    jobs: Sequence[NewJob],
    stamped: Stamp,
    earlier: Iterable[str] = (),
    max_wait: float | None = None,
) -> Operation[str]:
    """Admits jobs of one queue, and returns the watermark once any replicas have confirmed it.

    A job with dependencies or an idempotency key must be alone. `earlier` has the local ids of the
    rows that must be in Redis already.
    """
    first = jobs[0]
    args = {
        **stamped._asdict(),
        "earlier": " ".join(earlier),
        "after": flow_control.write_after(enumerate(first.after)),
        "key": first.key_name and f"{first.key_name} 0",
        "fingerprint": first.fingerprint,
    }
    # A dependency that has been forgotten fails the job, as it does a child job.
    wanted = [pins.Pin(job, first.id.local, may_be_forgotten=True) for job in first.after]
    yield from pins.add(client, wanted, max_wait)
    try:
        if first.key_name:
            reply = yield from _admit_with_key(client, first, args, max_wait)
        else:
            call = Call(_ADMIT, first.id.location, args, _words(jobs), always)
            (reply,) = yield from client.execute(PARTITION, [call], max_wait=max_wait)
    except (Conflict, NotGranted):
        yield from pins.remove(client, wanted)
        raise
    if reply in (b"stale", b"behind"):
        raise Stale if reply == b"stale" else Behind
    watermark: str = reply.decode()
    return watermark


def _admit_with_key(
    client: Client, job: NewJob, args: dict[str, Any], max_wait: float | None
) -> Operation[bytes]:
    if max_wait is not None:  # The calls below would wait for the app's whole deadline.
        for partition in {PARTITION, idempotency.home(client, job.key_name)}:
            yield from client.execute(partition, [], max_wait=max_wait)
    _, (reply,) = yield from idempotency.send(client, [_KeyedCall(job, args)])
    return bytes(reply)


def release(client: Client, jobs: Iterable[EntryId], max_wait: float | None) -> Operation[None]:
    """Lets the records of rows expire. The table must already say that they are done with."""
    rest = [job.local.encode() for job in jobs]
    call = Call("release_rows", Location(PARTITION, ""), {}, rest, always)
    yield from client.execute(PARTITION, [call], max_wait=max_wait)


def reset(client: Client, job: EntryId) -> Operation[None]:
    """Lets a row be admitted again, if Redis may have evicted its job."""
    yield from client.call("reset_row", job.location, {"id": job.local}, confirms=always)


def check(client: Client, jobs: Iterable[EntryId]) -> Operation[dict[EntryId, Fate]]:
    """Returns what has become of jobs that were admitted."""
    fates: dict[EntryId, Fate] = {}
    for location, local_ids in finding.by_location(jobs).items():
        call = Call("check_rows", location, {}, [each.encode() for each in local_ids], _has_news)
        (words,) = yield from client.execute(PARTITION, [call])
        for local, word in zip(local_ids, words, strict=True):
            fates[EntryId(local, location)] = Fate(word.decode())
    return fates


def _has_news(words: list[bytes]) -> bool:
    return any(word != b"unfinished" for word in words)
