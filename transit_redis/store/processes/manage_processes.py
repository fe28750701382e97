"""Spawns, names, reads and lists processes, and carries out an operator's actions on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from transit_redis.client import keys, redis_errors, requests
from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.client.requests import Mutation
from transit_redis.core.errors import Conflict, NotFound, Retired, TransitError
from transit_redis.core.ids import EntryId, Location, spawn_watermark
from transit_redis.core.job_records import EntryState, read_history
from transit_redis.core.process_records import Process, SpawnSpec, Undelivered
from transit_redis.core.resources import read_declared
from transit_redis.store import script_calls
from transit_redis.store.processes import resources
from transit_redis.store.script_calls import ScriptCall

SPAWN_SCRIPT = "spawn"
BIND_SCRIPT = "name"
OPERATE_SCRIPT = "operate"

# In a secured realm, each undelivered output costs a check of two grants.
_UNDELIVERED_PER_CALL = 100
_FIRST_PAGE = b"0"


class Named(NamedTuple):
    """The process that a name stands for, and the name of its class."""

    kind: str
    pid: str


class StoredProcess(NamedTuple):
    """A process as Redis has it at the instant `now`, or why Redis does not have it."""

    process: Process | None
    absence: str
    """Why `process` is None: `retired`, `lost` or `unknown`."""
    is_damaged: bool
    """Whether Redis has lost any of the process's data."""
    now: int
    state: EntryState | None
    """The state of the process's queue entry, which exists only while there are unread inputs."""
    task: str
    """The requirement of that queue entry."""
    wanted: Any
    """The encoded state or the call's outcome, as bytes, if `get_process` was asked for it and
    found it. The properties below read the other things that it can be asked for."""

    @property
    def is_call_unanswered(self) -> bool:
        """With `want="call"`: whether the call exists, and has no outcome yet."""
        return bool(self.wanted == 1)

    @property
    def history(self) -> list[EntryState]:
        """With `want="detail"`: the process's failed attempts and discards, oldest first."""
        return list(read_history(self.wanted[0]))

    @property
    def unread_inputs(self) -> list[bytes]:
        """With `want="detail"`: the start of each of the next few inputs. A lost one is empty."""
        return list(self.wanted[1:])

    @property
    def is_over(self) -> bool:
        """Whether the process is gone, has retired, or has passed its cutoff."""
        process = self.process
        return not process or process.status == "retired" or 0 < process.cutoff <= self.now


def _home_of_name(client: Client, name: str) -> Operation[Location]:
    return Location(keys.partition_for(name, (yield from client.partitions())), "")


def locate(client: Client, pid: EntryId) -> Operation[None]:
    """Raises `HistoryLost` if the realm lacks the pid's partition, as it may after a loss."""
    if pid.location.partition >= (yield from client.partitions()):
        raise redis_errors.about_process("lost", str(pid))


def observe_admission(client: Client, partition: int, watermark: str) -> bool:
    """Makes the client notice any rollback to before `watermark`.

    Returns whether the watermark is later than any that the client knew.
    """
    epoch, admission = watermark.split()
    seen_epoch, _, seen_admission = client.seen.get(partition, "").partition(" ")
    if is_later := seen_epoch.startswith(epoch) and int(admission) > int(seen_admission):
        client.seen[partition] = f"{seen_epoch} {admission}"
    return is_later


def _observe_spawn(client: Client, pid: str) -> None:
    observe_admission(client, EntryId.parse(pid).location.partition, spawn_watermark(pid))


class _SpawnReply(NamedTuple):
    status: str
    """`spawned`; or, if the name is in use, `exists` here or `elsewhere` in another partition;
    or `taken` if a resource has a writer already."""
    named: Named

    @classmethod
    def read(cls, reply: bytes) -> "_SpawnReply":
        status, subject, pid = reply.decode().split("\t")
        if status == "taken":
            raise resources.taken(subject)
        return cls(status, Named(subject, pid))


