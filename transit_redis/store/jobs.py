"""Reading, awaiting, cancelling and retrying one job."""

from typing import Any, NamedTuple

from transit_redis.core.errors import HistoryLost, NotFound
from transit_redis.core.ids import PactId
from transit_redis.core.records import Header, Pact, read_history, resolve
from transit_redis.store import requests, waiting
from transit_redis.store.admission import Receipt
from transit_redis.store.client import Client
from transit_redis.store.flow import Flow
from transit_redis.store.requests import Mutation


class Stored(NamedTuple):
    header: Header
    admitted_at: int
    pact: Pact
    history: list[Pact]
    now: int


def _forgotten(job: PactId, receipt: Receipt | None) -> NotFound:
    cause = "its keep has passed" if receipt else "it was forgotten after its keep, or never stored"
    return NotFound(f"There is no job {job}: {cause}. Raise keep to read finished jobs for longer.")


def _lost(job: PactId) -> HistoryLost:
    return HistoryLost(
        f"Job {job} was admitted, but Redis has since lost data by a flush, an eviction or a "
        "rollback. Enqueue it again if it is safe to repeat."
    )


def inspect(
    client: Client,
    job: PactId,
    receipt: Receipt | None,
    *,
    detail: bool = False,
    watcher: str = "",
    patience: float | None = None,
) -> Flow[Stored]:
    yield from client.locate(job.location)
    since = receipt.moment if receipt else ""
    args = {"id": job.local, "detail": int(detail), "watcher": watcher, "since": since}
    now, is_lost, *found = yield from client.call(
        "inspect", job.location, args, patience=patience, confirms=_is_settled
    )
    if is_lost:
        raise _lost(job)
    if not found:
        raise _forgotten(job, receipt)
    header, admitted_at, state, history = found
    return Stored(
        _read_header(header), admitted_at, Pact.read(state), list(read_history(history)), now
    )


def _is_settled(reply: list[Any]) -> bool:
    return len(reply) > 2 and bool(reply[4].startswith(b"settled"))


def _read_header(text: bytes) -> Header:
    """A job that failed because its header is damaged must still be able to say so."""
    try:
        header = Header.read(text)
        for instant in (header.start, header.expires):
            resolve(instant, 0)
        return header
    except (ValueError, TypeError):
        return Header(text.partition(b"\t")[0].decode(errors="replace"), 0, "", "", {})


def outcome(
    client: Client, job: PactId, receipt: Receipt | None, timeout: float | None
) -> Flow[Stored]:
    """Waits until the job is settled or the time is up, and returns it as it is then."""

    def look(watcher: str, patience: float) -> Flow[tuple[bool, Stored]]:
        stored = yield from inspect(
            client, job, receipt, detail=True, watcher=watcher, patience=patience
        )
        return stored.pact.kind == "settled", stored

    return waiting.until(client, job.location.partition, job.local, look, timeout)


def act(client: Client, script: str, job: PactId, receipt: Receipt | None) -> Flow[str]:
    """Runs `cancel` or `retry`, and returns its word for what it found."""
    yield from client.locate(job.location)
    part = Mutation(client.senders.take(), script, job.location, {"id": job.local})
    (reply,) = yield from requests.send_new(client, [part])
    if reply == b"missing":
        yield from inspect(client, job, receipt)  # Raises, and says whether it was lost.
    return str(reply.decode())
