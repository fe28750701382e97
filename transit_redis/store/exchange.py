"""The exchange: one script call that renews, releases and settles leases, and then claims more.

`build` makes the call, `send` sends it, and `read` turns its reply into named fields. They are
apart because a runner notes the call's identity before sending, so that its supervisor can
`recall` the claim if the runner dies.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from transit_redis.client.client import Client
from transit_redis.client.commands import Plain
from transit_redis.client.operations import Operation
from transit_redis.client.request_ids import Identity
from transit_redis.client.requests import Mutation
from transit_redis.core import run_times, unreadable
from transit_redis.core.errors import Uncertain
from transit_redis.core.ids import Location
from transit_redis.core.job_records import STARTED, EntryState

T = TypeVar("T")

SCRIPT = "exchange"

MAX_BATCH = 500
DEFAULT_KEEP = -1
WITH_JOBS = "succeeded_with_jobs"
"""The verb for a successful attempt that enqueued child jobs."""

# How a lease update's reports are sent. An argument costs Redis more than its bytes do.
_NO_REPORTS, _EACH_REPORT, _JOINED_TIMINGS = range(3)
_TIMINGS = 8

# A corrupt task name must survive decoding, so that its job is parked like any unknown task's.
_KEEP_ANY_BYTES = "surrogateescape"

PARKED = "task:"
"""Starts the name of a wait list of entries whose task a worker lacked."""
SUSPECT = "suspect:"
"""Starts the name of a wait list of suspects, which must run alone."""
TOGETHER = "together:"
"""Goes before the name of a wait list of suspects that the caller will not run alone."""
OWNED = "\x1e"
"""Goes before the principal in the wait list of a process that was handed to one."""


class Disposition(NamedTuple):
    """What the holder of a lease wants done with a queue entry."""

    verb: str
    cause: str = ""
    number: int = 0
    """In milliseconds, the lease, the instant, the delay or the keep that the verb needs."""


HAND_BACK = Disposition("release_after", "unstarted")
INTERRUPTED = Disposition("release_after", "interrupted")
UNREADABLE = Disposition("release_after", unreadable.CAUSE)
YIELD = Disposition("release_after", "yielded")
CRASHED = Disposition("release_after", "crashed")
FORGET = Disposition("succeeded")
COMMIT = Disposition("commit")
LOG = Disposition("log")
"""Stores what attempts have logged. Any worker of the queue may, so it needs no lease token."""


class LeaseUpdate(NamedTuple):
    """One disposition for queue entries that share a lease token."""

    disposition: Disposition
    token: str
    ids: Sequence[bytes]
    reports: Sequence[bytes] = ()
    seconds: Sequence[float] = ()
    """How long each entry ran, for the metrics."""
    tasks: Sequence[str] = ()
    """Each entry's task, if the holder knows it, so that Redis need not look it up."""


def group_updates(
    parts: Iterable[tuple[Disposition, str, list[T]]],
) -> list[tuple[Disposition, str, list[T]]]:
    """Joins the parts that share a disposition and a lease token, so that each makes one update.

    Redis admits child jobs in the order of the updates. So parents are joined only if no other
    parent comes between them, which keeps the children of a key's jobs in order.
    """
    groups: dict[tuple[Disposition, str, int], list[T]] = {}
    last_parents, series = None, 0
    for disposition, token, members in parts:
        has_children = disposition.verb == WITH_JOBS
        if has_children and (disposition, token) != last_parents:
            last_parents, series = (disposition, token), series + 1
        groups.setdefault((disposition, token, series * has_children), []).extend(members)
    return [(disposition, token, members) for (disposition, token, _), members in groups.items()]


class Capacity(NamedTuple):
    """How much work one of a runner's lanes can take."""

    free: int
    """How many handler slots are free."""
    ahead: int = 0
    """How many more entries may be claimed ahead of a free handler slot."""
    budget: int = 0
    """The most microseconds of work that may be claimed ahead."""
    marks: bool = False
    """Whether `at_most_once` jobs may be claimed ahead too. See `starts.py`."""


class BatchTerms(NamedTuple):
    """What a claim must know of a batch handler: see `lua/lease/gathering.lua`."""

    size: int
    wait_millis: int
    retries: int

    def without_wait(self) -> "BatchTerms":
        """Returns the terms for a caller that would end before more jobs came."""
        return self._replace(wait_millis=0)


