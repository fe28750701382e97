"""Which jobs a worker takes, and how it learns of them."""

import pytest

from tests.support.waiting import wait_for
from tests.worker.helpers import PATIENCE, outcomes, wait_for_status, wait_for_total
from transit_redis import App


def test_queues_chosen_by_using_are_discovered(real_app, serve):
    before = real_app.enqueue("echo", [1], queue="before")
    serve()
    assert before.result(PATIENCE) == [[1], {}]

    assert real_app.enqueue("echo", [2], queue="after").result(PATIENCE) == [[2], {}]


def test_named_queues_restrict_it(real_app, serve):
    jobs = {queue: real_app.enqueue("echo", queue=queue) for queue in ("default", "a", "b", "c")}

    assert serve("-q", "a", "-q", "b", "--burst", wait=False).wait() == 0

    statuses = {queue: job.status() for queue, job in jobs.items()}
    assert statuses == {"default": "queued", "a": "succeeded", "b": "succeeded", "c": "queued"}


def test_a_busy_queue_does_not_starve_another(real_app, stage, serve):
    serve()
    # Each of these puts itself back at once, so the queue never runs dry.
    flood = real_app.named("sync").using(retries=1_000_000, backoff=0)
    flood.enqueue_many([("flood", "raise")] * 10)
    stage.wait_for_start("flood", times=20)

    assert real_app.enqueue("echo", [1], queue="quiet").result(PATIENCE) == [[1], {}]


def test_a_task_that_it_lacks_waits_for_a_worker_that_has_it(real_app, serve):
    old = serve(app="tests.apps.jobs:sync_only")
    new_job = real_app.enqueue("echo", [1])

    real_app.enqueue("sync", ["behind"]).result(PATIENCE)

    assert new_job.status() == "waiting"
    old.wait_for_log("the task 'echo', which this worker lacks")
    serve()
    assert new_job.result(PATIENCE) == [[1], {}]
    assert outcomes(new_job) == ["succeeded"]


def test_a_runner_with_no_free_slot_waits_for_no_wake_up(start_server, realm, serve, stage):
    server = start_server()
    serve(app="tests.apps.never_polls:sync_only", url=server.url)

    def wait_for_sleepers(count):
        wait_for(lambda: server.redis.info("clients")["blocked_clients"] == count)

    with App(server.url, realm) as app:
        wait_for_sleepers(2)
        app.enqueue("sync", ["long", "hold"])
        stage.wait_for_start("long")
        job = app.enqueue("sync", ["next"])
        wait_for_sleepers(1)  # The supervisor's courier.
        assert len(server.redis.keys("*:wake:default")) == 1
        stage.release("long")
        wait_for_status(job, "succeeded")
        wait_for_sleepers(2)


class TestWithoutThePoll:
    @pytest.fixture
    def idle_app(self, start_server, realm, serve):
        """On a server of its own, which can say when the runner has gone to sleep."""
        server = start_server()
        serve(app="tests.apps.never_polls:app", url=server.url)
        with App(server.url, realm) as app:

            def when_idle():
                # The runner, and the supervisor's courier.
                wait_for(lambda: server.redis.info("clients")["blocked_clients"] == 2)
                return app

            yield when_idle

    def test_an_idle_worker_is_woken(self, idle_app):
        for options in ({}, {}, {"priority": 1}, {"priority": -1}, {"queue": "new"}, {}):
            assert idle_app().enqueue("echo", [1], **options).result(PATIENCE) == [[1], {}]

    def test_a_delayed_job_starts_when_it_is_due_and_no_sooner(self, idle_app, stage):
        idle_app().enqueue("sync", ["much later"], delay=3600)
        job = idle_app().enqueue("sync", ["job"], delay=0.7)

        wait_for_status(job, "succeeded")

        assert stage.starts("job")[0].time >= job.info().enqueued_at.timestamp() + 0.7

    def test_a_retry_starts_after_its_backoff(self, idle_app, stage):
        app = idle_app()
        app.enqueue("sync", ["job", "raise"], retries=1, backoff=0.5)

        wait_for_total(app, "failed", 1)

        first, second = stage.starts("job")
        assert second.time - first.time >= 0.5


def test_a_backlog_of_slow_jobs_does_not_hide_another_queue(real_app, stage, serve):
    real_app.named("sync").using(queue="bulk").enqueue_many([("bulk", "nap")] * 2000)
    serve("-q", "urgent", "-q", "bulk", "--strict", app="tests.apps.never_polls:sync_only")
    stage.wait_for_start("bulk", times=3)

    for times in (1, 2, 3):
        real_app.enqueue("sync", ["urgent"], queue="urgent")
        before = len(stage.starts())
        stage.wait_for_start("urgent", times)
        assert [start.name for start in stage.starts()[: before + 10]].count("urgent") == times
