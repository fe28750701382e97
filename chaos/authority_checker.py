"""Judges revokes and handoffs. Like `checker`, it imports nothing from Transit.

revoke   principal time                 A revoke of its execute returned. It is never granted again
handoff  process owner began returned
acted    token principal time           A held job's attempt was about to return

A turn logs `by/principal/time` as it runs, so it committed later than that, if it did.
"""

from collections import defaultdict
from collections.abc import Iterator

from chaos.checker import Check, Facts


def nothing_after_a_revoke(facts: Facts) -> Iterator[str]:
    revoked = {principal: float(time) for principal, time in facts.rows("revoke")}
    results = facts.results
    acts = [(f"turn {turn} of {process}", *by) for process, turn, *by in facts.entries("by")]
    acts += [(results[token], *by) for token, *by in facts.rows("acted") if token in results]
    for what, principal, time in acts:
        if principal in revoked and (late := float(time) - revoked[principal]) > 0:
            yield f"{what} stood, though {principal} ran it {late:.3f} s after its revoke"


def only_the_owner_commits(facts: Facts) -> Iterator[str]:
    handoffs = defaultdict(list)
    for process, owner, began, returned in facts.rows("handoff"):
        handoffs[process].append((float(returned), float(began), owner))
    for process, turn, principal, stamp in facts.entries("by"):
        time, known = float(stamp), sorted(handoffs[process])
        settled = [owner for returned, _, owner in known if returned < time][-1:]
        under_way = [owner for returned, began, owner in known if began <= time <= returned]
        if settled and principal not in settled + under_way:
            yield f"{principal} committed turn {turn} of {process}, whose owner was {settled[0]}"


CHECKS: list[Check] = [nothing_after_a_revoke, only_the_owner_commits]
