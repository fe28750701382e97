"""Transit's app with process classes added. Running this module prepares or checks a measurement.

send NAMING MESSAGES   spawn counters, `named` or `unnamed`, and share BENCH_JOBS turns out
verify MESSAGES        fail unless each of those has taken that many messages, once and in order
breed                  ask for BENCH_JOBS idle counters, which a worker then spawns
fill                   ask for a resource of BENCH_JOBS keys, which a worker then writes
touch KEYS             send its writer BENCH_JOBS messages, each about one of so many keys
"""

import functools
import json
import random
import sys
from dataclasses import dataclass
from time import monotonic

from bench.apps.exchange import SPAWNED, STARTED, publish
from bench.apps.settings import FOLDER, JOBS
from bench.apps.transit_app import app, enqueue, enqueue_many
from transit_redis import Turn, Writes

__all__ = ["app", "enqueue", "enqueue_many"]

CHILDREN_PER_TURN = 1000
KEYS_PER_TURN = 1000


@functools.cache
def note_first_turn() -> None:
    publish(FOLDER / STARTED, monotonic())


@app.process(name="bench.Counter")
@dataclass
class Counter:
    taken: int = 0
    in_order: int = 0

    def take(self, turn: Turn, number: int) -> None:
        note_first_turn()
        self.in_order += number == self.taken
        self.taken += 1


@app.process(name="bench.Parent")
@dataclass
class Parent:
    def breed(self, turn: Turn, children: int) -> None:
        for _ in range(children):
            turn.spawn(Counter())


@app.process(name="bench.Table", resources=[Writes("table")])
@dataclass
class Table:
    def fill(self, turn: Turn, first: int) -> None:
        turn.write("table").update({f"key:{n}": 0 for n in range(first, first + KEYS_PER_TURN)})

    def touch(self, turn: Turn, key: str) -> None:
        note_first_turn()
        table = turn.write("table")
        table[key] = table[key] + len(table.page(after=key, limit=10).items)


def fill() -> None:
    table = app.spawn(Table(), name="table")
    table.send_many(Table.fill, ((first,) for first in range(0, JOBS, KEYS_PER_TURN)))


def touch(keys: int) -> None:
    if (size := app.resource("table").info().size) != keys:
        sys.exit(f"the resource has {size:,} keys, not {keys:,}")
    chosen = random.Random(0).choices(range(keys), k=JOBS)
    app.lookup(Table, "table").send_many(Table.touch, ((f"key:{n}",) for n in chosen))


def send(named: bool, messages: int) -> None:
    names = (f"counter:{number}" if named else None for number in range(JOBS // messages))
    counters = [app.spawn(Counter(), name=name) for name in names]
    for counter in counters:
        counter.send_many(Counter.take, ((number,) for number in range(messages)))
    publish(FOLDER / SPAWNED, [counter.pid for counter in counters])


def verify(messages: int) -> None:
    expected = Counter(taken=messages, in_order=messages)
    for pid in json.loads((FOLDER / SPAWNED).read_text()):
        if (state := app.ref(Counter, pid).state()) != expected:
            sys.exit(f"{pid} is {state}, not {expected}")


def breed() -> None:
    litters = (min(CHILDREN_PER_TURN, JOBS - born) for born in range(0, JOBS, CHILDREN_PER_TURN))
    app.spawn(Parent()).send_many(Parent.breed, ((children,) for children in litters))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["send", "named" | "unnamed" as naming, messages]:
            send(naming == "named", int(messages))
        case ["verify", messages]:
            verify(int(messages))
        case ["breed"]:
            breed()
        case ["fill"]:
            fill()
        case ["touch", keys]:
            touch(int(keys))
        case _:
            sys.exit(__doc__)
