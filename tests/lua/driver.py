"""One queue, driven through the real scripts with a clock that the test sets."""

import copy
import itertools
from typing import NamedTuple

from transit_redis.api.app import runtime_of
from transit_redis.client import bundler, keys, scripts
from transit_redis.client.commands import Plain
from transit_redis.client.operations import run
from transit_redis.client.request_ids import Identity
from transit_redis.client.requests import Mutation
from transit_redis.core import job_records
from transit_redis.core.ids import Location, local_id
from transit_redis.core.job_records import EntryState
from transit_redis.store import exchange, queues, starts
from transit_redis.store.exchange import (
    NOTHING,
    Capacity,
    ClaimRequest,
    Disposition,
    LeaseUpdate,
)

START = 1_000_000
LEASE = 1000
HOUR = 3_600_000

HEARTBEAT = Disposition("heartbeat", "", LEASE)
RECLAIM = Disposition("reclaim", "", LEASE)
SUCCEED = Disposition("succeeded", "", exchange.DEFAULT_KEEP)
FAIL = Disposition("failed", "error")
RETRY_NOW = Disposition("release_after", "error")

_senders = itertools.count()
_READERS = {
    b"none": None,
    b"hash": ["HGETALL"],
    b"set": ["SMEMBERS"],
    b"list": ["LRANGE", 0, -1],
    b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
    b"stream": ["XRANGE", "-", "+"],
}


def knows(task="t", *, lane=1, cost=0, slow=False, once=False, batch=None):
    return exchange.known_task_line(task, lane, cost, slow, once, batch=batch)


def demand(
    limit=1, *, lanes=None, known_tasks=None, lines=(), lease=LEASE, reap=exchange.MAX_BATCH
):
    """By default: a free slot for each of `limit` jobs of the task "t"."""
    lanes = lanes or [Capacity(limit)]
    known_tasks = knows() if known_tasks is None else known_tasks
    return ClaimRequest(limit, lanes, known_tasks, exchange.sources(lines), lease, "host:1", reap)


def admitted(receipt, count=1):
    return [local_id(receipt.split()[0].decode(), index).encode() for index in range(count)]


def claimed(reply):
    return [local for holding in reply.claimed_batches for local in holding.ids]


def orders(disposition, reply):
    """The same disposition for everything that `reply` claimed."""
    return [
        LeaseUpdate(disposition, holding.state.token, holding.ids)
        for holding in reply.claimed_batches
    ]


class Stored(NamedTuple):
    """A queue's keys, all but the wake-up hint. Sorted sets are dicts of scores, in order.

    The jobs of a shared lease are in `states` and `leases`, as if each had a lease of its own.
    """

    pacts: dict
    states: dict
    blobs: dict
    history: dict
    counters: dict
    voided: dict
    ready: list
    delayed: dict
    leases: dict
    lines: dict
    recent: dict
    kept: dict
    failed: dict
    shared_leases: dict

    def pact(self, local):
        return EntryState.read(self.states.get(local, b""))

    def shared(self):
        """The ids of each shared lease, in the order of the leases' times of admission."""
        return [member.split(b"\n")[2].split() for member in self.shared_leases if member != b"#"]

    def with_shared_leases_spread(self):
        states, leases, jobs = dict(self.states), dict(self.leases), 0
        for member in self.shared_leases.keys() - {b"#"}:
            head, state, ids = member.split(b"\n")
            expiry = leases.pop(head.split()[1], None)
            for local in ids.split():
                assert local not in states and local not in leases
                states[local], jobs = state, jobs + 1
                leases |= {} if expiry is None else {local: expiry}
        assert self.shared_leases.get(b"#", 0) == -jobs
        in_order = sorted(leases.items(), key=lambda pair: pair[::-1])
        return self._replace(states=states, leases=dict(in_order))

    def line(self, name):
        """A member is the line's name, a separator, a ticket of 17 characters and the id."""
        members = (member.split(b"\1") for member in self.lines)
        return [rest[17:] for line, rest in members if line == name.encode()]


def _pairs(flat, convert=bytes):
    return dict(zip(flat[::2], map(convert, flat[1::2]), strict=True))