def spawn(
    client: Client, spec: SpawnSpec, rest: list[bytes], *, exist_ok: bool
) -> Operation[Named]:
    """Creates a process, or with `exist_ok` returns the one of that class that has its name.

    A named process lives in its name's partition, so that one script decides on both.
    """
    name = spec.name
    if name:
        partition = (yield from _home_of_name(client, name)).partition
        spec = spec._replace(name=f"{partition} {name}")
    else:
        yield from client.partitions()
        partition = requests.next_partition(client)
    # Frozen requests hold the names of these arguments.
    args = {"birth": bytes(spec), "name": name, "replaces": "", "cautious": int(exist_ok)}
    while True:
        location = Location(partition, spec.queue)
        part = Mutation(client.senders.take(), SPAWN_SCRIPT, location, args, rest)
        part.may_move = not name and client.known_partitions > 1
        (reply,) = yield from requests.send_new(client, [part])
        status, named = _SpawnReply.read(reply)
        if status == "elsewhere" and (yield from _has_retired(client, named.pid, or_lost=True)):
            args = args | {"replaces": named.pid}
        elif status == "spawned" or (exist_ok and named.kind == spec.kind):
            _observe_spawn(client, named.pid)
            if status == "spawned":
                yield from resources.publish(client, named.pid, read_declared(spec.resources))
            return named
        else:
            advice = "Use another name." if exist_ok else "Pass exist_ok=True to get that process."
            raise Conflict(
                f"The name {name!r} belongs to the {named.kind} {named.pid}. {advice}",
                reason="name",
                name=name,
                pid=named.pid,
            )


def finish_spawn(client: Client, part: Mutation, reply: bytes) -> Operation[None]:
    """Publishes the names of a process's resources, if a frozen request has spawned it."""
    if reply.startswith(b"spawned"):
        declared = read_declared(SpawnSpec.read(part.args["birth"]).resources)
        yield from resources.publish(client, _SpawnReply.read(reply).named.pid, declared)


def spawned_by(client: Client, part: Mutation, reply: bytes) -> Named:
    """Returns the process that a frozen spawn gave, or raises `Conflict` as `spawn` would have."""
    status, named = _SpawnReply.read(reply)
    is_same_class = SpawnSpec.read(part.args["birth"]).kind == named.kind
    if status != "spawned" and not (part.args["cautious"] and is_same_class):
        name = part.args["name"]
        raise Conflict(
            f"The name {name!r} belongs to {named.pid}, so nothing was spawned. Use another name.",
            reason="name",
            name=name,
            pid=named.pid,
        )
    _observe_spawn(client, named.pid)
    return named


def _has_retired(client: Client, pid: str, *, or_lost: bool = False) -> Operation[bool]:
    """Returns whether a process has ended. With `or_lost`, an accepted loss of it counts too."""
    entry_id = EntryId.parse(pid)
    stored = yield from get_process(client, entry_id, spawn_watermark(pid))
    if stored.is_damaged and or_lost and not stored.process:
        yield from client.execute(entry_id.location.partition, [])
        if not client.opened[entry_id.location.partition].lost_at:
            return True
    if stored.is_damaged:
        raise redis_errors.about_process("lost", pid)
    return stored.is_over


def lookup(client: Client, name: str) -> Operation[Named]:
    """Returns the live process that has a name. Raises `NotFound`, `Retired` or `HistoryLost`."""

    def shows_a_pid(reply: list[Any]) -> bool:
        # The replicas must have the spawn. If a failover undid it, the pid would look like a loss.
        return len(reply) > 1

    home = yield from _home_of_name(client, name)
    status, *bound = yield from client.call("lookup", home, {"name": name}, confirms=shows_a_pid)
    if not bound:
        if status == b"lost":
            raise redis_errors.about_process("doubt", name)
        raise NotFound(
            f"No process is named {name!r}. Spawn one with that name, or bind it.", name=name
        )
    named = Named(*(field.decode() for field in bound))
    if status == b"lost":
        raise redis_errors.about_process("lost", named.pid)
    if status == b"retired" or (
        status == b"elsewhere" and (yield from _has_retired(client, named.pid))
    ):
        raise Retired(
            f"The process named {name!r}, {named.pid}, has retired. Spawn a new one.",
            name=name,
            pid=named.pid,
        )
    _observe_spawn(client, named.pid)
    return named


def bind(client: Client, name: str, named: Named) -> Operation[None]:
    """Gives a name to a process, or frees the name if `named.pid` is empty."""
    args = {"name": name, "kind": named.kind, "pid": named.pid}
    home = yield from _home_of_name(client, name)
    yield from requests.send_new(client, [Mutation(client.senders.take(), BIND_SCRIPT, home, args)])


def bound_by(part: Mutation) -> Named:
    """Returns the process that a frozen `bind` names."""
    return Named(part.args["kind"], part.args["pid"])


def _process_call(
    pid: EntryId, since: str = "", want: str = "", call: str = "", watcher: str = ""
) -> ScriptCall[StoredProcess]:
    args = {"id": pid.local, "since": since, "want": want, "call": call, "watcher": watcher}
    return ScriptCall("get_process", pid.location, args, _read_stored_process)


def _shows_a_state_or_outcome(reply: list[Any]) -> bool:
    *_, wanted = reply
    return isinstance(wanted, bytes)


