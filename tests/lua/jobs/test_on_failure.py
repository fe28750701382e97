"""The job that the option `on_failure` admits when another has failed."""

import json

import pytest

from tests.lua.authority_driver import Secured
from tests.lua.driver import FAIL, RETRY_NOW, SUCCEED, knows
from tests.lua.flow_control import test_by_name as by_name
from tests.lua.flow_driver import Flows, draft
from tests.lua.step_driver import Steps
from transit_redis import NotGranted
from transit_redis.core import process_records
from transit_redis.store.exchange import Disposition
from transit_redis.store.jobs.by_name import Action

LOST = Disposition("lost", "timeout")


def handled_in(queue_name, **options):
    """The extras of a job whose failure enqueues the task "t" in that queue."""
    handler = [queue_name, draft(**options)[0].decode()]
    return json.dumps({"on_failure": handler}, separators=(",", ":"))


ALERT = handled_in("alerts")


def alerts(flows):
    """For each new job in the queue "alerts": the id, task, status, cause, report and payload."""
    flows.carry()
    records = [
        record
        for holding in flows.queue.beside("alerts").claim(10).claimed_batches
        for record in holding.records
    ]
    return [process_records.split(record.partition(b"\xc1")[2]) for record in records]


@pytest.mark.parametrize("ending", [FAIL, LOST])
def test_a_job_is_told_how_another_failed(queue, ending):
    flows = Flows(queue)
    local = flows.offer(b"arguments", extras=ALERT)
    flows.claim()
    flows.tell(ending, local, b"report")
    about = [flows.whole(local), "t", ending[0], ending[1], "report", "arguments"]
    assert alerts(flows) == [[each.encode() for each in about]]


def test_a_success_a_retry_and_a_cancellation_are_no_failures(queue):
    flows = Flows(queue)
    ids = [*flows.offer_many(3, extras=ALERT), flows.offer(extras='{"headers":{"on_failure":[1]}}')]
    flows.claim()
    flows.tell(SUCCEED, ids[0])
    flows.tell(RETRY_NOW, ids[1])
    queue.cancel(ids[2])
    flows.tell(FAIL, ids[3])
    assert alerts(flows) == []


@pytest.mark.parametrize("handler", ["[]", '["alerts"]', '[{},"t"]', "["])
def test_a_job_whose_handler_is_corrupt_still_fails(queue, handler):
    flows = Flows(queue)
    local = flows.offer(extras=f'{{"on_failure":{handler}}}')
    queue.tell(FAIL, queue.claim())
    assert (queue.pact(local).status, alerts(flows)) == ("failed", [])


def test_each_job_and_each_run_that_fails_is_reported(queue):
    flows = Flows(queue)
    ids = flows.offer_many(2, extras=ALERT)
    queue.tell(FAIL, queue.claim(2))
    queue.retry(ids[0])
    queue.tell(FAIL, queue.claim())
    assert len(alerts(flows)) == 3


def test_a_lost_job_is_not_reported_again_when_an_operator_resolves_it(queue):
    steps = Steps(queue)
    local = steps.running(extras=ALERT)
    steps.tell(LOST, local)
    assert len(alerts(steps)) == 1
    assert (steps.resolve(local, 1, "failed"), alerts(steps)) == ("done", [])


@pytest.mark.parametrize(
    "extras", [handled_in("other"), handled_in("q", extras=handled_in("other"))]
)
def test_the_sender_needs_the_grant_for_each_job_that_may_follow(queue, extras):
    flows, realm = Flows(queue), Secured(queue)
    realm.add("sender", "send queue:q")
    with realm.acting("sender"), pytest.raises(NotGranted, match="queue 'other'"):
        flows.offer(extras=extras)
    realm.grant("sender", "send queue:other")
    with realm.acting("sender"):
        flows.offer(extras=extras)


def test_a_child_job_needs_that_grant_too(queue):
    steps, realm = Steps(queue), Secured(queue)
    parent = steps.running()
    realm.add("worker", "execute queue:q", "send queue:q", "read queue:q")
    with realm.acting("worker"):
        word = steps.write(parent, steps.start_child(parent, b"child", extras=ALERT))
    assert "send queue:alerts" in word


def test_a_job_by_name_that_cannot_run_gets_its_declared_handler(queue):
    by_name.offer(queue)
    by_name.apply(queue, by_name.read(queue), Action("fail", draft(extras=ALERT)[0], report=b"why"))
    assert [each[2:] for each in alerts(Flows(queue))] == [
        [b"failed", b"error", b"why", b"payload"]
    ]


@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_job_by_name_that_its_dependency_has_failed_is_reported_once(queue, is_read_first):
    flows, header = Flows(queue), draft(inputs=1, extras=ALERT)[0]
    dependency = flows.offer()
    flows.claim()
    by_name.offer(queue, after=[dependency])
    page = is_read_first and by_name.read(queue)
    flows.tell(FAIL, dependency)
    flows.carry()
    if page:
        by_name.apply(queue, page, Action("keep", header))
        queue.now += by_name.MINUTE
        queue.redis("HDEL", "guards", "reading:q")
    page = by_name.read(queue)
    assert [job.has_failed for job in page.jobs] == [1]
    for _ in range(2):
        by_name.apply(queue, page, Action("report", header))
    assert len(alerts(flows)) == 1


def test_an_expiry_is_reported_with_the_error_of_the_last_attempt(queue):
    flows = Flows(queue)
    local = flows.offer(extras=ALERT, expires="+10")
    for report in (b"first", b"last", b""):
        flows.claim()
        flows.tell(RETRY_NOW, local, report)
    queue.now += 11
    flows.claim()
    assert [each[2:5] for each in alerts(flows)] == [[b"failed", b"expired", b"last"]]


@pytest.mark.parametrize(("earlier", "count"), [(b"other", 1), (b"t", 0)])
def test_a_failure_is_not_reported_to_a_task_that_has_reported_on_it(queue, earlier, count):
    def report_on(task, payload):
        return b"\xc1" + process_records.join([b"id", task, b"failed", b"error", b"", payload])

    flows = Flows(queue)
    payload = report_on(earlier, report_on(b"first", b"arguments"))
    flows.offer(payload, task="last", extras=ALERT)
    queue.tell(FAIL, queue.claim(known_tasks=knows("last")))
    assert len(alerts(flows)) == count
