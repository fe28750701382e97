"""Providers in a real runner."""

import itertools

from tests.worker.helpers import NO_RESCUE, PATIENCE, finish, story


def test_only_a_worker_whose_tasks_need_a_provider_opens_it(wide_app, stage, serve_services):
    serve_services(*NO_RESCUE, "-q", "default")
    wide_app.enqueue("echo").result(PATIENCE)
    assert stage.events() == []

    worker = serve_services(*NO_RESCUE, "-q", "models")
    runner = stage.wait_for("open", "model").pid
    jobs = [wide_app.enqueue("predict", queue="models") for _ in range(3)]
    assert [job.result(PATIENCE) for job in jobs] == [("model", runner)] * 3
    worker.stop()
    assert story(stage) == [("open", "model"), ("close", "model")]


def test_a_provider_is_cleaned_up_after_a_timeout(wide_app, stage, serve_services):
    serve_services(*NO_RESCUE, "-q", "default")
    for number, kinds in enumerate(itertools.product(["sync", "async"], repeat=2), 1):
        job = wide_app.enqueue("{} with {}".format(*kinds), timeout=0.2)
        assert finish(wide_app, [job]) == ["failed"]
        assert len(stage.events()) == 2 * number, kinds
    assert len({each.pid for each in stage.events()}) == 1
    assert stage.events("end") == []
