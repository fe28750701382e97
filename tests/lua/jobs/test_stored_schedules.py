"""Schedules that callers store, and the scripts by which workers fire them."""

import pytest

from tests.lua.authority_driver import Secured
from tests.lua.driver import HOUR, START, SUCCEED
from tests.lua.flow_driver import Flows, draft
from tests.lua.lease.test_clock_correction import correct, step_back
from transit_redis import NotGranted
from transit_redis.store.stored_schedules import Stored

MIB = 2**20


class Schedules(Flows):
    def put(self, name="a", payload=b"payload", *, every=1000, overlap=0, **options):
        job = () if payload is None else draft(payload, start=0, **options)
        timing = f"\tUTC\t{every}"
        return self.script("put_schedule", job, name=name, timing=timing, overlap=overlap).decode()

    def change(self, action, name="a"):
        return self.script("change_schedule", name=name, action=action).decode()

    def page(self, count=1000):
        """Returns the last name if more may follow, and the schedules."""
        return self.script("read_schedules", count=count, **{"from": "-", "to": "+"})[1:]

    def get(self):
        return Stored.read(*self.page()[1][0])

    def due(self, spread=0):
        return dict(self.script("list_due_schedules", spread=spread)[1])

    def fire(self, tick, following, records=None):
        """Fires the tick of each schedule that is due, and returns those that were skipped."""
        records = self.due() if records is None else records
        rest = [field for pair in records.items() for field in (*pair, tick, following)]
        return self.script("fire_stored_schedules", rest)

    def admitted(self):
        return int(self.queue.redis("HGET", "counters", "admitted") or 0)


def test_a_tick_fires_once_when_it_is_due(queue):
    here, tick = Schedules(queue), START + 1000
    assert (here.put(), queue.redis("EXISTS", "errand")) == ("done", 1)
    here.fire(0, tick)
    queue.now = tick - 1
    assert (here.due(), here.admitted()) == ({}, 0)
    wait, *_, is_due = here.script("poll_outbox", take="all")
    assert (wait, is_due) == (1, 0)
    queue.now = tick
    assert here.script("poll_outbox", take="all")[-1] == 1
    records = here.due()
    assert [here.fire(tick, tick + 1000, records) for _ in range(2)] == [[], []]
    (local,), stored = here.claim(), here.get()
    assert (stored.last_tick, stored.counts_from, stored.skipped) == (tick, tick, 0)
    assert (stored.last_job.local.encode(), here.due()) == (local, {})
    assert queue.redis("HGET", "pacts", local).startswith(b"t\t\t%d\t" % tick)


def test_no_tick_fires_early_or_in_another_queue(queue):
    here = Schedules(queue)
    here.put()
    here.fire(START + 1, START + 2)
    Schedules(queue.beside("other")).fire(START, START + 2)
    assert (here.get().last_tick, list(here.due())) == (0, [b"a"])


@pytest.mark.parametrize(("overlap", "skipped"), [(0, 1), (1, 0)])
def test_a_tick_is_skipped_while_the_last_job_is_unfinished(queue, overlap, skipped):
    here = Schedules(queue)
    here.put(overlap=overlap)
    here.fire(START, START + 1)
    here.put(payload=b"edited", overlap=overlap)
    queue.now += 1
    assert here.fire(START + 1, START + 2) == [[b"a", START + 1]] * skipped
    queue.tell(SUCCEED, queue.claim(2))
    queue.now += 1
    assert here.fire(START + 2, START + 3) == []
    assert (here.get().skipped, here.admitted()) == (skipped, 3 - skipped)


def test_an_edit_that_keeps_the_timing_keeps_the_next_tick(queue):
    here = Schedules(queue)
    here.put()
    here.fire(0, START + 1000)
    queue.now += 10
    here.put(payload=b"edited")
    assert (here.due(), here.get().counts_from, here.get().payload) == ({}, START, b"edited")


