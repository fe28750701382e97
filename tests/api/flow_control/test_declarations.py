"""What cannot work is refused where it is declared."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.api.jobs.tasks import recorder
from transit_redis import App, Invalid, TooLarge
from transit_redis.api.app import runtime_of

ONLY = ["fakeredis"]


async def async_key(value): ...


BAD_OPTIONS = [
    *[({"rate": r}, "rate must be like") for r in (5, "5", "0/s", "-1/s", "1/0s", "1/week", "")],
    ({"rate": "2000000/s"}, "million a second"),
    ({"rate": "1/400d"}, "one a year"),
    ({"rate_key": "api"}, "Give the rate too"),
    *[({"concurrency": n}, "concurrency") for n in (0, -1, 1.5, True, "2")],
    *[({"key": key}, "key must") for key in ("", 1.5, True, ["a"])],
    ({"key": async_key}, "async function"),
    ({"key": lambda tenant, user: 1}, r"does not fit record.*\(value\)"),
    ({"unique": lambda: 1}, "unique function"),
    ({"unique": ""}, "unique must"),
    ({"debounce": 0}, "debounce"),
    ({"debounce": 1, "unique": True}, "unique keeps the first"),
    ({"debounce": 1, "delay": 1}, "when the job starts"),
    ({"debounce": 1, "concurrency": 2}, "must be 1"),
    ({"debounce": 10, "expires": 5}, "could never run"),
    *[({"after": after}, "after takes jobs") for after in ("nonsense", 5, [None], b"id")],
    ({"allow_failed": 1}, "True or False"),
    ({"rate_limit": "1/s"}, "Did you mean 'rate'"),
]


@pytest.mark.parametrize(("options", "cause"), BAD_OPTIONS)
def test_bad_options_are_refused_by_task_and_by_using(app, options, cause):
    with pytest.raises(Invalid, match=cause):
        recorder(app, **options)
    assert runtime_of(app).catalog.definitions == {}
    with pytest.raises(Invalid, match=cause):
        recorder(app)[0].using(**options)


def test_after_is_for_one_enqueue_of_bounded_size(app):
    record = recorder(app, debounce=1)[0]
    job = record.enqueue()
    with pytest.raises(Invalid, match="Give it to using"):
        recorder(app, "other", after=job)
    with pytest.raises(Invalid, match="cannot hold together"):
        record.using(after=job)
    with pytest.raises(TooLarge, match="in stages"):
        record.using(debounce=None, after=[job] * 20_001)


@pytest.mark.parametrize(
    ("timing", "cause"),
    [
        ({}, "either cron or every"),
        ({"cron": "* * * * *", "every": 1}, "either cron or every"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "* * *"}, "number of fields"),
        ({"cron": ""}, "number of fields"),
        ({"cron": "@reboot"}, "not one of @hourly"),
        ({"cron": "0 22-2/0 * * *"}, "bad hour"),
        ({"cron": "0 24-2 * * *"}, "bad hour"),
        ({"cron": "0 0 * * FRI-JAN"}, "bad day-of-week"),
        ({"cron": "0 0 * * 8-1"}, "bad day-of-week"),
        ({"cron": "9" * 5000 + " * * * *"}, "too long"),
        ({"cron": "*/0 * * * *"}, "bad minute"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": 5}, "cron must be a line"),
        *[
            ({"cron": "@daily", "tz": tz}, "tz must name")
            for tz in ("Mars/Base", "", "Europe", 2, timezone(timedelta(hours=2)))
        ],
        ({"every": 60, "tz": "UTC"}, "no time zone"),
        *[({"every": every}, "every") for every in (0, -1, 0.01, "1h", float("nan"))],
        ({"every": 60, "overlap": "no"}, "True or False"),
        ({"every": 60, "name": ""}, "name"),
    ],
)
def test_a_bad_schedule_is_refused(app, timing, cause):
    with pytest.raises(Invalid, match=cause):
        recorder(app)[0].schedule(**timing)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delay": 1}, "delay or at"),
        ({"debounce": 1}, "debounce"),
        ({"idempotency_key": "k"}, "idempotency_key"),
        ({"expires": datetime(2100, 1, 1, tzinfo=UTC)}, "not at an instant"),
    ],
)
def test_a_schedule_refuses_options_that_are_for_one_job(app, options, cause):
    with pytest.raises(Invalid, match=cause):
        recorder(app)[0].using(**options).schedule(every=60)


def test_a_schedule_needs_arguments_that_fit_and_a_name_of_its_own(app):
    record = recorder(app)[0]
    with pytest.raises(Invalid, match="do not fit"):
        record.schedule(every=60)(1, 2)
    for _ in range(2):
        record.schedule(every=60, name="report")(1)
    for every, value in [(61, 1), (60, 2)]:
        with pytest.raises(Invalid, match="Two schedules are named 'report'"):
            record.schedule(every=every, name="report")(value)


async def never_yields(): ...


async def async_middleware_without_a_yield(step): ...


@pytest.mark.parametrize(
    ("register", "function", "cause"),
    [
        (App.lifespan, lambda app: None, "takes no arguments"),
        (App.lifespan, never_yields, "must yield once"),
        (App.middleware, lambda: None, "takes the step"),
        (App.middleware, async_middleware_without_a_yield, "yield"),
    ],
)
def test_a_bad_hook_is_refused(app, register, function, cause):
    with pytest.raises(Invalid, match=cause):
        register(app, function)
