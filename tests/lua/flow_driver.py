"""Jobs with flow control, and the scripts that serve them, with no worker and no relay."""

from tests.lua.driver import LEASE, admitted, claimed
from tests.lua.process_driver import Processes, output
from transit_redis.core import flow_control, process_records
from transit_redis.core.flow_control import Rules
from transit_redis.core.ids import EntryId
from transit_redis.store.exchange import DEFAULT_KEEP, WITH_JOBS, Disposition, LeaseUpdate

FLOW_KEYS = {"gated", "slots", "holds", "uniques", "inputs", "followers", "progress", "outbox"}
FLOW_KEYS |= {"stopping", "permits", "limit_waiters", "blocked_lists"}


def draft(
    payload=b"payload",
    *,
    key="",
    limit=1,
    token="",
    debounced=False,
    interval=0,
    rate_key="r",
    inputs=0,
    allow_failed=False,
    task="t",
    priority=0,
    start="",
    expires="",
    keep="",
    limits=(),
    latest_start="",
    extras="",
):
    """A job's header and payload. `interval` is microseconds, and other times milliseconds.

    Each of `limits` is a limiter and its terms: see `limit_driver`.
    """
    rules = Rules(limit if key else 0, interval, inputs, int(debounced), int(allow_failed))
    rules = rules._replace(has_limits=int(bool(limits)), latest_start=latest_start)
    if key or token or interval or inputs or limits:
        line = f"{key}\t{token}\t{rate_key if interval else ''}"
        if limits:
            line += "".join(f"\x1d{limiter}" for limiter, _ in limits)
            line += "\x1c" + "".join(f"{terms};" for _, terms in limits)
        payload = f"{line}\n".encode() + payload
    else:
        rules = ""
    fields = (task, priority or "", start, expires, keep, "", rules, extras)
    return "\t".join(map(str, fields)).encode(), payload


class Flows:
    def __init__(self, queue):
        self.queue, self.processes = queue, Processes(queue)
        self.script = self.processes.script

    def beside(self, name):
        return Flows(self.queue.beside(name))

    def whole(self, local):
        """The whole id of a job in this queue. A whole id stays as it is."""
        return (
            local if isinstance(local, str) else str(EntryId(local.decode(), self.queue.location))
        )

    def sources(self, after):
        parts = (self.whole(each).split(".", 2) for each in after)
        where = self.queue.location._make
        return flow_control.write_after(
            (index, EntryId(local, where([int(partition), name])))
            for index, (local, partition, name) in enumerate(parts)
        )

    def offer_many(self, count, payload=b"payload", *, after=(), aliases="", **options):
        """Returns local ids, or the whole id of a stand-in that is in another queue."""
        header, payload = draft(payload, inputs=len(after), **options)
        args = {"header": header, "after": self.sources(after), "key": "", "fingerprint": ""}
        args["aliases"] = aliases
        receipt = self.queue.send(self.queue.frozen("enqueue_ruled", args, [payload] * count))
        ids = admitted(receipt, count)
        for line in receipt.decode().split("\n")[1:]:
            index, whole = line.split("\t")
            local = whole.partition(".")[0].encode()
            ids[int(index)] = local if self.whole(local) == whole else whole
        return ids

    def offer(self, payload=b"payload", **options):
        return self.offer_many(1, payload, **options)[0]

    def claim(self, limit=10, **details):
        return claimed(self.queue.claim(limit, **details))

    def order(self, disposition, local, report=b""):
        return LeaseUpdate(disposition, self.queue.pact(local).token, [local], [report])

    def tell(self, disposition, local, report=b""):
        assert self.queue.exchange([self.order(disposition, local, report)]).refused == []

    def child(self, local, *followers, after=(), inputs=0, **options):
        """The output that admits a job."""
        header, payload = draft(inputs=inputs or len(after), **options)
        body = process_records.join([header, payload, self.sources(after).encode(), *followers])
        return output("job", "parent.0.q", self.whole(local), body=body)

    def with_children(self, local, *children, keep=DEFAULT_KEEP, report=b""):
        return self.order(
            Disposition(WITH_JOBS, "", keep), local, process_records.join([report, *children])
        )

    def carry(self):
        """Has a relay make rounds until nothing is left. Returns how many it made."""
        for rounds in range(100):
            if not self.queue.redis("EXISTS", "outbox"):
                return rounds
            self.processes.carry()
        raise AssertionError("The outbox does not empty.")

    def place(self, local):
        return self.queue.pact(local).place

    def gather(self, local, total, first=0):
        return self.script("get_dependency_results", id=local, first=first, total=total)

    def finished(self, *ids, watcher="someone"):
        asked = b" ".join(ids)
        return self.script("which_finished", jobs=asked, watcher=watcher, longest=0)[1].split()

    def pause(self, paused=True):
        return self.script("pause", paused=int(paused))

    def attempt(self, local):
        pact = self.queue.pact(local)
        return f"{pact.run} {pact.attempts} {pact.claimed_at}"

    def progress(self, local, text, attempt=None):
        return self.script("set_progress", [text], id=local, attempt=attempt or self.attempt(local))

    def tick(
        self, tick="", *, timing="a", starting=0, since="", overlap=0, previous="", gap=0, **options
    ):
        """Returns the outcome and the last tick. The job's id is "t" and the tick."""
        header, payload = draft(**options)
        args = {"timing": timing, "starting": starting, "since": since, "overlap": overlap}
        args |= {"previous": previous, "gap": gap}
        args["about"] = "task\t\tUTC\t1000"
        outcome, last, now = self.script(
            "fire_schedule", [payload], name="s", tick=tick, id=f"t{tick}", header=header, **args
        )
        assert now == self.queue.now
        return outcome.decode(), last

    def lapse(self):
        self.queue.now += LEASE + 1

    def leftovers(self):
        return self.queue.dump().keys() & FLOW_KEYS