class Queue:
    def __init__(self, app, name="q"):
        self.app, self.client, self.location = app, runtime_of(app).client, Location(0, name)
        self.now = START
        self.client.clock = lambda: self.now
        run(self.client.partitions())

    def beside(self, name):
        """Another queue of the partition. This one's `now` stays the clock of both."""
        other = copy.copy(self)
        other.location = Location(0, name)
        return other

    def key(self, name):
        return self.client.key(name, self.location)

    def redis(self, command, key, *words):
        return run(self.client.execute(0, [Plain(command, self.key(key), *words)]))[0]

    def call(self, script, **args):
        return run(self.client.call(script, self.location, args))

    def evaluate(self, source, **args):
        """Runs Lua that may require our modules. The arguments that are not given are empty."""
        script = bundler.link(source, scripts.read_source, shebang=False)
        args = {"partition": 0, "queue": self.location.queue} | args
        words = [*map(self.key, script.keys), *(args.get(name, "") for name in script.args)]
        command = Plain("EVAL", script.source, len(script.keys), *words)
        return run(self.client.execute(0, [command]))[0]

    def open(self, **args):
        """Returns the reply of the `open` script."""
        blank = dict.fromkeys(
            ["server", "identified", "replicas", "nonce", "known", "since", "seen"], ""
        )
        usual = {"partitions": 1, "create": 1, "complete": 0, "wanted": "+0 0"}
        return self.call("open", **blank | usual | args)

    def frozen(self, script, args, rest=()):
        """Its sender is never used again, so it can always be resent.

        Senders ascend, so that ids which tie in a sorted set are served in the order of arrival.
        """
        mutation = Mutation(Identity(f"s{next(_senders):09}", 1), script, self.location, args, rest)
        mutation.exposed = True
        return mutation

    def prepare_offer(self, payloads, task="t", key="", fingerprint="", **options):
        """`options` are in their stored form, with milliseconds."""
        header = job_records.write_header(task, {}, options)
        args = {"header": header, "after": "", "key": key, "fingerprint": fingerprint}
        return self.frozen("enqueue", args, payloads)

    def offer(self, count=1, task="t", payload=b"payload", **options):
        return admitted(self.send(self.prepare_offer([payload] * count, task, **options)), count)

    def prepare(self, orders=(), demand=NOTHING, **args):
        built = exchange.build(self.client, self.location, orders, demand, fetches=False)
        return self.frozen("exchange", built.args | args, built.rest)

    def send(self, mutation):
        return run(self.client.execute(0, [mutation]))[0]

    def exchange(self, orders=(), demand=NOTHING, **args):
        return exchange.read(self.send(self.prepare(orders, demand, **args)))

    def claim(self, limit=1, **details):
        return self.exchange([], demand(limit, **details))

    def tell(self, disposition, reply, **args):
        """Gives the disposition for everything that `reply` claimed, and expects no refusal."""
        answer = self.exchange(orders(disposition, reply), **args)
        assert answer.refused == []
        return answer

    def start(self, local, token, outcome=()):
        """Marks an at-most-once job, and returns whether it may start."""
        return run(starts.mark(self.client, self.location, local, token, outcome))

    def cancel(self, local):
        return self.send(self.frozen("cancel", {"id": local})).decode()

    def retry(self, local):
        return self.send(self.frozen("retry", {"id": local})).decode()

    def sweep(self, shed=0):
        """Returns whether more may be due."""
        return bool(self.call("sweep", shed=shed))

    def stats(self):
        (stats,) = run(queues.stats(self.client))
        return stats

    def pact(self, local):
        state = self.redis("HGET", "states", local)
        return EntryState.read(state) if state else self.stored().pact(local)

    def took_wake_up(self):
        return self.redis("DEL", "wake") == 1

    def dump(self):
        """Every key of the partition and of this queue that has data, with its contents."""
        names = sorted((keys.PARTITION_KEYS | keys.QUEUE_KEYS) - {"load_marker"})
        types = run(self.client.execute(0, [Plain("TYPE", self.key(name)) for name in names]))
        readers = {name: _READERS[kind] for name, kind in zip(names, types, strict=True)}
        readers = {name: reader for name, reader in readers.items() if reader}
        commands = [Plain(verb, self.key(name), *rest) for name, (verb, *rest) in readers.items()]
        replies = zip(readers.items(), run(self.client.execute(0, commands)), strict=True)
        # Even a read can change the order in which Redis lists a hash or a set.
        unordered = {"HGETALL": _pairs, "SMEMBERS": set}
        return {name: unordered.get(verb, list)(reply) for (name, (verb, *_)), reply in replies}

    def stored(self):
        names = Stored._fields
        commands = [Plain("HGETALL", self.key(name)) for name in names[:6]]
        commands += [Plain("LRANGE", self.key("ready"), 0, -1)]
        commands += [Plain("ZRANGE", self.key(name), 0, -1, "WITHSCORES") for name in names[7:]]
        replies = run(self.client.execute(0, commands))
        scored = (_pairs(flat, lambda score: int(float(score))) for flat in replies[7:])
        return Stored(*map(_pairs, replies[:6]), replies[6], *scored).with_shared_leases_spread()
