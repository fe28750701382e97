"""Reads the entries of mailbox streams, and has Redis admit them in order."""

import functools
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from transit_redis.api.processes import lookup
from transit_redis.api.processes.addressing import address
from transit_redis.api.runtime import Runtime
from transit_redis.client import requests
from transit_redis.client.client import Client
from transit_redis.client.operations import InThread, Operation
from transit_redis.core import job_records, options, process_records
from transit_redis.core.errors import (
    Conflict,
    Full,
    HistoryLost,
    Invalid,
    NotFound,
    NotGranted,
    Retired,
    TransitError,
    Unavailable,
)
from transit_redis.core.ids import EntryId
from transit_redis.execution.mailbox_streams import entries
from transit_redis.execution.mailbox_streams.entries import Item, KeyedJob, Message, Parser
from transit_redis.store import batches, mailbox_streams, outbox_relay
from transit_redis.store.jobs import enqueueing
from transit_redis.store.mailbox_streams import Entry, Group
from transit_redis.store.processes import messages

log = logging.getLogger("transit")

# Redis cannot say how large entries are without sending them. So a page starts small, and grows
# while its entries turn out to be small.
_FIRST_PAGE, _LARGEST_PAGE, _GROWTH = 16, 4000, 4
_BYTES_PER_PAGE = 4 * 1024 * 1024
# How much of a script call's work each kind of entry is, where a plain job is 1.
_WORK_PER_CALL, _WORK_OF_A_GROUP, _WORK_WITH_RULES, _WORK_OF_AN_OUTPUT = 1010, 10, 4, 10
_REFUSALS = (Conflict, HistoryLost, Invalid, NotFound, NotGranted, Retired)
"""The errors that concern one entry, and would come again however often it was tried."""


class _KeyedMessage(NamedTuple):
    """A message with options, which only an ordinary send can apply."""

    entry: Entry
    envelope: messages.Envelope
    body: bytes


class Reader:
    """Admits the entries of the streams of some queues, one page at a time."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._page_sizes: dict[str, int] = {}
        self._thread = ThreadPoolExecutor(1, "transit-mailboxes")

    def is_behind(self, queue: str) -> bool:
        """Whether a stream's last page was full, so that it probably has more entries."""
        return queue in self._page_sizes

    def admit_page(self, client: Client, queue: str) -> Operation[bool]:
        """Admits a stream's oldest entries. Returns whether it had any.

        Any number of readers may do this at once, and may die at any point. It raises `Full` if an
        entry has to wait for room.
        """
        count = self._page_sizes.pop(queue, _FIRST_PAGE)
        page = yield from mailbox_streams.read(client, queue, count)
        if not page:
            return False
        # A new parser for each page sees the tasks that the app has by now.
        items = yield InThread(
            functools.partial(Parser(self._runtime, queue).parse, page), self._thread
        )
        if len(page) == count:
            size = sum(
                sum(map(len, each.bodies))
                if isinstance(each, Group)
                else sum(map(len, each.entry[1]))
                for each in items
            )
            fitting = _BYTES_PER_PAGE * count // max(size, 1)
            self._page_sizes[queue] = max(min(count * _GROWTH, _LARGEST_PAGE, fitting), 1)
        yield from self._admit(client, queue, (yield from self._addressed(client, queue, items)))
        return True

    def _addressed(
        self, client: Client, queue: str, items: list[Item]
    ) -> Operation[Sequence[Group | KeyedJob | _KeyedMessage]]:
        """Finds the process of each message, and checks the message against the process's class."""
        found: dict[str, tuple[str, str] | TransitError] = {}
        for name in {each.process for each in items if isinstance(each, Message)}:
            try:
                found[name] = yield from lookup.pid_and_class(client, name)
            except _REFUSALS as error:
                found[name] = error

        def encode_all() -> list[Group | KeyedJob | _KeyedMessage]:
            return [
                self._encoded(each, queue, found[each.process])
                if isinstance(each, Message)
                else each
                for each in items
            ]

        result: list[Group | KeyedJob | _KeyedMessage] = (
            (yield InThread(encode_all, self._thread)) if found else encode_all()
        )
        return result

    def _encoded(
        self, message: Message, queue: str, process: tuple[str, str] | TransitError
    ) -> Group | _KeyedMessage:
        try:
            if isinstance(process, TransitError):
                raise process
            pid, kind = EntryId.parse(process[0]), process[1]
            if not kind:
                raise Retired(f"Process {pid} has retired.")
            if pid.location.queue != queue:
                raise Invalid(
                    f"The process {message.process!r} is not of the queue {queue!r}. Use the "
                    "mailbox stream of its own queue."
                )
            method = address(self._runtime, kind, message.method)
            body = method.signature.encode(message.args, message.kwargs)
            chosen = options.check(message.options)
        except Exception as error:  # Validators can raise anything.
            return entries.malformed(message.entry, error)
        head, entry_id = (
            process_records.message_head(method.method, method.revision),
            message.entry[0],
        )
        if not chosen:
            return Group(
                "message", process[0].encode(), kind.encode(), [entry_id], [head.encode() + body]
            )
        key = chosen.get("idempotency_key") or entries.scoped_key(queue, f"\n{entry_id!r}")
        start = chosen.get("start") or ""
        envelope = messages.Envelope(pid, kind, method.method, head, "", start, key, False)
        return _KeyedMessage(message.entry, envelope, body)

    def _admit(
        self, client: Client, queue: str, items: Sequence[Group | KeyedJob | _KeyedMessage]
    ) -> Operation[None]:
        """Admits the items in order, and stops if another reader has come first."""
        call = _ScriptCall(queue)
        for item in items:
            if not isinstance(item, Group):
                if call.groups and not (yield from call.send(client)):
                    return
                try:
                    yield from _send_keyed(client, item)
                except _REFUSALS as error:
                    item = entries.malformed(item.entry, error)
                else:
                    call.cover(item.entry[0], item.entry[0])
                    continue
            for part, work in _parts(item, queue):
                if call.is_too_full_for(work) and not (yield from call.send(client)):
                    return
                call.add(part, work)
        if call.first:
            yield from call.send(client)


