"""The structure of the Lua, as lua/README.md states it: layers, hubs and the owners of formats."""

import graphlib
import re
from collections import Counter

import pytest

from tests.support.workers import ROOT

# Lowest first. A file may require the modules of its own layer and of those below.
LAYERS = [
    {"lifecycle"},
    {"base"},
    {"access"},
    {"requests"},
    {"queue"},
    {"metrics"},
    {"lease", "jobs", "flow_control", "workflows", "processes", "outbox", "steps"},
    {"migration", "upkeep"},
    {"scripts"},
]
HUBS = {"queue/transition", "outbox/delivery"}
PURE = {"lifecycle", "processes/turns", "steps/journal_rules"}

# The modules that take text apart, each with the format that it owns.
OWNERS = {
    "access/grants": "principals, access tokens, grants and scopes",
    "base/durability": "the durability setting",
    "base/epochs": "watermarks and past epochs",
    "base/identifiers": "ids",
    "base/netstring": "netstrings",
    "base/partition": "instants",
    "base/publish": "the record of a refused notification",
    "base/server": "the reply to INFO",
    "flow_control/holds": "what a job holds",
    "flow_control/key_batches": "a shared slot",
    "flow_control/limit_settings": "a limit's settings",
    "flow_control/limit_terms": "a job's limits",
    "flow_control/limit_waiters": "a waiter of a limiter",
    "flow_control/limiters": "a limiter's state",
    "flow_control/permits": "a job's permits",
    "jobs/mailbox_streams": "the reservation of a mailbox stream",
    "jobs/on_failure": "the option on_failure in a header",
    "jobs/stored_schedules": "a stored schedule",
    "flow_control/unique": "the owner of a unique key",
    "jobs/by_name": "the mark and the index of jobs by name",
    "jobs/idempotency_records": "the idempotency record of an enqueue",
    "flow_control/key_order": "where a key's dependants came from",
    "jobs/declared_schedules": "a client's report of a schedule",
    "jobs/schedule_sets": "a schedule set, and a record's list of sets",
    "jobs/schedules": "a schedule record",
    "jobs/watchers": "the watchers of a job",
    "lease/claim": "the sources of a claim",
    "lease/claimed": "the cached reply of an exchange",
    "lease/starts": "an early outcome",
    "metrics/run_times": "run times",
    "metrics/samples": "a sample",
    "outbox/backpressure": "a hold",
    "outbox/outbox": "an output",
    "outbox/outcomes": "an outcome",
    "outbox/undelivered": "an undelivered output",
    "processes/commit": "a proposal",
    "processes/mailbox": "an input",
    "processes/names": "a bound name",
    "processes/processes": "a process's record",
    "processes/replies": "a call",
    "processes/resources": "a resource",
    "processes/retirement": "the name that a process was spawned with",
    "processes/spawn": "the parameters of a spawn",
    "processes/timers": "a timer field",
    "queue/attempts": "an attempt history",
    "queue/entries": "an entry's state",
    "queue/indexes": "wait lists",
    "queue/packed_jobs": "a bucket, and members of the indexes of finished jobs",
    "queue/records": "an entry's record",
    "queue/reports": "a stored report",
    "queue/shared_leases": "a shared lease",
    "queue/tickets": "the ticket in a state",
    "queue/wait_lists": "the wait list and the ticket in a state",
    "queue/wakeup": "a route",
    "requests/reply_cache": "a cached reply",
    "scripts/access/edit_principal": "its own list of hashes",
    "steps/attempt_logs": "a worker's log",
    "steps/inbox": "an item of an inbox",
    "steps/journals": "the head of a journal",
    "steps/maps": "a map",
    "steps/parts": "a part of a journal",
    "steps/suspension": "what a suspended job waits for",
    "flow_control/stopping": "the name of a cancelled job's lease",
    "workflows/claimed_results": "the dependency results that go with a claim",
    "workflows/dependants": "a dependant",
    "workflows/dependencies": "a dependency result",
    "workflows/pins": "a pinned outcome",
    "workflows/result_requests": "the first line of `after`",
}

SOURCES = {
    str(path.relative_to(ROOT / "lua").with_suffix("")): re.sub(r"(?m)^ *--.*$", "", text)
    for path in sorted((ROOT / "lua").rglob("*.lua"))
    for text in [path.read_text()]
}
REQUIRES = {name: re.findall(r"require\('(.*?)'\)", code) for name, code in SOURCES.items()}
MODULES = [name for name in SOURCES if not name.startswith("scripts/")]


def layer(name):
    (number,) = (n for n, folders in enumerate(LAYERS) if name.split("/")[0] in folders)
    return number


def test_only_a_hub_requires_a_higher_layer():
    upward = [
        (name, other)
        for name in SOURCES.keys() - HUBS
        for other in REQUIRES[name]
        if layer(other) > layer(name)
    ]

    assert upward == []


def test_every_cycle_goes_through_a_hub():
    without_hubs = {name: REQUIRES[name] for name in SOURCES.keys() - HUBS}

    assert set(graphlib.TopologicalSorter(without_hubs).static_order()) == set(SOURCES)


@pytest.mark.parametrize("hub", sorted(HUBS))
def test_each_hub_is_needed_to_break_a_cycle(hub):
    graph = {name: REQUIRES[name] for name in SOURCES.keys() - (HUBS - {hub})}

    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


def test_every_module_is_required_and_no_script_is():
    assert {other for others in REQUIRES.values() for other in others} == set(MODULES)


@pytest.mark.parametrize("name", sorted(PURE))
def test_a_mirror_of_the_python_core_stands_alone(name):
    assert not re.search(r"\b(require|redis|keys|args|ARGV)\b", SOURCES[name])


def test_a_module_goes_by_the_name_of_its_file():
    """The bundler prunes functions by that name, so it would drop one that is called by another."""
    misnamed = [
        (name, line)
        for name, code in SOURCES.items()
        for line in re.findall(r".*require\(.*", code)
        if not re.fullmatch(r"local (\w+) = require\('(\w+/)?\1'\)", line)
    ]

    assert misnamed == []


@pytest.mark.parametrize("are_scripts", [False, True])
def test_no_two_modules_or_scripts_share_a_name(are_scripts):
    names = Counter(
        name.split("/")[-1] for name in SOURCES if name.startswith("scripts/") == are_scripts
    )

    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_owner_of_a_format_takes_text_apart():
    """Any file may parse its own arguments."""
    parses = re.compile(r"string\.(match|gmatch|find|gsub)\((?!args\.|ARGV\[)")

    assert {name for name, code in SOURCES.items() if parses.search(code)} == set(OWNERS)


def test_every_file_starts_by_saying_what_it_is():
    opening = re.compile(r"(-- flags: .+\n)?-- [A-Z]")

    assert [
        name for name in SOURCES if not opening.match((ROOT / f"lua/{name}.lua").read_text())
    ] == []
