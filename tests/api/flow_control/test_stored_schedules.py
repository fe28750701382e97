"""`App.schedules`."""

from datetime import timedelta

import pytest

from tests.api.jobs.tasks import recorder
from transit_redis import Conflict, Invalid, NotFound, TooLarge
from transit_redis.api.app import runtime_of
from transit_redis.client.operations import run
from transit_redis.core.schedule_timing import Timing
from transit_redis.store import stored_schedules
from transit_redis.testing import drain

ONLY = ["apart"]


def pass_seconds(app, clock, count, step=1):
    for _ in range(count):
        clock.advance(step)
        drain(app)


@pytest.mark.parametrize("layout", ["apart", "fakeredis"])
def test_a_schedule_fires_until_it_is_deleted(app, clock, call):
    record, seen = recorder(app, queue="reports")
    call(app.schedules.put, "s", record, ["eu"], every=10)
    pass_seconds(app, clock, 3, 10)
    stored = call(app.schedules.get, "s")
    assert (stored.task, stored.queue, stored.args) == ("record", "reports", ("eu",))
    assert stored.next_at - stored.last_at == stored.every == timedelta(seconds=10)
    assert app.job(stored.last_job_id).result() == "eu"

    assert [call(app.schedules.delete, "s") for _ in range(2)] == [True, False]
    pass_seconds(app, clock, 2, 10)
    assert seen == ["eu"] * 3


def test_a_cron_line_goes_by_its_time_zone(app, clock):
    record, seen = recorder(app)
    app.schedules.put("s", record, cron="0 9 * * *", tz="Asia/Kolkata")
    due = app.schedules.get("s").next_at
    assert (due.hour, due.minute) == (3, 30)
    clock.advance_to(due - timedelta(seconds=1))
    drain(app)
    assert seen == []
    pass_seconds(app, clock, 2)
    assert seen == [None]
    app.schedules.retime("s", cron="0 10 * * *")
    assert app.schedules.get("s").tz == "Asia/Kolkata"


@pytest.mark.parametrize("when", [{"every": 10}, {"every": 5}, {"cron": "0 0 1 1 *"}])
def test_an_edit_while_a_tick_is_due_fires_that_tick_once(app, clock, when):
    record, seen = recorder(app)
    app.schedules.put("s", record, ["old"], every=10)
    drain(app)
    clock.advance_to(app.schedules.get("s").next_at)
    app.schedules.put("s", record, ["new"], **when)
    drain(app)
    app.schedules.put("s", record, ["newer"], **when)
    drain(app)
    assert len(seen) == 1


def test_only_the_latest_missed_tick_fires_and_paused_ones_never_do(app, clock, call):
    record, seen = recorder(app)
    app.schedules.put("s", record, every=10)
    pass_seconds(app, clock, 1, 100)
    assert len(seen) == 1

    assert [call(app.schedules.pause, "s") for _ in range(2)] == [True, False]
    call(app.schedules.retime, "s", every=20)
    pass_seconds(app, clock, 1, 100)
    assert (app.schedules.get("s").paused, app.schedules.get("s").next_at) == (True, None)
    assert call(app.schedules.resume, "s")
    drain(app)
    assert len(seen) == 1
    pass_seconds(app, clock, 4, 10)
    assert len(seen) == 3


@pytest.mark.parametrize(("overlap", "jobs", "skipped"), [(False, 1, 2), (True, 3, 0)])
def test_a_tick_is_skipped_while_the_last_job_is_unfinished(app, clock, overlap, jobs, skipped):
    record, seen = recorder(app)
    app.pause("default")
    app.schedules.put("s", record, every=10, overlap=overlap)
    pass_seconds(app, clock, 3, 10)
    app.resume("default")
    drain(app)
    assert (len(seen), app.schedules.get("s").skipped) == (jobs, skipped)


def test_a_trigger_keeps_the_ticks_and_the_jobs_flow_control(app, call):
    record, seen = recorder(app, key=lambda value: value)
    app.schedules.put("s", record, kwargs={"value": "k"}, every=3600)
    before = app.schedules.get("s")
    job = call(app.schedules.trigger, "s", "once")
    assert app.schedules.trigger("s", "once") == job
    assert (job.info().key, app.schedules.get("s")) == ("k", before)
    drain(app)
    assert seen == ["k"]


def test_a_schedule_by_name_gets_the_options_that_the_worker_declares(app, clock, open_app):
    sender = open_app()
    app.schedules.put("s", "late", ["v"], every=10)
    _, seen = recorder(app, "late", queue="elsewhere", key=lambda value: value)
    pass_seconds(app, clock, 1, 10)
    info = sender.job(app.schedules.get("s").last_job_id).info()
    assert (seen, info.queue, info.key) == (["v"], "elsewhere", "v")


def test_pages_list_the_names_with_a_prefix_in_order(app, call):
    record, _ = recorder(app)
    for name in ("b:2", "a", "b:10", "b:é", "c"):
        app.schedules.put(name, record, every=60)
    first = call(app.schedules.list, "b:", limit=2)
    rest = app.schedules.list("b:", cursor=first.cursor)
    assert [[each.name for each in page] for page in (first, rest)] == [["b:10", "b:2"], ["b:é"]]
    assert rest.cursor is None


def test_a_time_zone_that_this_host_lacks_stops_no_other_schedule(app, clock, caplog):
    record, seen = recorder(app)
    timing = Timing("* * * * *", "Mars/Base", 0)
    job = record.header_for_ticks(), record.encode(["mars"], {})
    run(stored_schedules.put(runtime_of(app).client, "a", "default", timing, False, job))
    app.schedules.put("b", record, ["earth"], every=60)
    pass_seconds(app, clock, 2, 60)
    assert seen == ["earth"] * 2
    assert "Upgrade the package tzdata" in caplog.text
    first, _ = app.schedules.list()
    assert (first.next_at, first.timing) == (None, "* * * * * (Mars/Base)")


def test_bad_input_stores_nothing(app):
    record, _ = recorder(app)
    for error, words, args, when in [
        (Invalid, "cron", (), {}),
        (Invalid, "cron", (), {"cron": "61 * * * *"}),
        (Invalid, "Mars", (), {"cron": "* * * * *", "tz": "Mars/Base"}),
        (Invalid, "using", (), {"every": 5, "queue": "mail"}),
        (Invalid, "evry", (), {"evry": 5}),
        (Invalid, "argument", (1, 2), {"every": 5}),
        (TooLarge, "64 KiB", ("x" * 70_000,), {"every": 5}),
    ]:
        with pytest.raises(error, match=words):
            app.schedules.put("s", record, args, **when)
    for method in ("get", "pause", "resume", "trigger"):
        with pytest.raises(NotFound, match="'s'"):
            getattr(app.schedules, method)("s")
    assert len(app.schedules.list()) == 0


def test_a_declared_schedule_keeps_its_name(app):
    record, _ = recorder(app)
    record.schedule(every=5, name="mine")()
    with pytest.raises(Conflict, match="declared in code"):
        app.schedules.put("mine", record, every=5)
