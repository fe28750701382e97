"""Reading, awaiting, cancelling and retrying one job."""

import time
from typing import Any, NamedTuple

from transit_redis.core.errors import HistoryLost, NotFound, TransitError
from transit_redis.core.ids import PactId
from transit_redis.core.records import Header, Pact, read_history
from transit_redis.store import requests
from transit_redis.store.admission import Receipt
from transit_redis.store.client import Client
from transit_redis.store.flow import Flow, Wait
from transit_redis.store.requests import Mutation

_POLL_SECONDS = 2.0
_LEAST_PATIENCE = 1.0


class Stored(NamedTuple):
    header: Header
    admitted_at: int
    pact: Pact
    history: list[Pact]
    now: int


def survived(receipt: Receipt, epoch: bytes, past_epochs: bytes) -> bool:
    """Whether the partition's history still includes the admission that the receipt is for."""
    marks = dict(entry.split(":") for entry in past_epochs.decode().split())
    return receipt.epoch == epoch.decode() or receipt.admission <= int(marks.get(receipt.epoch, -1))


def _absence(job: PactId, receipt: Receipt | None, reply: list[Any]) -> TransitError:
    _, epoch, past_epochs, damaged = reply
    if receipt and (damaged or not survived(receipt, epoch, past_epochs)):
        return _lost(job)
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
    args = {"id": job.local, "detail": int(detail), "watcher": watcher}
    reply = yield from client.call("inspect", job.location, args, patience=patience)
    if len(reply) == 4:
        raise _absence(job, receipt, reply)
    now, _, _, damaged, (record, state, history) = reply
    if damaged:
        raise _lost(job)
    header, admitted_at, _ = record.split(b"\n")
    return Stored(
        _read_header(header), int(admitted_at), Pact.read(state), list(read_history(history)), now
    )


def _read_header(text: bytes) -> Header:
    """A job that failed because its header is damaged must still be able to say so."""
    try:
        return Header.read(text)
    except (ValueError, TypeError):
        return Header(text.partition(b"\t")[0].decode(errors="replace"), 0, "", "", {})


def outcome(
    client: Client, job: PactId, receipt: Receipt | None, timeout: float | None
) -> Flow[Stored]:
    """Waits until the job is settled or the time is up, and returns it as it is then."""
    deadline = float("inf") if timeout is None else time.monotonic() + timeout

    def look(watcher: str) -> Flow[Stored]:
        left = max(deadline - time.monotonic(), _LEAST_PATIENCE)
        patience = min(left, client.settings.deadline)
        return inspect(client, job, receipt, detail=True, watcher=watcher, patience=patience)

    stored = yield from look("")
    while stored.pact.kind != "settled" and time.monotonic() < deadline:
        listener = client.listener
        with listener.expect(job.location.partition, job.local) as signal:
            stored = yield from look(listener.name)
            if stored.pact.kind != "settled":
                yield Wait(signal, max(0, min(deadline - time.monotonic(), _POLL_SECONDS)))
                if signal.done() or time.monotonic() >= deadline:
                    stored = yield from look("")
    return stored


def act(client: Client, script: str, job: PactId, receipt: Receipt | None) -> Flow[str]:
    """Runs `cancel` or `retry`, and returns its word for what it found."""
    yield from client.locate(job.location)
    part = Mutation(client.senders.take(), script, job.location, {"id": job.local})
    (reply,) = yield from requests.send_new(client, [part])
    if reply == b"missing":
        yield from inspect(client, job, receipt)  # Raises, and says whether it was lost.
    return str(reply.decode())