def _read_stored_process(reply: list[Any]) -> StoredProcess:
    absence, damaged, now, record, stored_state, task, wanted = reply
    process = Process.read(record) if record else None
    is_damaged = bool(damaged or (process and process.status == "damaged"))
    state = EntryState.read(stored_state) if task else None
    return StoredProcess(process, absence.decode(), is_damaged, now, state, task.decode(), wanted)


def get_process(
    client: Client,
    pid: EntryId,
    since: str,
    want: str = "",
    *,
    call: str = "",
    watcher: str = "",
    max_wait: float | None = None,
) -> Operation[StoredProcess]:
    """Reads a process, which counts as damaged if Redis has rolled back to before `since`.

    `want` is `state`, `detail`, `call` or "": see `StoredProcess.wanted`. The client `watcher`, if
    one is named, is notified when the call with the local id `call` is answered.
    """
    yield from locate(client, pid)
    script_call = _process_call(pid, since, want, call, watcher)
    script_call.confirms = _shows_a_state_or_outcome
    (reply,) = yield from client.execute(pid.location.partition, [script_call], max_wait=max_wait)
    return script_call.read(reply)


def get_processes(client: Client, pids: Sequence[EntryId]) -> Operation[list[StoredProcess]]:
    """Reads several processes, in one round trip to each partition."""
    found: dict[EntryId, StoredProcess] = {}
    for partition in {pid.location.partition for pid in pids}:
        here = [pid for pid in pids if pid.location.partition == partition]
        stored = yield from script_calls.execute_all(
            client, partition, [_process_call(pid) for pid in here]
        )
        found.update(zip(here, stored, strict=True))
    return [found[pid] for pid in pids]


def why_unreadable(stored: StoredProcess, pid: EntryId) -> TransitError:
    """Returns the error for a process that is absent or damaged."""
    return redis_errors.about_process("lost" if stored.is_damaged else stored.absence, str(pid))


def operate(
    client: Client, pid: EntryId, action: str, position: int | None = None
) -> Operation[str]:
    """Carries out an operator's `retire`, `retry`, or `discard` of the input at `position`.

    Returns `done`, or why not: `retired`, `lost`, `unknown`, `running`, `moved` or `damaged`.
    """
    yield from locate(client, pid)
    args = {"id": pid.local, "action": action, "position": position or ""}
    part = Mutation(client.senders.take(), OPERATE_SCRIPT, pid.location, args)
    (word,) = yield from requests.send_new(client, [part])
    return str(word.decode())


def operated_on_by(part: Mutation) -> EntryId:
    """Returns the process that a frozen `operate` is about."""
    return EntryId(part.args["id"], part.location)


class _ProcessPage(NamedTuple):
    next_cursor: bytes | None
    records: list[tuple[bytes, bytes]]
    """Each process's local id and stored record."""
    stopped_count: int
    """How many of the whole partition's processes have stopped."""


def _process_page(
    client: Client, partition: int, stopped: bool, cursor: bytes
) -> Operation[_ProcessPage]:
    args = {"stopped": int(stopped), "cursor": cursor}
    cursor, flat, count = yield from client.call("list_processes", Location(partition, ""), args)
    next_cursor = None if cursor == _FIRST_PAGE else cursor
    return _ProcessPage(next_cursor, list(script_calls.pairs(flat)), count)


def list_processes(
    client: Client, *, stopped: bool, limit: int
) -> Operation[dict[EntryId, Process]]:
    """Returns up to about `limit` processes, or only stopped ones, in no particular order."""
    found: dict[EntryId, Process] = {}
    for partition in range((yield from client.partitions())):
        cursor: bytes | None = _FIRST_PAGE
        while cursor is not None and len(found) < limit:
            page = yield from _process_page(client, partition, stopped, cursor)
            for local, record in page.records:
                process = Process.read(record)
                found[EntryId(local.decode(), Location(partition, process.queue))] = process
            cursor = page.next_cursor
    return found


def count_stopped(client: Client) -> Operation[int]:
    """Returns how many processes are blocked, damaged or quiesced."""
    total = 0
    for partition in range((yield from client.partitions())):
        total += (yield from _process_page(client, partition, True, _FIRST_PAGE)).stopped_count
    return total


def undelivered(client: Client) -> Operation[list[Undelivered]]:
    """Returns the latest outputs that could not be admitted, newest first."""
    found: list[Undelivered] = []
    for partition in range((yield from client.partitions())):
        first, total = 0, 1
        while first < total:
            args = {"first": first, "last": first + _UNDELIVERED_PER_CALL - 1}
            total, records = yield from client.call(
                "list_undelivered", Location(partition, ""), args
            )
            first += _UNDELIVERED_PER_CALL
            found += map(Undelivered.read, records)
    return sorted(found, reverse=True)
