"""The tests bite: each small fault in the Lua makes one of them fail.

The checks are the tests of this folder and of tests/lua that need nothing but a `queue`. When a
new mutant survives, add such a test for the boundary that it moves.
"""

import contextlib
import fcntl
import functools
import importlib
import inspect
import itertools
import json
import math
import pkgutil
import re
import sys
import time
from typing import NamedTuple

import pytest

import tests.lua
import tests.model
from tests.lua.driver import Queue
from tests.model.mutants import (
    Mutant,
    all_mutants,
    modules,
    mutants_of,
    together,
    with_fuel,
    with_probes,
)
from tests.support.servers import Server
from transit_redis import App, Unavailable, Uncertain
from transit_redis.client import bundler, scripts
from transit_redis.client.servers import identity

# Mutants that change nothing that can be observed, each with the reason.
EQUIVALENT = {
    "flow_control/insert_controlled: local start = partition.instant(spec.start) >= latest and "
    "partition.integer(latest) or spec.start": "both give the same instant",
    "flow_control/limit_waiters: if part.ticket ~= '' and part.ticket <= ticket and "
    "partition.now < part.due + GRACE then": "no two queues have the same ticket",
    "flow_control/permits: if limiter.own.permits >= 0 and redis.call('EXISTS', keys.permits) == 0 "
    "then": "a count of 0 is set to 0",
    "lease/gathering: if entry ~= last_entry or spec.priority ~= last_priority or id <= last_id": (
        "no id comes twice"
    ),
    "lease/gathering: room = math.min(room, batch.room)": "the same jobs are read in more pages",
    "scripts/jobs/admit_rows: if header ~= group.header or id <= group.last then": (
        "no id comes twice"
    ),
    "flow_control/concurrency: if count >= 0": "taking no slot stores the same count",
    "queue/requeue: or (last_queued.ticket ~= '' and id <= last_id) then": ("no id comes twice"),
    "queue/shared_leases: if #ids < FEWEST_JOBS or earliest <= 0 then": (
        "no job is admitted at the instant 0"
    ),
    "queue/shared_leases: if lease.searches == SEARCHES_BEFORE_LISTING then": (
        "a search and a list find the same ids"
    ),
    "queue/shared_leases: or (others >= 0 and redis.call('ZCOUNT', keys.shared_leases, '(' .."
    " since, '+inf') > 0) then": ("with no other leases, the second count is 0 too"),
    "queue/shared_leases: if first and string.byte(member, first - 1) ~= SPACE": (
        "the slower way leaves the same ids"
    ),
    "jobs/readmit: if entry.run >= 1 then": ("a first run is stored as it was"),
    "queue/transition: local has_states = shared_count <= count": (
        "it only saves deleting states that are not there"
    ),
    "lease/capacity: local at_once = count <= lane.free and count or lane.free": (
        "the two numbers are equal"
    ),
    "queue/entries: if ignores_tickets and common and common.ticket == '' then": (
        "jobs with tickets of their own are then settled one by one"
    ),
    "queue/wait_lists: for n = 1, total >= 0 and #names or 0 do": (
        "empty wait lists have no entries"
    ),
    "scripts/jobs/which_finished: if entry.status == 'succeeded' and longest >= 0 then": (
        "no result is that short"
    ),
    "scripts/monitoring/list_running: if #rows >= args.last - args.first then": (
        "a page may end one row sooner"
    ),
    "outbox/outbox: if is_empty ~= nil then": ("it only saves counting in an empty outbox"),
    "flow_control/concurrency: return spec.dependency_count ~= 0 and (spec.limit == 0 or "
    "holds.has_key_slot(id))": ("a job that falls due has all its dependencies' results"),
    "flow_control/concurrency: open_counts[#open + 1] = math.max(2 * counts[n], "
    "math.ceil(READ_PER_STEP / #key_list))": ("a step may read more waiting jobs"),
    "jobs/readmit: if index == first + readmit.RESULTS_PER_STEP or bytes > BYTES_PER_STEP then": (
        "a step may send one more result"
    ),
    "scripts/worker/read_by_name: if subject == reserved_subject and math.abs(partition.clock - "
    "reserved_at) <= RESERVED_FOR then": ("a page may be left to its reader for a moment longer"),
    "base/clock_steps: return reading >= partition.clock + TOLERANCE": (
        "no test can set Redis's own clock to the millisecond"
    ),
    "flow_control/rate_limit: if start >= latest and clock_steps.latest() then": (
        "the same instant is stored again"
    ),
    "jobs/fired_ticks: while ranges[position] and tick >= ranges[position].last do": (
        "no range includes the tick"
    ),
    "lease/neighbours: while position < limit do": "the last job is then decided on by itself",
    "lease/neighbours: if position >= last then": "the last job is then decided on by itself",
    "lease/outage_grace: elseif silence <= 0 then": ("looking for a step finds none"),
    "metrics/oldest_due: if work and work.since <= oldest_of_all.since then": (
        "only the instant of that work is used"
    ),
    "outbox/backpressure: local unreachable = total >= MANY_CHANNELS and "
    "unreachable_partitions() or {}": ("so many still channels and a new output are one more"),
    "outbox/backpressure: local fullness = total >= limit and (outbox.length(channel) + 1) / "
    "(limit + 1) or 0": ("no channel is longer than the whole outbox"),
    "lease/claim: if passed >= 0 then": ("trimming nothing changes nothing"),
    "flow_control/insert_controlled: if spec.dependency_count >= 0 then": (
        "with no dependencies there is nothing to check or to ask for"
    ),
    "flow_control/key_order: return last == ALL or (last and tonumber(sequence_number(ticket), 16) "
    "<= tonumber(last, 16))": "no job has that sequence number",
    "flow_control/concurrency: if spec.limit >= 0 and key_order.may_be_awaited(spec.key, output) "
    "then": "no job waits for the empty key",
    "queue/transition: if redis.call('EXISTS', keys.followers, keys.pins) >= 0 then": (
        "it only saves looking for dependants that are not there"
    ),
    "jobs/rerun: if spec.dependency_count >= 0 then": "with no dependencies nothing is asked for",
    "outbox/outbox: if redis.call('EXISTS', keys.outbox_bodies, keys.outbox_jobs) >= 0 then": (
        "it only saves reading outputs that have nothing stored apart"
    ),
    "workflows/following: last.pinned = last.outcome and outcomes.status(last.outcome) ~= "
    "'succeeded' and job": "it only saves reading an outcome again",
    "workflows/following: elseif last.id ~= id or last.run == entry.run then": (
        "it only saves reading an outcome again"
    ),
    "workflows/results: local may_be_old = entry.run >= 1 and entry.state.kind ~= 'settled'": (
        "a first run has no patience, and no earlier run has asked"
    ),
    "flow_control/concurrency: spec = (spec.is_throttled or spec.dependency_count >= 0) and "
    "records.spec(record) or spec": "it only saves making a job's own spec",
    "flow_control/concurrency: is_full = not may_rise[key] and spec.limit == 1 and "
    "spec.dependency_count ~= 0": "it only saves reading a job that cannot have a slot",
    "flow_control/rate_limit: return math.min(math.floor((now - counts_from(spec)) / "
    "spec.interval), 0)": "each job is then decided on by itself",
    "lease/batching: return spec.limit >= 0 and not spec.is_throttled and not known.slow": (
        "no job waits for the empty key"
    ),
    "lease/claim: elseif known.lane.ahead >= 0 and batching.allows(entry, spec, known) then": (
        "it only saves looking for a batch that there is no capacity for"
    ),
    "lease/neighbours: while position < last do": "the last job is then decided on by itself",
    "flow_control/concurrency: local lacks_results = spec.dependency_count >= 0 and not "
    "dependencies.are_complete(id, spec)": ("an empty list of dependencies is always complete"),
    "flow_control/concurrency: return spec.limit == 1 or (spec.limit >= 1 and "
    "lifecycle.is_claimable(state, partition.now))": ("a limit of 1 has been decided already"),
    "requests/reply_cache: if rest and #rest >= INLINE_BYTES then": (
        "a reply reads the same wherever its rest is stored"
    ),
    "requests/reply_cache: if not kept_until or tonumber(kept_until) <= needed then": (
        "a cached reply may be kept for longer"
    ),
    "processes/retirement: local late = process.cutoff > 0 and process.cutoff <= partition.now": (
        "at the cutoff both give the same instant"
    ),
    "queue/attempts: while history and position < #history do": (
        "no attempt's record is one byte long"
    ),
    "processes/timers: local is_short = redis.call('HSTRLEN', keys.timers, field) <= "
    "LONGER_THAN_FIRED": ("a value of that length is not one of a timer that has fired"),
    "queue/transition: if after ~= target or before == source then": (
        "one `after` has only one `before`"
    ),
    "queue/indexes: wait_list = spec.priority >= 0 and 'high' or 'low'": (
        "priority 0 has returned already"
    ),
    "scripts/realm/acknowledge_loss: if lost_entries >= 0 then": (
        "adding nothing changes no count"
    ),
    "lease/apply_updates: while position < #ARGV do": ("every lease update is followed by an id"),
    "scripts/worker/exchange: local work = wait == 0 or (busy and wait >= 0 and wait < "
    "POLL_INTERVAL)": ("a wait of 0 has been decided already"),
    "scripts/processes/operate: if args.action == 'discard' and process.consumed <= "
    "process.admitted then": ("only a process with unread messages can be stuck"),
    "jobs/watchers: local is_scheduled = entry.state.kind == 'deferred' and "
    "entry.state.reclaimable_at <= partition.now": ("the digest changes at the same instant"),
}

