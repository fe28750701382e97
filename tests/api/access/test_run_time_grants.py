"""The grants that limits, stored schedules, mailbox streams and `on_failure` need."""

import pytest

from tests.api.jobs.tasks import recorder
from transit_redis import Concurrency, NotFound, NotGranted, current_job
from transit_redis.testing import drain


@pytest.fixture
def sender(admin, connect):
    """An app that may send to the queue "default", and do nothing else."""
    token = admin.principals.add("sender")
    admin.principals.grant("sender", "send", queue="default")
    return connect(token)


def test_a_sender_cannot_change_limits_or_open_a_stream(admin, sender):
    recorder(sender, limits=Concurrency(1, name="cap"))[0].enqueue()
    for refused in (
        lambda: sender.limits.set("cap", 9),
        lambda: sender.limits.hold("cap", 9),
        lambda: sender.open_mailbox("default"),
    ):
        with pytest.raises(NotGranted):
            refused()
    assert admin.mailboxes() == []


def test_a_map_needs_the_grant_for_the_reports_of_its_calls(admin, connect):
    worker = connect(admin.principals.add("worker"))
    admin.principals.grant("worker", "execute", queue="default")
    child, seen = recorder(worker, on_failure=recorder(worker, "report", queue="alerts")[0])
    job = worker.task(name="mapper", retries=0)(lambda: current_job().map(child, [(1,)])).enqueue()
    drain(worker)
    assert (seen, job.status()) == ([], "failed")
    assert "alerts" in job.info().error


def test_a_sender_cannot_reach_another_queue_through_a_report_or_a_schedule(admin, sender):
    report, _ = recorder(sender, "report", queue="alerts")
    record, _ = recorder(sender)
    admin.schedules.put("theirs", admin.named("x").using(queue="alerts"), every=60)
    for refused in (
        record.using(on_failure=report).enqueue,
        record.using(on_failure=record.using(on_failure=report), key="k").enqueue,
        lambda: sender.schedules.put("s", record.using(on_failure=report), every=60),
        lambda: sender.schedules.put("s", report, every=60),
        lambda: sender.schedules.put("theirs", record, every=60),
        lambda: sender.schedules.delete("theirs"),
    ):
        with pytest.raises(NotGranted, match="alerts"):
            refused()
    with pytest.raises(NotFound):
        sender.schedules.get("theirs")
    sender.schedules.put("mine", record, every=60)
    assert [each.name for each in admin.schedules.list()] == ["mine", "theirs"]
