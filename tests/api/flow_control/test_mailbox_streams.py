"""Mailbox streams under `drain`. tests/worker/test_mailbox_streams.py has other clients."""

import json
from dataclasses import dataclass, field
from datetime import time

import pytest
import redis

from tests.api.jobs.tasks import admitted, recorder
from transit_redis import Conflict, JobFailed, Turn
from transit_redis.testing import drain

ONLY = ["apart"]


@pytest.fixture
def xadd(app, server):
    """Adds an entry to a queue's stream, and returns its id. Lists and dicts become JSON."""

    def add(queue="default", **fields):
        texts = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in fields.items()}
        entry_id = producer.xadd(app.open_mailbox(queue), texts)
        return entry_id.decode()

    with redis.Redis.from_url(server.url) as producer:
        yield add


@pytest.fixture
def cart(app):
    @app.process
    @dataclass
    class Cart:
        items: list[int] = field(default_factory=list)

        def put(self, turn: Turn, item: int):
            self.items.append(item)

    return app.spawn(Cart(), name="cart")


def test_entries_become_jobs_in_order_and_leave_the_stream(app, xadd, call):
    _, seen = recorder(app)
    entries = [xadd(task="record", args=[n]) for n in range(100)]
    assert [(each.queue, each.backlog) for each in call(app.mailboxes)] == [("default", 100)]
    drain(app)
    assert (seen, app.mailboxes()[0].backlog) == (list(range(100)), 0)
    assert app.find_job(entries[42]).result() == 42


def test_any_json_arrives_as_it_was_written(app, xadd):
    _, seen = recorder(app)
    values = [2**70, -(2**63), 1e300, "é\0", {"": [None, True]}, [[], {}]]
    for value in values:
        xadd(task="record", args=[value])
    drain(app)
    assert seen == values


def test_a_job_has_its_tasks_options_and_annotations_and_the_entrys_options(app, xadd):
    @app.task(name="minute", queue="times", key=lambda at: at.hour, priority=3)
    def minute(at: time):
        return at.minute

    entry = xadd(task="minute", kwargs={"at": "09:03"}, options={"delay": 5})
    drain(app)
    info = app.find_job(entry).info()
    assert (info.status, info.queue, info.key, info.priority) == ("scheduled", "times", "9", 3)
    drain(app, fast_forward=True)
    assert app.find_job(entry).result() == 3


def test_a_key_keeps_the_streams_order_among_entries_of_all_kinds(app, xadd):
    _, seen = recorder(app, queue="far", key="k")
    options = [{}, {"idempotency_key": "a"}, {"priority": 9}, {}, {"idempotency_key": "b"}, {}]
    for number, each in enumerate(options):
        xadd(task="record", args=[number], options=each)
    drain(app)
    assert seen == [0, 1, 2, 3, 4, 5]


def test_entries_with_one_idempotency_key_make_one_job(app, xadd):
    recorder(app)
    first, _ = (xadd(task="record", args=[1], options={"idempotency_key": "k"}) for _ in range(2))
    drain(app)
    assert (admitted(app), app.find_job(first).result()) == (1, 1)


def test_messages_reach_a_process_in_order_by_name_or_by_pid(app, xadd, cart):
    xadd(process="cart", method="put", args=[1])
    for _ in range(2):
        xadd(process=cart.pid, method="put", args=[2], options={"idempotency_key": "k"})
    xadd(process="cart", method="put", kwargs={"item": 3})
    drain(app)
    assert cart.state().items == [1, 2, 3]


def test_a_message_with_a_key_does_not_pass_those_that_wait_for_room(app, xadd):
    @app.process(mailbox_limit=5)
    @dataclass
    class Narrow:
        items: list[int] = field(default_factory=list)

        def put(self, turn: Turn, item: int):
            self.items.append(item)

    narrow = app.spawn(Narrow())
    for number in range(60):
        options = {"idempotency_key": str(number)} if number % 20 == 19 else {}
        xadd(process=narrow.pid, method="put", args=[number], options=options)
    drain(app, fast_forward=True)
    assert narrow.state().items == list(range(60))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"args": "[]"}, "either the field task"),
        ({"task": "record", "arg": "[]"}, "field 'arg'"),
        ({"task": "record", "args": "[1"}, "args must be an array"),
        ({"task": "record", "args": "[" * 100_000}, "args must be an array"),
        ({"task": "record", "args": ["x" * 2**24]}, "16 MiB"),
        ({"task": "record", "kwargs": "[]"}, "kwargs must be an object"),
        ({"task": b"\xff"}, "not UTF-8"),
        ({"task": ""}, "task"),
        ({"task": "record", "options": {"priority": "high"}}, "priority"),
        ({"task": "record", "options": {"queue": "other"}}, "no other can be chosen"),
        ({"process": "nobody", "method": "put"}, "nobody"),
        ({"process": "cart", "method": "drop"}, "drop"),
        ({"process": "cart", "method": "put", "args": [1, 2]}, "argument"),
        ({"queue": "other", "process": "cart", "method": "put", "args": [1]}, "its own queue"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_entry_becomes_a_failed_job_and_blocks_nothing(app, xadd, cart, fields, words):
    _, seen = recorder(app)
    queue = fields.get("queue", "default")
    xadd(queue, task="record", args=[1])
    entry = xadd(**fields)
    xadd(queue, task="record", args=[2])
    drain(app)
    assert (seen, cart.state().items) == ([1, 2], [])
    with pytest.raises(JobFailed, match=words) as caught:
        app.find_job(entry).result()
    assert entry in str(caught.value)


def test_a_job_waits_for_a_worker_that_has_its_task(app, xadd):
    entry = xadd(task="late", args=[1])
    drain(app)
    _, seen = recorder(app, "late", key="k")
    drain(app)
    assert (seen, app.find_job(entry).info().key) == ([1], "k")


def test_only_an_empty_stream_is_closed(app, xadd, call):
    recorder(app)
    xadd(task="record")
    with pytest.raises(Conflict, match="has entries"):
        call(app.close_mailbox, "default")
    drain(app)
    assert [call(app.close_mailbox, "default") for _ in range(2)] == [True, False]
    assert app.mailboxes() == []
