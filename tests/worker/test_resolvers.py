"""Tasks that are defined when their names are first met."""

from tests.support.waiting import wait_for
from tests.worker.helpers import PATIENCE
from transit_redis.testing import drain


def test_a_worker_with_no_tasks_runs_those_that_it_resolves(real_app, start_worker):
    worker = start_worker("tests.apps.resolved:app")
    lacking = [real_app.enqueue(name) for name in ("broken", "unknown")]

    assert real_app.enqueue("async", ["a"]).result(PATIENCE) == "A"
    assert real_app.enqueue("sync", ["a"], queue="other").result(PATIENCE) == "aa"
    wait_for(lambda: all(job.status() == "waiting" for job in lacking))
    assert worker.log.count("Looking for the task 'broken' failed") == 1
    assert "It would not import." in worker.log


def test_each_name_is_offered_once_and_only_until_it_is_defined(app):
    first, second = [], []
    app.task(lambda: 0, name="known")

    @app.resolver
    def define(name):
        first.append(name)
        if name == "found":
            app.task(lambda: 1, name=name)

    app.resolver(second.append)
    jobs = [app.enqueue(name) for name in ("known", "found", "unknown") * 2]
    drain(app)

    assert [job.status() for job in jobs] == ["succeeded", "succeeded", "waiting"] * 2
    assert (first, second) == (["found", "unknown"], ["unknown"])
