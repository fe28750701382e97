"""Spawning, and the names that processes are found by."""

import pytest

from tests.api.processes.probes import Peer, Probe, name_away_from, progress, within
from transit_redis import Conflict, Invalid, Message, NotFound, Retired
from transit_redis.testing import drain


def test_a_new_process_is_idle_with_a_copy_of_its_first_state(app, clock, call):
    first = Probe(["born"])
    ref = call(app.spawn, first, name="one", lifetime=60)
    first.log.append("later")
    info = call(ref.info)
    assert call(ref.state) == Probe(["born"])
    assert (info.pid, info.kind, info.name, info.queue) == (ref.pid, "Probe", "one", "default")
    assert (info.status, info.generation, info.revision, info.turns) == ("idle", 0, 1, 0)
    assert (info.spawned_at, (info.cutoff - clock.now).total_seconds()) == (clock.now, 60)
    assert call(app.lookup, Probe, "one") == app.ref(Probe, ref.pid) == ref


def test_a_name_in_use_is_refused_unless_exist_ok(app):
    ref = app.spawn(Probe(["first"]), name="one")
    with pytest.raises(Conflict, match="exist_ok"):
        app.spawn(Probe(), name="one")
    assert app.spawn(Probe(["second"]), name="one", exist_ok=True) == ref
    assert ref.state().log == ["first"]
    assert [each.pid for each in app.processes()] == [ref.pid]


def test_a_process_is_not_taken_for_one_of_another_class(app):
    ref = app.spawn(Probe(), name="one")
    with pytest.raises(Conflict, match="Probe"):
        app.spawn(Peer(), name="one", exist_ok=True)
    with pytest.raises(Conflict, match="Probe"):
        app.lookup(Peer, "one")
    mistaken = app.ref(Peer, ref.pid)
    for use in (mistaken.state, mistaken.info, lambda: mistaken.send(Peer.note, 1)):
        with pytest.raises(NotFound):
            use()
    assert progress(ref) == ("idle", 0, 0)


def test_rebinding_redirects_neither_a_request_nor_a_call_nor_its_reply(app, peer, call):
    caller = app.spawn(Probe(), name="caller")
    old = app.spawn(Peer(["old"]), name="callee")
    found = app.lookup(Peer, "callee")
    accepted, frozen = found.call(Peer.note, "call"), found.prepare(Peer.note, "frozen")
    heir = app.spawn(Probe())

    def ask_then_lose_the_name(turn):
        turn.call(found, Peer.note, "turn").then(Probe.heard)
        app.bind("caller", heir)

    call(app.bind, "callee", peer)
    app.submit(frozen)
    within(app, caller, ask_then_lose_the_name)
    assert (app.lookup(Peer, "callee"), app.lookup(Probe, "caller")) == (peer, heir)
    assert (accepted.result(0), old.state().log) == (2, ["old", "call", "frozen", "turn"])
    assert (caller.state().log, heir.state().log, peer.state().log) == ([("succeeded", 4)], [], [])


def test_a_freed_name_finds_nothing_and_its_process_lives_on(app):
    ref = app.spawn(Probe(), name="one")
    app.bind("one", None)
    with pytest.raises(NotFound, match="one"):
        app.lookup(Probe, "one")
    assert app.spawn(Probe(), name="one", exist_ok=True) != ref
    assert ref.info().status == "idle"


@pytest.mark.parametrize("how", ["spawned", "bound"])
def test_a_name_is_free_again_once_its_process_has_retired(app, probe, clock, how):
    name = name_away_from(app, probe)
    old = app.spawn(Probe(), name=name) if how == "spawned" else probe
    app.bind(name, old)
    assert app.spawn(Probe(), name=name, exist_ok=True) == old
    old.retire()
    with pytest.raises(Retired):
        app.lookup(Probe, name)
    with pytest.raises(Retired):
        app.bind("other", old)
    new = app.spawn(Probe(), name=name)
    clock.advance(2 * 86400)
    drain(app)  # The old one's clean-up must leave the name to the new one.
    assert app.lookup(Probe, name) == new != old


def test_a_first_message_comes_with_the_spawn_and_only_with_a_new_process(app, call):
    ref = call(app.spawn, Probe(), name="one", first=Message(Probe.note, "first"))
    app.spawn(Probe(), name="one", exist_ok=True, first=Message(Probe.note, "again"))
    ref.send(Probe.note, "second")
    drain(app)
    assert ref.state().log == ["first", "second"]


def test_a_first_message_that_does_not_fit_spawns_nothing(app):
    for first in (lambda: Message(Probe.note, 1, 2, 3), lambda: "note"):
        with pytest.raises(Invalid):
            app.spawn(Probe(), first=first())
    assert list(app.processes()) == []
