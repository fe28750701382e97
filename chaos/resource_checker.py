"""Judges resources and their expiry. Like `checker`, it imports nothing from Transit.

viewed   reader writer contents       A turn got this in several reads, whether or not it committed
rerun    reader                       It was dropped between those reads
stored   writer writes contents       A client's read, after a log that had so many writes
mortal   process need earliest latest When the resource that it uses expires
status   process status began ended   Someone looked, between these times
tick     process found time           A turn that committed was running, with or without it

Contents are `key=value,...`, or `-`. A turn that writes logs `wrote/contents`, which it works out
from its state alone.
"""

from collections import defaultdict
from collections.abc import Iterator

from chaos.checker import Check, Facts

# Redis's instants are whole milliseconds.
_SLACK = 0.002


def _revisions(facts: Facts) -> dict[str, list[str]]:
    revisions: dict[str, list[str]] = defaultdict(lambda: ["-"])
    for process, _, contents in facts.entries("wrote"):
        revisions[process].append(contents)
    return revisions


def _mortals(facts: Facts) -> dict[str, tuple[bool, float, float]]:
    return {
        process: (need == "required", float(earliest) - _SLACK, float(latest) + _SLACK)
        for process, need, earliest, latest in facts.rows("mortal")
    }


def no_torn_view(facts: Facts) -> Iterator[str]:
    revisions = _revisions(facts)
    for reader, writer, contents in facts.rows("viewed"):
        if contents not in revisions[writer]:
            yield f"{reader} viewed {contents}, which {writer} never committed"


def resources_match_states(facts: Facts) -> Iterator[str]:
    revisions = _revisions(facts)
    for writer, writes, contents in facts.rows("stored"):
        if contents not in revisions[writer][int(writes) :]:
            yield f"the resource of {writer} held {contents} once it had committed {writes} writes"


def retired_only_by_expiry(facts: Facts) -> Iterator[str]:
    mortals = _mortals(facts)
    for process, status, _, ended in facts.rows("status"):
        is_required, earliest, _ = mortals.get(process, (False, 0, 0))
        if status == "retired" and not (is_required and float(ended) >= earliest):
            yield f"{process} retired, though no resource that it requires had expired"


def nothing_after_an_expiry(facts: Facts) -> Iterator[str]:
    mortals = _mortals(facts)
    for process, found, time in facts.rows("tick"):
        is_required, _, latest = mortals[process]
        if (is_required or found == "found") and (late := float(time) - latest) > 0:
            yield f"{process} committed a turn that ran {late:.3f} s after its resource expired"
    for process, status, began, _ in facts.rows("status"):
        is_required, _, latest = mortals.get(process, (False, 0, 0))
        if is_required and status != "retired" and float(began) > latest:
            yield f"{process} was {status} after a resource that it requires had expired"


CHECKS: list[Check] = [
    no_torn_view,
    resources_match_states,
    retired_only_by_expiry,
    nothing_after_an_expiry,
]
