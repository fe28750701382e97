"""Processes of one queue, driven through the real scripts with no worker and no relay."""

import itertools
from typing import NamedTuple

from tests.lua.driver import HOUR, Queue, demand
from transit_redis.client.commands import Call
from transit_redis.client.operations import run
from transit_redis.core import job_records, process_records
from transit_redis.core.ids import Location
from transit_redis.core.process_records import Input, Process, SpawnSpec
from transit_redis.core.resources import write_declared
from transit_redis.store import exchange
from transit_redis.store.exchange import COMMIT, YIELD, Disposition, LeaseUpdate
from transit_redis.store.processes import messages

KEEP = HOUR
TASK = "process:K#1"
BLOCK = Disposition("blocked", "error")
HEAD = process_records.message_head("m", 1)


def local(pid):
    return pid.partition(".")[0].encode()


def birth(queue="q", *, limit=10**6, keep=KEEP, lifetime=0, window=0, name="", resources=()):
    declared = write_declared(resources)
    return bytes(SpawnSpec("K", queue, 1, limit, keep, lifetime, window, name, declared))


def output(kind, source, destination=None, *, detail="", name="", body=b""):
    return process_records.output(kind, destination or source, detail, source, name, body)


def message(source, destination, body=b"hello", *, reply="", timer="", kind="K"):
    letter = process_records.letter(source, reply and f"p{reply}", timer, HEAD, body)
    return output("input", source, destination, detail=kind, name=timer, body=letter)


def alarm(source, destination, name, delay, body=b"ring"):
    fired = message(source, destination, body, timer=name)
    return output("arm", source, destination, detail=f"+{delay}", name=name, body=fired)


def awaiting(source, name, timeout=""):
    """The input that ends the wait has the name and a colon before the outcome."""
    letter = process_records.letter("", "", "", HEAD, f"{name}:".encode())
    return output("await", source, detail=timeout, name=name, body=letter)


def job(source, job_id, *, followed=False):
    followers = [b"outcome\t%b\t\t%b" % (source.encode(), local(job_id))] * followed
    body = process_records.join([job_records.write_header("t", {}, {}), b"x", b"", *followers])
    return output("job", source, job_id, body=body)


def unlinked_job(source, job_id):
    """A job with no dependency or dependant. Its payload is its local id."""
    body = process_records.join([job_records.write_header("t", {}, {}), local(job_id)])
    return output("batch", source, job_id, detail="1", name=local(job_id).decode(), body=body)


def child(source, pid, **options):
    return output("spawn", source, pid, body=birth(pid.split(".")[2], **options) + b"\nyoung")


def child_pid(parent, suffix, queue="q"):
    return f"{parent.partition('x')[0]}x{suffix}.0.{queue}"


class Visit(NamedTuple):
    """What a claim brought, and the orders that its holder can make of it."""

    id: bytes
    token: str
    process: Process
    state: bytes
    inputs: list[Input]
    writable: dict[str, tuple[int, int]]

    @property
    def bodies(self):
        return [each.body for each in self.inputs]

    def turn(
        self, *outputs, index=0, state=b"", reply=b"", position=None, turns=None, seen=None, uses=""
    ):
        """The proposal for the input at `index`, which is correct unless it is told otherwise."""
        position = self.process.consumed + index + 1 if position is None else position
        turns = self.process.turns + index if turns is None else turns
        seen = seen or ("present" if self.inputs[index].method else "withdrawn")
        head = f"{position} {turns} {seen} {len(outputs)}{uses}".encode()
        return process_records.join([head, state, reply, *outputs])

    def commit(self, *turns, ending=YIELD, revision=1, need="", report=b""):
        head = "\t".join(map(str, [revision, need, *ending])).encode()
        return LeaseUpdate(
            COMMIT,
            self.token,
            [self.id],
            [b"".join([process_records.join([head, report]), *turns])],
        )

    def read_all(self):
        return self.commit(*(self.turn(index=index) for index in range(len(self.inputs))))

    def order(self, disposition):
        return LeaseUpdate(disposition, self.token, [self.id])


def visits(reply):
    found = []
    for pact, ids, held in reply.claimed_batches:
        for each, record in zip(ids, held, strict=True):
            _, count, payload = record.split(b"\n", 2)
            process, _, lines, state, inputs = process_records.ActivationPayload.read(payload)
            assert int(count) == len(inputs)
            inputs, writable = list(map(Input.read, inputs)), process_records.read_writable(lines)
            found.append(Visit(each, pact.token, process, state, inputs, writable))
    return found


def wanting(limit=10, inputs=10, task=TASK, **details):
    return demand(
        limit, known_tasks=exchange.known_task_line(task, 1, 0, False, False, inputs), **details
    )


class StoredProcess(NamedTuple):
    absence: bytes
    is_damaged: int
    now: int
    process: bytes
    state: bytes
    task: bytes
    wanted: object


