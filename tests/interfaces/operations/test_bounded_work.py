"""No command's work follows the number of jobs. bench/operating.py has the times."""

import itertools

import pytest

from tests.interfaces.cli.helpers import output
from tests.lua.driver import FAIL, Queue
from tests.support.servers import SCRIPT_VERBS
from transit_redis import App
from transit_redis.api.admin import bulk
from transit_redis.api.app import runtime_of
from transit_redis.client.operations import run
from transit_redis.store.monitoring import job_listing

# At a few microseconds each.
MOST_COMMANDS_IN_A_CALL = 1200
MOST_IN_A_RANGE = 2100
WHOLE_READS = {"HGETALL", "HKEYS", "HVALS", "SMEMBERS", "KEYS", "LPOS", "LREM"}
SMALL_KEYS = {"counters", "mailbox_streams", "routes", "workers"}
COMMANDS = [
    "status",
    "doctor",
    "queues list",
    "jobs list",
    "jobs list -s queued --task rare",
    "jobs list -s failed --error nothing",
    "jobs list -s failed --before 2000-01-01",
]


@pytest.fixture
def queue(start_server, realm):
    server = start_server()
    with App(server.url, realm) as app:
        queue = Queue(app)
        queue.server, queue.now = server, 10**12
        yield queue


def grow(queue, queued, failed):
    for _ in range(failed // 200):
        queue.offer(200)
        queue.tell(FAIL, queue.claim(200))
        queue.now += 1
    for _ in range(queued // 1000):
        queue.beside("backlog").offer(1000)
    queue.beside("backlog").offer(task="rare")


def calls_of(queue, act):
    """For each call that `act` makes, the commands that Redis carries out."""
    redis, calls = queue.server.redis, []
    with redis.monitor() as monitor:
        act()
        redis.echo("end")
        for event in itertools.takewhile(lambda e: e["command"] != "ECHO end", monitor.listen()):
            if event["client_type"] != "lua":
                calls.append([])
            calls[-1].append(event["command"].split(" "))
    for call in calls:
        assert len(call) <= MOST_COMMANDS_IN_A_CALL
        for verb, *words in call:
            assert verb not in WHOLE_READS or words[0].split(":")[3] in SMALL_KEYS
            if verb in ("LRANGE", "ZRANGE", "ZREVRANGE"):
                assert 0 <= int(words[2]) < int(words[1]) + MOST_IN_A_RANGE
    return [call for call in calls if call[0][0] in SCRIPT_VERBS and len(call) > 1]


def test_thrice_the_jobs_take_no_more_work(transit, queue, monkeypatch):
    monkeypatch.setattr(job_listing, "WORK_PER_PAGE", job_listing.WORK_PER_PAGE // 10)

    def work(line):
        calls = calls_of(queue, lambda: output(transit(*line.split(), url=queue.server.url)))
        # How often a script checks its server depends on timing.
        return sum(verb not in ("INFO", "OBJECT") for call in calls for verb, *_ in call)

    grow(queue, 3000, 1000)
    before = {line: work(line) for line in COMMANDS}
    grow(queue, 6000, 2000)

    for line in COMMANDS:
        # A search in a sorted set takes a step or two more.
        assert 0 < work(line) <= before[line] * 1.05, line


@pytest.mark.parametrize("action", ["retry", "cancel", "delete"])
def test_a_step_of_a_bulk_action_is_short_calls_on_a_bounded_number(queue, action, monkeypatch):
    monkeypatch.setattr(bulk, "JOBS_PER_STEP", 60)
    grow(queue, 3000, 1000)
    plan = bulk.Bulk(runtime_of(queue.app), action, "queued" if action == "cancel" else None)
    cursor, done = run(plan.start()), []

    calls = calls_of(queue, lambda: done.append(run(plan.step(cursor))[0].done))

    assert done == [60]
    assert sum(map(len, calls)) < 60 * 50
