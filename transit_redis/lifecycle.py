"""What a pact's state means. A pact is anything that a worker can claim.

This module reads no clock, does no I/O and mints nothing: instants (integer milliseconds) and the
retainer, the token that proves who holds a pact, are arguments. `lua/lifecycle.lua` mirrors it.
"""

from dataclasses import dataclass
from typing import TypeAlias

from transit_redis.core.errors import NotCurrentHolder

__all__ = [
    "MAX_INSTANT",
    "Available",
    "Deferred",
    "Held",
    "NotCurrentHolder",
    "Settled",
    "State",
    "is_claimable",
    "lease_expiry",
    "on_claim",
    "on_heartbeat",
    "on_release",
    "on_settle",
]

MAX_INSTANT = 2**53 - 1
"""The end of the range in which Lua's numbers are exact."""


@dataclass(frozen=True, slots=True)
class Available:
    """Anyone may claim it."""


@dataclass(frozen=True, slots=True)
class Held:
    """The bearer of `retainer` has it, and nobody else may claim it through `expiry`."""

    retainer: str
    expiry: int


@dataclass(frozen=True, slots=True)
class Deferred:
    """Anyone may claim it from `reclaimable_at` on."""

    reclaimable_at: int


@dataclass(frozen=True, slots=True)
class Settled:
    """It is over. The outcome is stored beside the state."""


State: TypeAlias = Available | Held | Deferred | Settled


def is_claimable(state: State, now: int) -> bool:
    if isinstance(state, Held):
        return state.expiry < now
    if isinstance(state, Deferred):
        return state.reclaimable_at <= now
    return isinstance(state, Available)


def lease_expiry(now: int, lease_millis: int) -> int:
    return min(now + lease_millis, MAX_INSTANT)


def on_claim(retainer: str, now: int, lease_millis: int) -> Held:
    return Held(retainer, lease_expiry(now, lease_millis))


def on_heartbeat(state: State, retainer: str, now: int, lease_millis: int) -> Held:
    if now > _held_by(state, retainer).expiry:
        raise NotCurrentHolder(
            "The lease has lapsed, and a heartbeat cannot revive it: claim again."
        )
    return on_claim(retainer, now, lease_millis)


def on_release(state: State, retainer: str, reclaimable_at: int) -> Deferred:
    _held_by(state, retainer)
    return Deferred(reclaimable_at)


def on_settle(state: State, retainer: str) -> Settled:
    _held_by(state, retainer)
    return Settled()


def _held_by(state: State, retainer: str) -> Held:
    if isinstance(state, Held) and state.retainer == retainer:
        return state
    raise NotCurrentHolder("This retainer does not hold the pact: claim it first.")
