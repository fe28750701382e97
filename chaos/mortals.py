"""Spawns processes around resources that expire, and records how each of them ends."""

import contextlib
import random
import time

from chaos.caller import Caller
from chaos.workload import Mayfly
from transit_redis import NotFound, Reads, Ref, Retired, Writes

_WATCHED = 6


class Mortals:
    def __init__(self, caller: Caller, chance: random.Random) -> None:
        self._caller, self._history, self._chance = caller, caller.history, chance
        self._refs: dict[str, Ref[Mayfly]] = {}

    def breed(self) -> None:
        """A writer, a reader that requires its resource, and one that does not."""
        resource, lifetime = f"m{len(self._refs)}", self._chance.randint(500, 2500) / 1000
        began = time.time()
        self._spawn(resource, Mayfly(resource, True), Writes(resource, lifetime=lifetime))
        bounds = f"{began + lifetime:.4f} {time.time() + lifetime:.4f}"
        self._history.write("mortal", f"{resource} required {bounds}")
        for need in ("required", "optional"):
            name, use = f"{resource}-{need}", Reads(resource, required=need == "required")
            self._history.write("mortal", f"{name} {need} {bounds}")
            # An outage can outlast the resource.
            with contextlib.suppress(NotFound):
                self._spawn(name, Mayfly(resource, False), use)
        for name in list(self._refs)[-_WATCHED:]:
            self._caller.note_status(name, self._refs[name])

    def _spawn(self, name: str, state: Mayfly, use: Reads | Writes) -> None:
        (ref,) = self._caller.write(lambda: [self._caller.app.spawn(state, resources=[use])])
        self._refs[name] = ref
        with contextlib.suppress(Retired):
            self._caller.write(lambda: [ref.send(Mayfly.tick)])

    def look_at_all(self) -> None:
        for name, ref in self._refs.items():
            self._caller.note_status(name, ref)
            ticks = self._caller.read(ref.state).ticks
            self._history.write_many("tick", (f"{name} {each}" for each in ticks))