def known_task_line(
    task: str,
    lane: int,
    cost: int,
    slow: bool,
    once: bool,
    inputs: int = 1,
    batch: BatchTerms | None = None,
) -> str:
    """Returns one task's line of `ClaimRequest.known_tasks`."""
    line = f"\n{task}\t{lane} {cost} {slow:d} {once:d} {inputs}"
    return f"{line} {batch.size} {batch.wait_millis} {batch.retries}" if batch else line


def sources(lines: Iterable[str], *, ready_first: bool = False) -> list[str]:
    """Returns the indexes that a claim takes from, in order, including the wait lists `lines`.

    A process that was handed to a principal always goes back to its wait list. The caller
    alternates `ready_first`, so that such wait lists and the ready list do not starve each other.
    """
    others = [line for line in lines if line not in ("high", "low")]
    later = [line for line in others if ready_first and OWNED in line]
    return ["high", *(line for line in others if line not in later), "ready", *later, "low"]


class ClaimRequest(NamedTuple):
    """The parameters of a claim."""

    limit: int
    """The most entries to claim. With 0, the exchange claims nothing."""
    lanes: Sequence[Capacity]
    known_tasks: str
    sources: Sequence[str]
    lease_millis: int
    worker: str
    reap: int = MAX_BATCH
    """The most lapsed leases to end first."""


NOTHING = ClaimRequest(0, (), "", (), 0, "", 0)


class ClaimedBatch(NamedTuple):
    """Claimed queue entries that share a state, with the local id and record of each."""

    state: EntryState
    ids: list[bytes]
    records: list[bytes]


class NextDue(NamedTuple):
    """When a queue next has work."""

    wait: float | None
    """Seconds until something is claimable outside the wait lists, if anything will be."""
    lines: list[str]
    """The names of the wait lists that have entries to claim."""


class Reply(NamedTuple):
    """The result of an exchange."""

    refused: list[bytes]
    """The local ids of the entries whose lease updates were refused."""
    claimed_batches: list[ClaimedBatch]
    next_due: NextDue
    unmet_task: str | None
    """The task at which the claim stopped, because it is not one of the known tasks."""
    blocked: bool
    """Whether the claim stopped at an entry for which there was no capacity."""
    missing: int
    """How many ids in the queue's indexes had lost their records."""
    reasons: dict[bytes, str]
    """The reason for each commit that was refused, by local id."""
    key_batches: Sequence[list[bytes]] = ()
    """The local ids of the claimed jobs that must run one after another, for each key batch."""
    handler_call: Sequence[bytes] = ()
    """The local ids of the claimed jobs that go to one call of their batch handler."""
    unconfirmed: Uncertain | None = None
    """Set if the replicas did not confirm the claim. Its `at_most_once` jobs must not start."""
    is_denied: bool = False
    """Whether the caller may not serve the queue: see `denied`."""
    payloads: Mapping[bytes, bytes] = {}
    """The payloads that the claimed records lack, by local id. To join them would copy them."""


def build(
    client: Client,
    location: Location,
    updates: Iterable[LeaseUpdate],
    request: ClaimRequest = NOTHING,
    now: int | None = None,
    *,
    fetches: bool = True,
) -> Mutation:
    """Returns the script call, with a sender from the client's pool, which `send` gives back.

    If `fetches`, the reply may lack large payloads, so the call must be made by `send`.
    """
    rest: list[bytes] = []
    for (verb, cause, number), token, ids, reports, seconds, tasks in updates:
        head = f"{verb} {cause} {token} {number} {run_times.write(seconds, tasks)}"
        form = _EACH_REPORT if reports else _NO_REPORTS
        if len(reports) > 1 and verb == "succeeded" and set(map(len, reports)) == {_TIMINGS}:
            form, reports = _JOINED_TIMINGS, [b"".join(reports)]
        rest.append(f"{head} {len(ids)} {form}".encode())
        rest += ids
        rest += reports
    args: dict[str, Any] = {
        "limit": request.limit,
        "lanes": " ".join(
            f"{free} {ahead} {budget}{'+' * marks}" for free, ahead, budget, marks in request.lanes
        ),
        "catalog": request.known_tasks.encode(errors=_KEEP_ANY_BYTES),
        "sources": "\n".join(request.sources),
        "lease": request.lease_millis,
        "worker": request.worker,
        "reap": request.reap,
    }
    if now is not None:
        args["now"] = now
    if fetches:
        args["fetches"] = "1"
    return Mutation(client.senders.take(), SCRIPT, location, args, rest)


