"""The tests bite: each small fault in the Lua makes one of them fail.

The checks are the tests of this folder and of tests/scripts that need nothing but a `queue`. When a
new mutant survives, add such a test for the boundary that it moves.
"""

import functools
import importlib
import inspect
import itertools
import pkgutil

import pytest

import tests.lifecycle
import tests.scripts
from tests.lifecycle.mutants import Mutant, all_mutants, mutants_of, with_fuel
from tests.scripts.driver import Queue
from tests.support.servers import Server
from transit_redis import App, Unavailable, Uncertain
from transit_redis.store import scripts

EQUIVALENT = {
    "claim: if passed >= 0 then": "trimming nothing changes nothing",
    "moves: while position < #history do": "no entry is one byte long",
    "moves: if after ~= target or before == source then": "one `after` has only one `before`",
    "places: line = spec.priority >= 0 and 'high' or 'low'": "priority 0 has returned already",
    "scripts/exchange: while position < #ARGV do": "every order is followed by an id",
    "scripts/exchange: local work = wait == 0 or (busy and wait >= 0 and wait < POLL_INTERVAL)": (
        "a wait of 0 has been decided already"
    ),
}

MUTANTS = all_mutants()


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
    for package in (tests.lifecycle, tests.scripts):
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            for name, test in vars(importlib.import_module(found.name)).items():
                for case in cases_of(test) if name.startswith("test_") else []:
                    if inspect.signature(test).parameters.keys() == {"queue", *case}:
                        yield functools.partial(test, **case)


@pytest.fixture(scope="module")
def checks():
    return list(find_checks())


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("mutants"))
    yield server
    server.kill()


@pytest.fixture
def first_failure(own_server, checks, monkeypatch):
    """Runs the checks on the Lua with one module replaced. Returns what the first to fail said."""

    def attempt(mutant):
        original = scripts.read_source

        def read(name):
            return with_fuel(mutant.source if name == mutant.module else original(name))

        @functools.cache
        def load(name, shebang):
            return scripts.link(read(f"scripts/{name}"), shebang=shebang, read=read)

        monkeypatch.setattr(scripts, "read_source", read)
        monkeypatch.setattr(scripts, "load", load)
        # A mutant that does not compile would be caught for the wrong reason.
        own_server.redis.script_load(
            scripts.link(read(mutant.module), shebang=True, read=read).source
        )
        for check in checks:
            own_server.redis.flushall()
            try:
                with App(own_server.url) as app:
                    check(Queue(app))
            except (Exception, pytest.fail.Exception) as error:
                assert not isinstance(error, Unavailable | Uncertain), "the server is the cause"
                # Neighbouring mutants tend to fall to the same check.
                checks.insert(0, checks.pop(checks.index(check)))
                return f"{check.func.__name__}: {error!r}"
        return None

    return attempt


def test_the_unmutated_lua_passes_every_check(first_failure, checks):
    assert len(checks) > 100
    assert first_failure(Mutant("claim", "", scripts.read_source("claim"))) is None


@pytest.mark.parametrize("mutant", MUTANTS, ids=str)
def test_a_check_notices(first_failure, mutant):
    failure = first_failure(mutant)
    if str(mutant) in EQUIVALENT:
        assert failure is None, "It is not equivalent after all."
    else:
        assert failure, "No check noticed this change."


def test_every_excuse_is_for_one_mutant_that_exists():
    assert sorted(name for name in map(str, MUTANTS) if name in EQUIVALENT) == sorted(EQUIVALENT)


def test_comparisons_are_found_in_code_and_not_in_comments_or_strings():
    source = "if a<b then -- c == d\n  return 'e > f' ~= g\nend"
    assert [mutant.line for mutant in mutants_of("module", source)] == [
        "if a<=b then -- c == d",
        "if a>=b then -- c == d",
        "return 'e > f' == g",
    ]
