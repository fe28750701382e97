"""Judges flow control and workflows. Like `checker`, it imports nothing from Transit.

keyed  name key limit                     In the order of admission
offer  kind version job-id time ended     A unique or debounced enqueue was acknowledged.
                                          `ended` is a job of its key that had ended before it
after  name source...                     A job comes after these
child  name job-id parent token           That attempt of the parent enqueued a child
ran    token began ended given...         An attempt returned, and what it had been given

Only the attempt whose token became its job's result is judged. Any other may have lost its lease,
or have been claimed from a primary whose last writes were lost.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from chaos.checker import Check, Facts


class Win(NamedTuple):
    name: str
    token: str
    began: float
    ended: float
    given: list[str]


def _wins(facts: Facts) -> dict[str, Win]:
    names = facts.results
    return {
        names[token]: Win(names[token], token, float(began), float(ended), given)
        for token, began, ended, *given in facts.rows("ran")
        if token in names
    }


def _by_key(facts: Facts) -> dict[tuple[str, int], list[Win]]:
    wins, by_key = _wins(facts), defaultdict(list)
    for name, key, limit in facts.rows("keyed"):
        if name in wins:
            by_key[key, int(limit)].append(wins[name])
    return by_key


def keys_in_order(facts: Facts) -> Iterator[str]:
    for (key, limit), runs in _by_key(facts).items():
        for earlier, later in pairwise(runs if limit == 1 else ()):
            if later.began < earlier.began:
                yield f"{later.name} overtook {earlier.name}, in the key {key}"


def within_concurrency(facts: Facts) -> Iterator[str]:
    for (key, limit), runs in _by_key(facts).items():
        running: list[Win] = []
        for run in sorted(runs, key=lambda run: run.began):
            running = [*(each for each in running if each.ended > run.began), run]
            if len(running) > limit:
                yield f"{' '.join(each.name for each in running)} ran at once, in the key {key}"


def unique_while_unfinished(facts: Facts) -> Iterator[str]:
    wins = _wins(facts)
    offers = [row[2:] for row in facts.rows("offer") if row[0] == "unique"]
    for (earlier, *_), (job, time, ended) in pairwise(offers):
        if job == ended:
            yield f"{job} kept its unique key after it had ended"
        elif job != earlier and earlier in wins and float(time) < wins[earlier].ended:
            yield f"{job} was admitted while {earlier} had its unique key"


def no_update_dropped(facts: Facts) -> Iterator[str]:
    wins = _wins(facts)
    for kind, version, job, *_ in facts.rows("offer"):
        if kind == "debounced" and job in wins and int(wins[job].given[0]) < int(version):
            yield f"{job} took update {version}, and ran with {wins[job].given[0]}"


def after_its_inputs(facts: Facts) -> Iterator[str]:
    wins = _wins(facts)
    for name, *sources in facts.rows("after"):
        outcomes = [facts.outcomes.get(source, ("unfinished", "-")) for source in sources]
        is_due = all(status == "succeeded" for status, _ in outcomes)
        if name in wins and not (is_due and wins[name].given == [token for _, token in outcomes]):
            yield f"{name} ran with {wins[name].given}, after {outcomes}"
        elif is_due and name in facts.outcomes and not facts.starts[name]:
            yield f"{name} ended without starting, though all its inputs succeeded"


def children_follow_success(facts: Facts) -> Iterator[str]:
    wins = _wins(facts)
    rows = list(facts.rows("child"))
    results = {win.token for win in wins.values()}
    due = {name: token for name, _, _, token in rows if token in results}
    for name in sorted({name for name, *_ in rows}):
        if name in due and name not in facts.outcomes:
            yield f"{name} has no outcome, though its parent succeeded"
        elif name not in due and name in facts.outcomes:
            yield f"{name} was admitted, though no attempt that enqueued it succeeded"
        elif name in wins and wins[name].given != [due[name]]:
            yield f"{name} came from the attempt {wins[name].given[0]}, not from {due[name]}"


CHECKS: list[Check] = [
    keys_in_order,
    within_concurrency,
    unique_while_unfinished,
    no_update_dropped,
    after_its_inputs,
    children_follow_success,
]