MUTANTS = all_mutants()
CHECKS_PER_SHARE = 25
MOST_CACHED_SCRIPTS = 250

# Each test function that has noticed a mutant, with that mutant's region.
noticed = set()


def cases_of(test):
    """The keywords of each of a test's parametrized cases."""
    tables = []
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, rows = mark.args
            if isinstance(names, str):
                names, rows = [names], [[row] for row in rows]
            tables.append([list(zip(names, row, strict=True)) for row in rows])
    return [dict(itertools.chain(*rows)) for rows in itertools.product(*tables)]


def find_checks():
    for package in (tests.model, tests.lua):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, test in vars(importlib.import_module(found.name)).items():
                for case in cases_of(test) if name.startswith("test_") and callable(test) else []:
                    if inspect.signature(test).parameters.keys() == {"queue", *case}:
                        yield functools.partial(test, **case)


def start_own_server(folder):
    """With a second user, clients use EVALSHA. That saves building a library for each mutant."""
    return Server(folder, "--user", "another", "off")


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    server = start_own_server(tmp_path_factory.mktemp("mutants"))
    yield server
    server.kill()


read_original = functools.cache(scripts.read_source)
fuelled = functools.lru_cache(maxsize=1000)(with_fuel)


def read(sources, module):
    return fuelled(sources.get(module) or read_original(module))


