"""`on_failure` hears of the endings that no handler sees."""

import pytest

from tests.worker.helpers import PATIENCE, finish, kill_owner


@pytest.mark.slow
def test_crashes_a_timeout_and_a_killed_worker_are_each_reported_once(
    wide_app, stage, serve_services
):
    workers = [serve_services()]
    jobs = [wide_app.enqueue("reported", ["crashed", "kill"])]
    stage.wait_for("failed", "crashed", timeout=PATIENCE)
    jobs.append(wide_app.enqueue("reported", ["stubborn", "swallow"], timeout=0.1))
    stage.wait_for("failed", "stubborn", timeout=PATIENCE)
    jobs.append(wide_app.enqueue("reported", ["orphan", "hold"], at_most_once=True))
    kill_owner(workers, stage.wait_for_start("orphan").pid)
    serve_services()

    stage.wait_for("lost", "orphan", timeout=PATIENCE)
    assert finish(wide_app, jobs) == ["failed", "failed", "lost"]
    assert len(wide_app.jobs(task="report").jobs) == 3
