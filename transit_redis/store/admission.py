"""Enqueue: payloads become the parts of a request, and their replies become receipts."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from transit_redis.core import codec, ids
from transit_redis.core.errors import Unavailable
from transit_redis.core.ids import Location
from transit_redis.store import keys, requests
from transit_redis.store.client import Client
from transit_redis.store.flow import Flow
from transit_redis.store.opening import Resized
from transit_redis.store.requests import Mutation, Request
from transit_redis.store.senders import Identity, new_identity

_JOBS_PER_CALL = 1000
_BYTES_PER_CALL = 1024 * 1024
# A request is stamped with what the client knows of the realm, which must be this recent.
_FRESH_SECONDS = 1.0


class Kind(NamedTuple):
    """What the jobs of one call share."""

    task: str
    queue: str
    header: bytes
    idempotency_key: str | None = None


class Receipt(NamedTuple):
    """Proof that jobs were admitted, and when in the partition's history."""

    identity: str
    moment: str
    """The epoch and the number of the admission."""
    location: Location
    size: int

    def job_ids(self) -> list[str]:
        suffix = str(ids.PactId("", self.location))
        return [ids.local_id(self.identity, index) + suffix for index in range(self.size)]


def read_receipt(part: Mutation, reply: bytes) -> Receipt:
    identity, _, moment = reply.decode().partition(" ")
    return Receipt(identity, moment, part.location, len(part.rest))


def _chunks(payloads: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    start = size = 0
    for end, payload in enumerate(payloads, 1):
        size += len(payload)
        if end - start == _JOBS_PER_CALL or size >= _BYTES_PER_CALL or end == len(payloads):
            yield payloads[start:end]
            start, size = end, 0


def guarded_chunks(
    payloads: Sequence[bytes], scope: str, key: str | None, label: str
) -> Iterator[tuple[Sequence[bytes], dict[str, str]]]:
    """Each call's payloads, with the arguments for an idempotency key that holds within `scope`."""
    guard = fingerprint = ""
    if key is not None:
        scoped = f"{scope}\t{key}".encode(errors="surrogatepass")
        guard = hashlib.blake2b(scoped, digest_size=16).hexdigest()
        fingerprint = codec.fingerprint(label, payloads)
    for number, chunk in enumerate(_chunks(payloads)):
        yield chunk, {"key": guard and f"key:{guard}:{number}", "fingerprint": fingerprint}


def _parts(
    client: Client, kind: Kind, payloads: Sequence[bytes], identify: Callable[[], Identity]
) -> list[Mutation]:
    parts: list[Mutation] = []
    for chunk, args in guarded_chunks(payloads, kind.task, kind.idempotency_key, kind.queue):
        guard = args["key"].rpartition(":")[0]
        partition = (
            keys.partition_for(guard, client.known_partitions)
            if guard
            else requests.next_partition(client)
        )
        location = Location(partition, kind.queue)
        parts.append(
            Mutation(identify(), "enqueue", location, {"header": kind.header, **args}, chunk)
        )
        parts[-1].may_move = not guard and client.known_partitions > 1
    return parts


def enqueue(client: Client, kind: Kind, payloads: Sequence[bytes]) -> Flow[list[Receipt]]:
    while True:
        if not client.known_partitions:
            yield from client.partitions()
        parts = _parts(client, kind, payloads, client.senders.take)
        try:
            replies = yield from requests.send_new(client, parts)
        except Resized:
            if any(part.may_have_run for part in parts):
                raise
        else:
            receipts = list(map(read_receipt, parts, replies))
            for receipt in receipts:
                client.seen[receipt.location.partition] = receipt.moment
            return receipts


def prepare(client: Client, kind: Kind, payload: bytes) -> Flow[Request[Any]]:
    yield from client.partitions()
    parts = _parts(client, kind, [payload], new_identity)
    return (yield from freeze(client, parts))


def freeze(client: Client, parts: list[Mutation]) -> Flow[Request[Any]]:
    partition = parts[0].location.partition
    opened = client.opened.get(partition)
    if opened is None or time.monotonic() - opened.at > _FRESH_SECONDS:
        # A request can be prepared during an outage, from what is known.
        with suppress(Unavailable):
            yield from client.execute(partition, [], patience=_FRESH_SECONDS)
    return requests.freeze(client, parts)