def read_next_due(reply: list[Any]) -> NextDue:
    wait, lines = reply
    return NextDue(
        None if wait < 0 else wait / 1000, [line.decode(errors=_KEEP_ANY_BYTES) for line in lines]
    )


_read_state = functools.lru_cache(maxsize=64)(EntryState.read)


def _read_claimed(reply: list[Any]) -> list[ClaimedBatch]:
    return [ClaimedBatch(_read_state(state), ids.split(), records) for state, ids, records in reply]


def read(reply: list[Any]) -> Reply:
    refused, claimed_batches, next_due, unmet_task, blocked, missing, key_batches, one_call = reply
    refusals = [entry.partition(b"=") for entry in refused.split()]
    return Reply(
        [local for local, _, _ in refusals],
        _read_claimed(claimed_batches),
        read_next_due(next_due),
        None if unmet_task is None else unmet_task.decode(errors=_KEEP_ANY_BYTES),
        bool(blocked),
        missing,
        {local: reason.decode() for local, _, reason in refusals if reason},
        [ids.split() for ids in key_batches],
        one_call.split(),
    )


def denied(mutation: Mutation) -> Reply:
    """Returns a reply that refuses every lease update, for a caller that is denied the queue."""
    refused: list[bytes] = []
    rest = iter(mutation.rest)
    for head in rest:
        count, form = map(int, head.split()[-2:])
        reports = {_NO_REPORTS: 0, _EACH_REPORT: count, _JOINED_TIMINGS: 1}[form]
        refused += list(itertools.islice(rest, count + reports))[:count]
    reasons = dict.fromkeys(refused, "denied")
    return Reply(refused, [], NextDue(None, []), None, False, 0, reasons, is_denied=True)


def _starts_at_most_once_job(reply: list[Any]) -> bool:
    return any(_read_state(batch[0]).once == STARTED for batch in reply[1])


def _fetch_payloads(
    client: Client, location: Location, ids: list[bytes]
) -> Operation[dict[bytes, bytes] | None]:
    """Returns the payloads that a claim left out, or None if any is gone.

    One may be gone because its job has been deleted since, or because of a failover. Only the
    script can tell, so the exchange is then repeated. Its reply has what is still held, whole.
    """
    fetch = Plain(b"HMGET", client.key("blobs", location), *ids)
    (fetched,) = yield from client.execute(location.partition, [fetch], unhurried=True)
    return None if None in fetched else dict(zip(ids, fetched, strict=True))


def send(client: Client, mutation: Mutation) -> Operation[Reply]:
    """Sends an exchange, and returns its reply.

    After `Unavailable`, the caller must send the same mutation again. A new one could not learn
    what the first had claimed.
    """
    partition, unconfirmed = mutation.location.partition, None
    mutation.confirms, mutation.insists = _starts_at_most_once_job, False
    while True:
        try:
            (reply,) = yield from client.execute(partition, [mutation], unhurried=True)
        except Uncertain as error:
            mutation.confirms, unconfirmed = None, error
            (reply,) = yield from client.execute(partition, [mutation], unhurried=True)
        left_out = [local for batch in reply[1] if len(batch) > 3 for local in batch.pop()]
        payloads = (
            (yield from _fetch_payloads(client, mutation.location, left_out)) if left_out else {}
        )
        if payloads is not None:
            break
    client.senders.give_back(mutation.identity)
    if unconfirmed or payloads:
        return read(reply)._replace(unconfirmed=unconfirmed, payloads=payloads)
    return read(reply)


def recall(
    client: Client, location: Location, claimant: Identity
) -> Operation[list[ClaimedBatch] | None]:
    """Returns what another caller's exchange claimed and still holds, or None if it never ran."""
    args = {"claimant": claimant.sender, "number": claimant.sequence}
    reply = yield from client.call("recover_claim", location, args)
    return None if reply is None else _read_claimed(reply)