@pytest.mark.parametrize(("elapsed", "fired"), [(999, 0), (1000, 1)])
def test_a_tick_that_was_due_outlasts_changes_of_the_timing(queue, elapsed, fired):
    here = Schedules(queue)
    here.put()
    here.fire(0, START + 1000)
    queue.now += elapsed
    here.put(payload=None, every=5000)
    here.put(payload=None, every=6000)
    here.fire(0, START + HOUR)
    assert (here.admitted(), here.get().counts_from) == (fired, queue.now)


def test_only_a_schedule_of_the_same_queue_has_jobs_to_keep(queue):
    here = Schedules(queue)
    assert here.put(payload=None) == "missing"
    here.put()
    here.fire(START, START + 1)
    there = Schedules(queue.beside("other"))
    assert (there.put(payload=None), there.put()) == ("missing", "done")
    assert (here.get().queue, here.get().last_job) == ("other", None)


def test_a_schedule_is_paused_resumed_and_deleted(queue):
    here = Schedules(queue)
    here.put()
    assert [here.change(each) for each in ("resume", "pause", "pause")] == [
        "unchanged",
        "done",
        "unchanged",
    ]
    queue.now += HOUR
    assert (here.due(), here.get().is_paused) == ({}, True)
    assert (here.change("resume"), list(here.due())) == ("done", [b"a"])
    assert here.get().counts_from == queue.now
    assert (here.change("delete"), here.change("delete")) == ("done", "missing")
    queue.sweep()
    assert not queue.dump().keys() & {"schedules", "schedule_ticks", "schedule_names"}
    assert not here.processes.has_recorded_a_loss()


def test_a_name_that_workers_declare_is_refused(queue):
    here = Schedules(queue)
    here.tick(START)
    assert (here.put("s"), here.change("pause", "s")) == ("declared", "declared")


def test_a_schedule_belongs_to_those_who_may_use_its_queue(queue):
    here, realm = Schedules(queue), Secured(queue)
    Schedules(queue.beside("other")).put()
    realm.add("sender", "send queue:q", "read queue:q")
    with realm.acting("sender"):
        for act in (here.put, lambda: here.change("delete")):
            with pytest.raises(NotGranted, match="queue 'other'"):
                act()
        assert here.page() == [None, []]


def test_a_page_has_a_bounded_number_of_schedules_and_bytes(queue):
    here = Schedules(queue)
    here.put("a", bytes(MIB - len(draft(start=0)[0]) - 1))
    here.put("b")
    assert [(here.page(count)[0], len(here.page(count)[1])) for count in (1, 2)] == [
        (b"a", 1),
        (None, 2),
    ]
    here.put("c")
    assert here.page()[0] == b"b"


def test_a_call_fires_a_bounded_number_of_bytes(queue):
    here = Schedules(queue)
    here.put("a", bytes(MIB))
    here.put("b")
    here.fire(START, START + 1)
    assert list(here.due()) == [b"b"]


def test_workers_choose_different_pages_of_many_due_schedules(queue):
    here = Schedules(queue)
    here.put("200")
    record = here.due()[b"200"]
    queue.redis("ZADD", "schedule_ticks", *(word for n in range(400) for word in (0, f"{n:03}")))
    queue.redis("HSET", "schedules", *(word for n in range(400) for word in (f"\2{n:03}", record)))
    assert [min(here.due(spread)) for spread in range(3)] == [b"000", b"200", b"000"]


@pytest.mark.parametrize("key", ["schedule_ticks", "schedule_names", "schedules"])
def test_a_sweep_notices_an_evicted_key(queue, key):
    here = Schedules(queue)
    here.put()
    assert (queue.sweep(), here.processes.has_recorded_a_loss()) == (False, False)
    queue.redis("DEL", key)
    queue.sweep()
    assert here.processes.has_recorded_a_loss()
    here.put()
    assert list(here.due()) == [b"a"]


def test_a_schedule_that_counts_from_a_fast_clock_is_restarted(queue):
    here, now = Schedules(queue), START + HOUR
    queue.now = now
    here.put("right")
    queue.now += 2 * HOUR
    here.put("fast")
    here.fire(0, queue.now + 1000)
    step_back(queue)
    assert correct(queue) > 0
    assert (list(here.due()), here.get().counts_from) == ([b"fast"], now)
