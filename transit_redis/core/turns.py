"""Whether a turn may commit. `lua/turns.lua` mirrors it, and the commit script obeys the mirror."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

from transit_redis.core.mail import Process

InputKind: TypeAlias = Literal["present", "withdrawn", "missing"]


class Refusal(StrEnum):
    """Each publishes nothing at all."""

    RETIRED = "retired"
    GENERATION = "generation"
    DENIED = "denied"
    CUTOFF = "cutoff"
    REVISION = "revision"
    INPUT = "input"
    LOST = "lost"
    WITHDRAWN = "withdrawn"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Refusal.RETIRED: "the process has retired",
    Refusal.GENERATION: "another claim has taken the process over",
    Refusal.DENIED: "this worker's principal lacks a grant that it needs",
    Refusal.CUTOFF: "the process's lifetime has ended",
    Refusal.REVISION: "the state that it started from is no longer the committed one",
    Refusal.INPUT: "its input is not the next one",
    Refusal.LOST: "Redis has lost the process or its input",
    Refusal.WITHDRAWN: "its input, a timer, has been cancelled",
}


@dataclass(frozen=True, slots=True)
class Proposal:
    position: int
    """Of the input that it consumes."""
    turns: int
    """The state revision that it started from."""
    input: InputKind
    """What it found at that position."""
    is_first: bool
    """Whether it is the first turn since the claim, the one that the claim authorised."""


@dataclass(frozen=True, slots=True)
class Standing:
    is_holder: bool
    """The lifecycle's word on the retainer, which carries the generation."""
    is_permitted: bool
    """Whether the caller may execute the process now."""


def standing_refusal(process: Process, standing: Standing) -> Refusal | None:
    if process.status == "retired":
        return Refusal.RETIRED
    if not standing.is_holder:
        return Refusal.GENERATION
    if not standing.is_permitted:
        return Refusal.DENIED
    return None


def refusal(
    process: Process, proposal: Proposal, standing: Standing, stored: InputKind, now: int
) -> Refusal | None:
    if found := standing_refusal(process, standing):
        return found
    is_settling = proposal.is_first and now < process.cutoff + process.window
    if process.cutoff > 0 and now >= process.cutoff and not is_settling:
        return Refusal.CUTOFF
    if proposal.turns != process.turns:
        return Refusal.REVISION
    if proposal.position != process.consumed + 1 or proposal.position > process.admitted:
        return Refusal.INPUT
    if stored == "missing":
        return Refusal.LOST
    if stored != proposal.input:
        return Refusal.WITHDRAWN
    return None
