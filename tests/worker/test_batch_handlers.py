"""How workers gather batches, and what a timeout, a crash, a cancel and a kill do to one."""

import pytest

from tests.support.waiting import wait_for
from tests.worker.helpers import NO_RESCUE, PATIENCE, finish, kill_owner


@pytest.fixture
def serve_services(real_app, serve):
    """In a realm with one partition, since each partition gathers its own batches."""
    return lambda *flags: serve(*flags, app="tests.apps.services:make")


def enqueue(app, task, *items):
    return app.named(task).enqueue_many([(item,) for item in items])


def test_a_batch_waits_in_redis_until_it_is_full_or_its_time_is_up(real_app, stage, serve_services):
    serve_services(*NO_RESCUE)
    jobs = enqueue(real_app, "patient", "a", "b")
    assert [job.result(PATIENCE) for job in enqueue(real_app, "hasty", "x", "y")] == [2, 2]
    assert [job.status() for job in jobs] == ["waiting"] * 2
    assert "batch" in jobs[0].info().waiting_for

    jobs += enqueue(real_app, "patient", "c")
    assert [job.result(PATIENCE) for job in jobs] == [3, 3, 3]


def test_a_burst_worker_does_not_wait_for_a_batch_to_fill(real_app, serve_services):
    jobs = enqueue(real_app, "patient", "a", "b")
    assert serve_services("--burst").wait() == 0
    assert [job.result(0) for job in jobs] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("action", ["sleep", "kill"])
def test_an_item_that_hangs_or_crashes_fails_only_its_own_job(
    real_app, stage, serve_services, action
):
    serve_services()
    jobs = enqueue(real_app, "timed", "a", f"b:{action}", "c")
    assert finish(real_app, jobs) == ["succeeded", "failed", "succeeded"]


@pytest.mark.slow
def test_the_others_run_again_after_a_cancel_and_after_a_kill(real_app, stage, serve_services):
    workers = [serve_services()]
    jobs = enqueue(real_app, "hasty", "a", "b:sleep", "c:hold")
    stage.wait_for_start("a b c")
    jobs[1].cancel()
    kill_owner(workers, stage.wait_for_start("a c").pid)
    wait_for(lambda: jobs[1].status() == "cancelled")
    stage.release("c")
    serve_services()
    assert finish(real_app, jobs) == ["succeeded", "cancelled", "succeeded"]
