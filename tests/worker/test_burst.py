"""`--burst` runs what is due, and then stops."""

import pytest

from tests.worker.helpers import once_each, quick_calls, start_counts, total
from transit_redis import App


def burst(serve, *flags):
    worker = serve("--burst", *flags, wait=False)
    assert worker.wait() == 0
    assert "Traceback" not in worker.log


def test_it_stops_when_there_is_nothing_to_do(real_app, serve):
    burst(serve, "--threads", 8)

    assert real_app.queues() == []


def test_it_leaves_what_is_not_due_or_not_its_own(real_app, stage, serve):
    delayed = real_app.enqueue("sync", ["delayed"], delay=3600)
    foreign = real_app.enqueue("another_apps_task")
    due = [real_app.enqueue("sync", ["due"], priority=priority) for priority in (-1, 0, 1)]

    burst(serve)

    assert (delayed.status(), foreign.status()) == ("scheduled", "waiting")
    assert [job.status() for job in due] == ["succeeded"] * 3


@pytest.mark.parametrize("runners", [1, 3])
def test_it_runs_the_jobs_that_jobs_enqueue(server, realm, stage, serve, runners):
    with App(server.url, realm, partitions=3) as app:
        app.enqueue("branch", ["root", 5])

        burst(serve, "--runners", runners)

        assert total(app, "succeeded") == total(app, "admitted") == 2**6 - 1
    assert set(start_counts(stage).values()) == {1}


def test_it_finds_a_queue_that_only_using_names(real_app, stage, serve):
    calls = quick_calls("quick", 5)
    real_app.named("sync").using(queue="elsewhere").enqueue_many(calls)

    burst(serve)

    assert start_counts(stage) == once_each(calls)
