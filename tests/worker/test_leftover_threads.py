"""A thread that the app leaves behind does not keep a runner alive."""

import pytest

from tests.worker.helpers import PATIENCE, warnings


@pytest.mark.parametrize(
    ("task", "action", "thread"),
    [("sync", "leave_thread", "stray"), ("async", "leave_executor_thread", "asyncio_0")],
)
def test_a_burst_ends_and_exit_hooks_run(real_app, stage, serve, task, action, thread):
    job = real_app.enqueue(task, ["job", action, "at_exit"])

    worker = serve("--burst", wait=False)

    assert worker.wait() == 0
    assert job.status() == "succeeded"
    (warning,) = warnings(worker)
    assert thread in warning
    assert len(stage.events("exit")) == 1


def test_a_stop_does_not_wait_out_the_grace(real_app, serve):
    worker = serve("--grace", 3600)
    real_app.enqueue("sync", ["job", "leave_thread"]).result(PATIENCE)

    assert worker.stop() == 0


def test_a_worker_whose_app_is_refused_says_so(serve):
    worker = serve(app="tests.apps.jobs:empty_with_a_thread", wait=False)

    assert worker.wait() == 1
    assert "has no tasks or processes" in worker.log