def link(name, shebang, sources):
    """Returns a script with these modules in place of the real ones, and the modules it has."""
    used = set()

    def read_used(module):
        used.add(module)
        return read(sources, module)

    entry = read_used(scripts.paths()[name])
    return bundler.link(entry, read_used, shebang=shebang, prune=True), used


@functools.cache
def link_original(name, shebang):
    return link(name, shebang, {})


@contextlib.contextmanager
def replaced(sources):
    """Has every script linked with these modules in place of the real ones."""
    # This script is cached for the whole process. Later tests must not get a changed one.
    identity._questions()

    @functools.cache
    def bundle(name, shebang):
        script, used = link_original(name, shebang)
        return script if used.isdisjoint(sources) else link(name, shebang, sources)[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scripts, "read_source", functools.partial(read, sources))
        patch.setattr(scripts, "bundle", bundle)
        yield


def carry_out(check, server, most_calls=math.inf):
    """Returns how many calls the check made. A mutant can make a client's loop endless."""
    server.redis.flushall()
    with App(server.url) as app:
        queue, calls = Queue(app), itertools.count()
        execute = queue.client.execute

        def counted(*arguments, **keywords):
            assert next(calls) < most_calls, "endless calls"
            return execute(*arguments, **keywords)

        queue.client.execute = counted
        check(queue)
        return next(calls)


class Trace(NamedTuple):
    """What a check does with the real Lua. `reached` is what `with_probes` has logged."""

    check: functools.partial
    seconds: float
    calls: int
    reached: set[str]


def probed():
    return replaced({name: with_probes(name, read_original(name)) for name in modules()})


def measure(check, server):
    """Returns the rest of a check's `Trace`, within `probed`. The check must pass."""
    with (server.folder / "server.log").open() as log:
        log.seek(0, 2)
        started = time.monotonic()
        calls = carry_out(check, server)
        seconds = time.monotonic() - started
        return seconds, calls, list(set(re.findall(r"reached (\S+)", log.read())))


