"""Enqueues jobs: splits payloads into script calls, chooses partitions, and returns receipts."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from transit_redis.client import requests
from transit_redis.client.client import Client
from transit_redis.client.clock import monotonic
from transit_redis.client.handshake import Resized
from transit_redis.client.operations import Operation
from transit_redis.client.request_ids import Identity, new_identity
from transit_redis.client.requests import Mutation, Request
from transit_redis.core import flow_control, ids, job_records
from transit_redis.core.errors import NotFound, TransitError, Unavailable, Uncertain
from transit_redis.core.flow_control import CONTROL_PARTITION
from transit_redis.core.ids import Location
from transit_redis.core.values import codec
from transit_redis.store import batches
from transit_redis.store.jobs import by_name_order, idempotency, pins
from transit_redis.store.jobs.coalesced_enqueue import PLAIN_SCRIPT, CoalescedEnqueue
from transit_redis.store.jobs.pins import Pin
from transit_redis.store.jobs.receipts import Receipt, read_receipt

# Frozen requests hold this name. "Ruled" means with flow control.
_FLOW_CONTROL_SCRIPT = "enqueue_ruled"
SCRIPTS = (PLAIN_SCRIPT, _FLOW_CONTROL_SCRIPT)

# A request is stamped with what the client knows of the realm, which must be this recent.
_FRESH_SECONDS = 1.0
# Takes the place of the holder of pins in `after`: see lua/workflows/result_requests.lua.
_UNPINNED = "?"
_MOST_UNPINNED = 100


class EnqueueSpec(NamedTuple):
    """The task, queue and options that all the jobs of one enqueue share."""

    task: str
    queue: str
    header: bytes
    idempotency_key: str | None = None
    has_rules: bool = False
    """Whether the jobs have flow control or dependencies. A payload then starts with its keys."""
    is_controlled: bool = False
    """Whether the jobs must go to `CONTROL_PARTITION`."""
    after: Sequence[ids.EntryId] = ()
    allows_failed: bool = False
    has_failure_handler: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.has_rules or self.has_failure_handler) and self.idempotency_key is None


def _required_partition(client: Client, spec: EnqueueSpec, key_name: str) -> int | None:
    """Returns the partition that the jobs must go to, or None if any will do."""
    if spec.is_controlled:
        return CONTROL_PARTITION
    if key_name:
        return idempotency.home(client, key_name)
    return spec.after[0].location.partition % client.known_partitions if spec.after else None


def _parts(
    client: Client,
    spec: EnqueueSpec,
    payloads: Sequence[bytes],
    identify: Callable[[], Identity],
    aliases: Sequence[str] = (),
) -> Operation[list[Mutation]]:
    in_order = client.known_partitions > 1 and (
        yield from by_name_order.matters(client, spec.header)
    )
    key_name = fingerprint = ""
    if spec.idempotency_key is not None:
        key_name = batches.key_name(spec.task, spec.idempotency_key)
        calls = list(map(job_records.without_keys, payloads)) if spec.has_rules else payloads
        fingerprint = codec.fingerprint("", calls)
    script, length, after = PLAIN_SCRIPT, batches.ITEMS_PER_CALL, ""
    if spec.has_rules or aliases or spec.has_failure_handler:
        script = _FLOW_CONTROL_SCRIPT
        length = batches.controlled_jobs_per_call(len(spec.after))
        after = flow_control.write_after(enumerate(spec.after)) if spec.after else ""
    home = _required_partition(client, spec, key_name)
    parts: list[Mutation] = []
    for first, chunk in batches.chunks(payloads, length):
        partition = requests.next_partition(client) if home is None else home
        location = Location(CONTROL_PARTITION if in_order else partition, spec.queue)
        args = {
            "header": spec.header,
            # The first line names the holder of this call's pins.
            "after": after and f"{secrets.token_hex(12)}\n{after}",
            "aliases": "\n".join([*aliases[first : first + len(chunk)], ""]),
            "key": key_name and f"{key_name} {first}",
            "fingerprint": fingerprint,
        }
        parts.append(Mutation(identify(), script, location, args, chunk))
        parts[-1].may_move = home is None and client.known_partitions > 1
    return parts


def _pins(spec: EnqueueSpec, parts: list[Mutation]) -> list[Pin]:
    holders = [part.args["after"].partition("\n")[0] for part in parts] if spec.after else []
    return [Pin(job, holder, spec.allows_failed) for holder in holders for job in spec.after]


def _send_pinned(
    client: Client, spec: EnqueueSpec, parts: list[Mutation]
) -> Operation[tuple[list[Mutation], list[Any]]]:
    """Pins the dependencies, and sends the calls. The script that admits jobs unpins them."""
    wanted, forgotten = _pins(spec, parts), None
    try:
        yield from pins.add(client, wanted)
    except Uncertain as error:
        raise Unavailable(f"{error} Nothing was enqueued.") from None
    except NotFound as error:
        if spec.idempotency_key is None:
            raise
        # A repeat still returns the first jobs. The mark has the script refuse any new job.
        forgotten = error
        for part in parts:
            part.args = {**part.args, "after": part.args["after"].replace("\n", "!\n", 1)}
    try:
        return (yield from idempotency.send(client, parts))
    except TransitError as error:
        if not isinstance(error, Uncertain | Unavailable):
            yield from pins.remove(client, wanted)
        if forgotten and isinstance(error, NotFound):
            raise forgotten from None
        raise


def _send(
    client: Client, spec: EnqueueSpec, parts: list[Mutation]
) -> Operation[tuple[list[Mutation], list[Any]]]:
    if spec.after and _needs_pins(spec, parts):
        return _send_pinned(client, spec, parts)
    if spec.after:
        after = _UNPINNED + "\n" + parts[0].args["after"].partition("\n")[2]
        parts[0].args = {**parts[0].args, "after": after}
    return idempotency.send(client, parts)


def _needs_pins(spec: EnqueueSpec, parts: list[Mutation]) -> bool:
    """Returns False if one script call can find the dependencies, and register with them at once.

    A job with a derived id may still be in an outbox, where only pinning looks for it.
    """
    return (
        spec.idempotency_key is not None
        or sum(len(part.rest) for part in parts) > 1
        or len(spec.after) > _MOST_UNPINNED
        or any(
            location != parts[0].location or ids.is_derived_id(local)
            for local, location in spec.after
        )
    )


def enqueue(
    client: Client, spec: EnqueueSpec, payloads: Sequence[bytes], aliases: Sequence[str] = ()
) -> Operation[list[Receipt]]:
    """Enqueues a job for each payload, and returns a receipt for each script call."""
    if len(payloads) == 1 and spec.is_plain and not aliases:
        return [(yield CoalescedEnqueue(client, spec.queue, spec.header, payloads[0]))]
    while True:
        if not client.known_partitions:
            yield from client.partitions()
        parts = yield from _parts(client, spec, payloads, client.senders.take, aliases)
        senders = client.senders
        try:
            parts, replies = yield from _send(client, spec, parts)
        except Resized:
            if any(part.may_have_run for part in parts):
                raise
        else:
            receipts = list(map(read_receipt, parts, replies))
            for part, receipt in zip(parts, receipts, strict=True):
                senders.give_back(part.identity)
                if receipt.watermark:
                    client.seen[receipt.location.partition] = receipt.watermark
            return receipts


def prepare(client: Client, spec: EnqueueSpec, payload: bytes) -> Operation[Request[Any]]:
    """Returns a frozen request that enqueues one job when it is submitted."""
    yield from client.partitions()
    parts = yield from _parts(client, spec, [payload], new_identity)
    with suppress(Unavailable, Uncertain):
        yield from pins.add(client, _pins(spec, parts), _FRESH_SECONDS)
    return (yield from freeze(client, parts))


def freeze(client: Client, parts: list[Mutation]) -> Operation[Request[Any]]:
    """Freezes script calls, after refreshing what the client knows of their partition."""
    partition = parts[0].location.partition
    opened = client.opened.get(partition)
    if opened is None or monotonic() - opened.at > _FRESH_SECONDS:
        # A request can be prepared during an outage, from what the client knew before.
        with suppress(Unavailable):
            yield from client.execute(partition, [], max_wait=_FRESH_SECONDS)
    return requests.freeze(client, parts)
