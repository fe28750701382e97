"""Jobs with the option `limits`, and changes to those limits."""

from tests.lua.driver import SUCCEED, admitted
from tests.lua.flow_driver import Flows, draft


def cap(name, permits=1, key=""):
    """A concurrency limit, as its limiter and its terms."""
    return f"c{name}\x1f{key}", str(permits)


def rate(name, millis, *, burst=1, cost=1, key=""):
    """A rate at which each unit of cost takes `millis`, as its limiter and its terms."""
    return f"r{name}\x1f{key}", f"{millis * 1000} {burst} {cost}"


def apart(key):
    """A limit that blocks nothing, but gives its jobs a wait list of their own."""
    return cap("apart", 1000, key)


class Limits(Flows):
    def beside(self, name):
        return Limits(self.queue.beside(name))

    def under(self, *limits, **options):
        return self.offer(limits=limits, **options)

    def offer_each(self, *limits, **options):
        """Enqueues a job for each list of limits, in one call."""
        headers, payloads = zip(*(draft(limits=each, **options) for each in limits), strict=True)
        args = dict.fromkeys(["after", "key", "fingerprint", "aliases"], "") | {
            "header": headers[0]
        }
        receipt = self.queue.send(self.queue.frozen("enqueue_ruled", args, payloads))
        return admitted(receipt, len(limits))

    def running(self, *limits, **options):
        """Returns the local id of a new job that is held for a long time."""
        local = self.under(*limits, **options)
        assert self.claim(lease=10**9) == [local]
        return local

    def blocked(self, *limits, **options):
        """Returns the local id of a new job at which a claim has looked in vain."""
        local = self.under(*limits, **options)
        assert self.claim() == []
        return local

    def finish(self, *ids):
        for local in ids:
            self.tell(SUCCEED, local)

    def set(self, name, value="", declared=""):
        args = {"action": "set", "value": value, "key": "", "declared": declared}
        return self.script("change_limit", name=name, **args).decode()

    def hold(self, name, millis, key="", declared=""):
        args = {"action": "hold", "value": millis, "key": key, "declared": declared}
        return self.script("change_limit", name=name, **args).decode()

    def looks_after(self):
        """In how many milliseconds a claim is to look at each wait list, the soonest first."""
        scores = self.queue.redis("ZRANGE", "throttled", 0, -1, "WITHSCORES")[1::2]
        return [int(float(score)) - self.queue.now for score in scores]

    def awaited(self):
        """The names of the limits that the only waiter waits for, the one that blocks it first."""
        (waiter,) = self.queue.redis("HVALS", "blocked_lists")
        return [each[1:].partition("\x1f")[0] for each in waiter.decode().split("\t")[1:]]

    def permits_taken(self):
        """For each concurrency limiter with a stored state, its count over all queues."""
        fields = self.queue.redis("HGETALL", "limits")
        return {
            name.decode(): sum(int(part.split()[0]) for part in state.split(b"\x1f")[1:])
            for name, state in zip(fields[::2], fields[1::2], strict=True)
            if name.startswith(b"c")
        }