@pytest.fixture(scope="module")
def traces(own_server, tmp_path_factory, worker_id):
    """The trace of every check. The processes of a run share this work, through files."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent
    checks, found = list(find_checks()), {}
    shares = range(0, len(checks), CHECKS_PER_SHARE)
    with probed():
        # First take the shares that no other process is at, and then wait for the others.
        for waiting, first in itertools.product([fcntl.LOCK_NB, 0], shares):
            path = folder / f"traces-{first}.json"
            with contextlib.suppress(BlockingIOError), path.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX | waiting)
                if not path.stat().st_size:
                    share = checks[first : first + CHECKS_PER_SHARE]
                    json.dump([measure(check, own_server) for check in share], file)
    for first in shares:
        found |= enumerate(json.loads((folder / f"traces-{first}.json").read_text()), first)
    return [
        Trace(checks[index], seconds, calls, set(map(sys.intern, reached)))
        for index, (seconds, calls, reached) in found.items()
    ]


def by_promise(traces, mutant):
    """The checks that run a mutant's region, in the order that should find a failure soonest."""
    *folders, name = mutant.module.split("/")
    words = {word.removesuffix("s") for word in name.split("_")}

    def cost(trace):
        check = trace.check.func
        is_about_it = any(word in check.__module__ for word in words)
        is_near = any(folder in check.__module__ for folder in folders)
        # Neighbouring mutants tend to fall to the same check.
        odds = 1 + 20 * is_about_it + 3 * is_near + 20 * ((check, mutant.region) in noticed)
        return mutant.signs.isdisjoint(trace.reached), trace.seconds / odds

    return sorted((each for each in traces if mutant.region in each.reached), key=cost)


def first_failure(server, traces, mutant):
    """What the first check to fail on a mutant said."""
    if server.redis.info("memory")["number_of_cached_scripts"] > MOST_CACHED_SCRIPTS:
        server.redis.script_flush()
    # A mutant that does not compile would be caught for the wrong reason.
    server.redis.script_load(mutant.source)
    with replaced({mutant.module: mutant.source}):
        for trace in by_promise(traces, mutant):
            try:
                carry_out(trace.check, server, 10 * trace.calls + 100)
            except (Exception, pytest.fail.Exception) as error:
                # A script that refuses every time is the mutant's doing.
                is_outage = isinstance(error, Unavailable | Uncertain)
                is_refusal = re.search("answering: TRANSIT|connection has changed", str(error))
                assert not is_outage or is_refusal, "the server failed"
                noticed.add((trace.check.func, mutant.region))
                return f"{trace.check.func.__name__}: {error!r}"
    return None


def test_the_excused_mutants_pass_every_check(own_server):
    checks = list(find_checks())
    assert len(checks) > 250
    with replaced(together(each for each in MUTANTS if str(each) in EQUIVALENT)):
        for check in checks:
            carry_out(check, own_server)


@pytest.mark.parametrize("mutant", [m for m in MUTANTS if str(m) not in EQUIVALENT], ids=str)
def test_a_check_notices(own_server, traces, mutant):
    assert first_failure(own_server, traces, mutant), "No check noticed this change."


def test_no_check_notices_a_change_that_is_none(own_server, traces):
    path = scripts.paths()["list_processes"]
    unchanged = Mutant(path, "", scripts.read_source(path), path)
    assert by_promise(traces, unchanged)
    assert first_failure(own_server, traces, unchanged) is None


def test_every_excuse_is_for_one_mutant_that_exists():
    assert sorted(name for name in map(str, MUTANTS) if name in EQUIVALENT) == sorted(EQUIVALENT)


def test_comparisons_are_found_in_code_and_not_in_comments_or_strings():
    source = "if a<b then -- c == d\n  return 'e > f' ~= g\nend"
    assert [mutant.line for mutant in mutants_of("module", source)] == [
        "if a<=b then -- c == d",
        "if a>=b then -- c == d",
        "return 'e > f' == g",
    ]


def test_probes_find_the_operands_of_comparisons():
    source = "-- a < b\nlocal x = f(a, b).c + 1 <= -g[1]\n  .. 'z'\nh(not y == (z), math.min(a, b))"
    assert with_probes("m", source).partition("reach('m')\n")[2].splitlines() == [
        "local x = probe_comparison('m@33', f(a, b).c + 1 , '<=', -g[1]",
        "  .. 'z')",
        "h(probe_comparison('m@59', not y , '==', (z)), probe_choice('m@67', math.min, a, b))",
    ]