def _deliver_earlier(client: Client, channel: str) -> Operation[None]:
    """Empties a channel of the outbox, or raises the reason why it cannot be emptied yet."""
    while True:
        done = yield from outbox_relay.deliver_channel(
            client, mailbox_streams.PARTITION, channel.encode()
        )
        for error in done.failures.values():
            raise Unavailable(f"Earlier entries have yet to be delivered. {error}") from error
        if done.has_held_back:
            text = f"The mailbox of process {channel} is full."
            raise Full(text, reason="mailbox", pid=channel)
        if not done.progressed:
            return


def _send_keyed(client: Client, item: KeyedJob | _KeyedMessage) -> Operation[Any]:
    """Admits an entry by an ordinary request. Its idempotency key makes a repeat harmless."""
    # Earlier entries may still be on their way to the same queue or process.
    channel = (
        f".{mailbox_streams.PARTITION}.{item.spec.queue}"
        if isinstance(item, KeyedJob)
        else str(item.envelope.pid)
    )
    yield from _deliver_earlier(client, channel)
    if isinstance(item, KeyedJob):
        return (
            yield from enqueueing.enqueue(
                client, item.spec, [item.payload], [item.entry[0].decode()]
            )
        )
    return (
        yield from requests.send_new(
            client, messages.parts(item.envelope, [item.body], client.senders.take)
        )
    )


def _parts(group: Group, queue: str) -> Iterator[tuple[Group, int]]:
    """Cuts a group into parts that each fit in a script call, and yields each with its work."""
    work = _WORK_OF_AN_OUTPUT
    if (
        group.kind == "job"
        and group.destination == f".{mailbox_streams.PARTITION}.{queue}".encode()
    ):
        work = _WORK_WITH_RULES if job_records.has_rules(group.head) else 1
    for first, bodies in batches.chunks(group.bodies, (_WORK_PER_CALL - _WORK_OF_A_GROUP) // work):
        part = group._replace(ids=group.ids[first : first + len(bodies)], bodies=list(bodies))
        by_size = sum(map(len, bodies)) * _WORK_PER_CALL // batches.BYTES_PER_CALL
        yield part, _WORK_OF_A_GROUP + max(work * len(bodies), by_size)


class _ScriptCall:
    """The entries that the next script call is to admit and remove."""

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._empty()

    def _empty(self) -> None:
        self.groups: list[Group] = []
        self.first = self._last = b""
        self._work = 0

    def cover(self, first: bytes, last: bytes) -> None:
        self.first, self._last = self.first or first, last

    def add(self, group: Group, work: int) -> None:
        self.groups.append(group)
        self.cover(group.ids[0], group.ids[-1])
        self._work += work

    def is_too_full_for(self, work: int) -> bool:
        return bool(self.groups) and self._work + work > _WORK_PER_CALL

    def send(self, client: Client) -> Operation[bool]:
        groups, first, last = self.groups, self.first, self._last
        self._empty()
        is_admitted = yield from mailbox_streams.admit(client, self._queue, first, last, groups)
        for group in groups if is_admitted else ():
            if group.kind == "malformed":
                failure = job_records.read_failure(job_records.EntryState(report=group.destination))
                log.error("In the queue %r: %s", self._queue, failure and failure.message)
        return is_admitted
