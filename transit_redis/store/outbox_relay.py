"""The outbox relay, which fires a partition's timers and stored schedules, and delivers its outbox.

An output waits in the outbox of the partition that made it, in a channel that keeps its order. Any
number of relays may run at once, because a destination drops an output that it has had already.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile
from typing import Any, NamedTuple

from transit_redis.client import wake_lists
from transit_redis.client.client import Client
from transit_redis.client.clock import monotonic
from transit_redis.client.commands import Call, always
from transit_redis.client.handshake import Resized
from transit_redis.client.operations import Operation
from transit_redis.core.errors import Denied, Incompatible, TransitError, Unavailable, Uncertain
from transit_redis.core.ids import Location
from transit_redis.core.process_records import NumberedOutput
from transit_redis.core.units import to_datetime
from transit_redis.core.wording import count, utc
from transit_redis.store import script_calls

# A channel that met a full mailbox or a failure is tried again after this long.
_HOLD_MILLIS = 500
# A large output that was refused waits this many times as long as the try took, up to a limit, so
# that trying again and again does not fill a slow link.
_LARGE_HOLD_FACTOR = 10
_LONGEST_HOLD_MILLIS = 60_000
_DELIVERY_TIMEOUT = 1.0
_SCHEDULES = Location(0, "")
"""Stands for the stored schedules, among the queues whose timers are due."""

log = logging.getLogger("transit")


@dataclass
class Round:
    """What a relay has done and met in one partition's outbox."""

    progressed: bool = False
    """Whether any timer was fired or any output delivered."""
    has_held_back: bool = False
    """Whether any output has to be tried again, because of a full mailbox or a failure."""
    wait: float | None = None
    """Seconds until more is due, if anything is waiting."""
    large: set[bytes] = field(default_factory=set)
    """The channels that were left for `deliver_channel`, because their next output is large."""
    failures: dict[Location, TransitError] = field(default_factory=dict)
    """Why some queues did not take their outputs, or fire their timers."""

    def is_unreachable(self, partition: int) -> bool:
        return any(
            location.partition == partition and isinstance(error, Unavailable | Uncertain)
            for location, error in self.failures.items()
        )

    def note_failure(self, location: Location, error: TransitError) -> None:
        """Records a failure that holds up only one queue or partition, and raises any other."""
        if isinstance(error, Denied | Incompatible | Resized):
            raise error
        self.failures[location] = error


class _Confirmation(NamedTuple):
    """Tells the outbox how far a channel has been delivered."""

    channel: bytes
    last_number: bytes
    """The sequence number of the last output that was delivered, or nothing if none was."""
    hold_millis: int
    """How long the rest of the channel is to wait."""


class _Poll(NamedTuple):
    wait: float | None
    queues_with_due_timers: list[str]
    channels: dict[bytes, list[NumberedOutput]]
    """The oldest outputs of each channel that was taken."""
    bodies: dict[bytes, bytes]
    """The bodies that those outputs give by their digests."""
    has_due_schedules: bool


def _poll_outbox(
    client: Client, partition: int, take: bytes, confirmations: Sequence[_Confirmation]
) -> Operation[_Poll]:
    """Confirms deliveries, and takes the channel that `take` names, or `due` or `all` of them."""

    def has_outputs(reply: list[Any]) -> bool:
        return bool(reply[2])

    rest: list[Any] = [each for confirmation in confirmations for each in confirmation]
    call = Call("poll_outbox", Location(partition, ""), {"take": take}, rest, has_outputs)
    ((wait, queues, channels, bodies, has_due_schedules),) = yield from client.execute(
        partition, [call]
    )
    return _Poll(
        None if wait < 0 else wait / 1000,
        [queue.decode() for queue in queues],
        {name: list(map(NumberedOutput.read, outputs)) for name, *outputs in channels},
        dict(script_calls.pairs(bodies)),
        bool(has_due_schedules),
    )


def _deliver(
    client: Client,
    origin: int,
    location: Location,
    outputs: list[NumberedOutput],
    bodies: Mapping[bytes, bytes],
) -> Operation[list[NumberedOutput]]:
    """Delivers outputs to one queue. Returns those that need not wait."""
    delivered: list[NumberedOutput] = []
    while outputs:
        digests = bodies.keys() & {output.digest for output in outputs}
        rest = [each for digest in digests for each in (digest, bodies[digest])]
        rest += [output.text for output in outputs]
        call = Call("deliver", location, {"origin": origin, "bodies": len(digests)}, rest, always)
        (done,) = yield from client.execute(location.partition, [call], max_wait=_DELIVERY_TIMEOUT)
        delivered += compress(outputs, done)
        # The script may have had no time for the last outputs. They must not pass one that waits.
        outputs = outputs[len(done) :] if all(done) else []
    return delivered