class Processes:
    bodies = ()

    def __init__(self, queue: Queue):
        self.queue = queue

    def beside(self, name):
        """Those of another queue in the same partition."""
        return Processes(self.queue.beside(name))

    def script(self, name, rest=(), /, **args):
        return run(self.queue.client.execute(0, [Call(name, self.queue.location, args, rest)]))[0]

    def try_spawn(self, name="", *, state=b"first", replaces="", cautious=0, **options):
        """Returns what the script found, and the pid."""
        born = birth(self.queue.location.queue, name=name and f"0 {name}", **options)
        args = {"birth": born, "name": name, "replaces": replaces, "cautious": cautious}
        return self.queue.send(self.queue.frozen("spawn", args, [state])).decode().split("\t")[::2]

    def spawn(self, name="", **options):
        found, pid = self.try_spawn(name, **options)
        assert found == "spawned"
        return pid

    def prepare_send(self, pid, *bodies, **args):
        blank = dict.fromkeys(["since", "start", "reply", "key", "fingerprint"], "")
        args = {"id": local(pid), "kind": "K", "letter": HEAD, "following": 0, **blank, **args}
        return self.queue.frozen("send", args, bodies or [b"hello"])

    def send(self, pid, *bodies, **args):
        return messages.read_reply(self.queue.send(self.prepare_send(pid, *bodies, **args)))

    def ask(self, pid, keep=KEEP, **args):
        """Returns the id of the call."""
        return self.send(pid, reply=keep, **args).identity + "000"

    def answer(self, pid, call, watcher=""):
        """The outcome; 1 if there is none yet; or None if there is no such call."""
        return self.examine(pid, "call", call=call, watcher=watcher).wanted

    def claim(self, *arguments, **details):
        return visits(self.queue.exchange([], wanting(*arguments, **details)))

    def visit(self, pid, *bodies):
        """Sends to a process, and claims it. No other may be waiting."""
        self.send(pid, *bodies)
        (visit,) = self.claim()
        assert visit.id == local(pid)
        return visit

    def tell(self, *orders):
        assert self.queue.exchange(orders).refused == []

    def emit(self, pid, *outputs):
        """Has a process take one turn with these outputs."""
        visit = self.visit(pid)
        self.tell(visit.commit(visit.turn(*outputs)))

    def examine(self, pid, want="", *, since="", call="", watcher=""):
        args = {"id": local(pid), "since": since, "want": want, "call": call, "watcher": watcher}
        return StoredProcess(*self.script("get_process", **args))

    def record(self, pid):
        return Process.read(self.queue.redis("HGET", "processes", local(pid)))

    def state(self, pid):
        return self.examine(pid, "state").wanted

    def mailbox(self, pid):
        """The bodies of what is stored for it, by position."""
        flat, prefix = self.queue.redis("HGETALL", "mailboxes"), local(pid) + b":"
        stored = dict(zip(flat[::2], flat[1::2], strict=True))
        found = [
            (int(field.removeprefix(prefix)), Input.read(text + rest).body)
            for field, text in stored.items()
            if field.startswith(prefix) and not field.endswith(b"+")
            for rest in [stored.get(field + b"+", b"")]
        ]
        return [body for _, body in sorted(found)]

    def operate(self, pid, action, position=""):
        args = {"id": local(pid), "action": action, "position": position}
        return self.queue.send(self.queue.frozen("operate", args)).decode()

    def bind(self, name, pid):
        self.queue.send(self.queue.frozen("name", {"name": name, "kind": "K", "pid": pid}))

    def lookup(self, name):
        """The status, and the pid if there is one."""
        return [word.decode() for word in self.script("lookup", name=name)[::2]]

    def fire(self, after=0):
        self.queue.now += after
        return self.script("fire_timers")

    def errands(self, take="all", confirm=()):
        """Returns the wait, the queues that are due, and each channel's numbered outputs."""
        wait, agendas, channels, bodies, _ = self.script("poll_outbox", confirm, take=take)
        self.bodies = bodies
        return wait, agendas, {name.decode(): load for name, *load in channels}

    def deliver(self, outputs, origin=0):
        """Delivers numbered outputs, with the bodies that the last poll brought."""
        done, args = [], {"origin": origin, "bodies": len(self.bodies) // 2}
        for queue, group in itertools.groupby(
            outputs, lambda o: process_records.NumberedOutput.read(o).location.queue
        ):
            call = Call("deliver", Location(0, queue), args, [*self.bodies, *group])
            done += run(self.queue.client.execute(0, [call]))[0]
        return done

    def carry(self):
        """One round of a relay."""
        for channel in self.errands()[2]:
            outputs = self.errands(channel)[2][channel]
            done = sum(self.deliver(outputs))
            self.errands("", [channel, outputs[done - 1][:16] if done else "", 0])

    def undelivered(self):
        """The reason, source, destination and subject of each, oldest first."""
        entries = self.queue.redis("LRANGE", "undelivered", 0, -1)
        return [tuple(entry.decode().split("\t")[1:]) for entry in reversed(entries)]

    def has_recorded_a_loss(self):
        return self.queue.redis("HEXISTS", "meta", "lost_at") == 1