def _deliver_all(
    client: Client, origin: int, poll: _Poll, result: Round
) -> Operation[list[_Confirmation]]:
    """Delivers the outputs of a poll, and returns how far each channel got."""
    by_queue: dict[Location, list[NumberedOutput]] = {}
    for outputs in poll.channels.values():
        for output in outputs:
            by_queue.setdefault(output.location, []).append(output)
    partitions = yield from client.partitions()
    delivered: set[bytes] = set()
    for address, outputs in by_queue.items():
        # A pid from a realm with more partitions has no home here. Any partition will refuse it.
        location = address._replace(partition=address.partition % partitions)
        if location not in result.failures and not result.is_unreachable(location.partition):
            try:
                done = yield from _deliver(client, origin, location, outputs, poll.bodies)
                delivered.update(output.number for output in done)
            except TransitError as error:
                result.note_failure(location, error)
    result.progressed |= bool(delivered)
    confirmations = []
    for channel, outputs in poll.channels.items():
        numbers = list(takewhile(delivered.__contains__, (output.number for output in outputs)))
        hold_millis = _HOLD_MILLIS if len(numbers) < len(outputs) else 0
        result.has_held_back |= bool(hold_millis)
        if outputs:
            confirmations.append(_Confirmation(channel, b"".join(numbers[-1:]), hold_millis))
        else:
            result.large.add(channel)
    return confirmations


def _fire(client: Client, location: Location) -> Operation[None]:
    if location is not _SCHEDULES:
        yield from client.call("fire_timers", location, {})
        return
    from transit_redis.store import stored_schedules  # Most programs never need a cron parser.

    skipped = yield from stored_schedules.fire_some(client)
    if skipped:
        log.warning(
            "Skipped %s, because the previous job has not finished: %s.",
            count(len(skipped), "scheduled job"),
            ", ".join(f"{name!r} for {utc(to_datetime(tick))}" for name, tick in skipped[:3]),
        )


def make_round(client: Client, partition: int, *, everything: bool = False) -> Operation[Round]:
    """Delivers outputs and fires timers until nothing is due, but for large outputs.

    With `everything`, it also delivers those, and first tries the channels that are held back or
    that another relay has taken.
    """
    result, confirmations = Round(), list[_Confirmation]()
    hold_ends_at = monotonic() + _HOLD_MILLIS / 1000
    take = b"all" if everything else b"due"
    while True:
        poll = yield from _poll_outbox(client, partition, take, confirmations)
        due = {Location(partition, queue) for queue in poll.queues_with_due_timers}
        if poll.has_due_schedules:
            due.add(_SCHEDULES)
        if not (poll.channels or due - result.failures.keys() or (poll.wait == 0 and not due)):
            result.wait = _HOLD_MILLIS / 1000 if due else poll.wait
            return result
        # Outputs go first, since one of them may cancel a timer that is due.
        confirmations = yield from _deliver_all(client, partition, poll, result)
        while everything and result.large:
            yield from deliver_channel(client, partition, result.large.pop(), result)
        for location in sorted(due - result.failures.keys()):
            try:
                yield from _fire(client, location)
                result.progressed = True
            except TransitError as error:
                result.note_failure(location, error)
        take = b"due"
        # A busy outbox always has more that is due, and the caller must not wait for it to empty.
        if not everything and (result.large or (result.failures and monotonic() > hold_ends_at)):
            yield from _poll_outbox(client, partition, b"", confirmations)
            result.wait = 0
            return result


def deliver_channel(
    client: Client, origin: int, channel: bytes, result: Round | None = None
) -> Operation[Round]:
    """Delivers a channel's next outputs, however large the first is.

    The rest of the channel is left to a round, so that a channel which never empties holds up no
    other large output.
    """
    result, started_at = result or Round(), monotonic()
    poll = yield from _poll_outbox(client, origin, channel, [])
    for confirmation in (yield from _deliver_all(client, origin, poll, result)):
        hold_millis = confirmation.hold_millis
        if not confirmation.last_number:
            hold_millis += int((monotonic() - started_at) * 1000 * _LARGE_HOLD_FACTOR)
        held = confirmation._replace(hold_millis=min(hold_millis, _LONGEST_HOLD_MILLIS))
        yield from _poll_outbox(client, origin, b"", [held])
    return result


def await_outbox(client: Client, partition: int, seconds: float) -> Operation[None]:
    """Blocks until a script wakes the partition's relay, or for `seconds` at most."""
    # "errand" is the stored name of the relay's wake-up list.
    lists = [client.key("errand", Location(partition, ""))]
    yield from wake_lists.take(client, partition, lists, seconds)
