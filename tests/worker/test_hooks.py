"""Lifespans and middleware, in real runners."""

import signal

import pytest

from tests.worker.helpers import NO_RESCUE, PATIENCE, finish, story

LIFESPANS = "tests.apps.flows:with_lifespans"
OPENING = [("open", "sync"), ("open", "async")]
CLOSING = [("close", "async"), ("close", "sync")]


def life(stage, runner):
    return [(e.kind, e.name) for e in stage.events() if e.pid == runner and e.kind != "ready"]


def test_each_runner_opens_them_once_and_closes_them_after_its_last_job(real_app, stage, serve):
    worker = serve(*NO_RESCUE, "--runners", 2, app=LIFESPANS)
    stage.wait_for("open", "async", times=2)
    for task in ("look", "async_look") * 2:
        assert real_app.enqueue(task, retries=0).result(PATIENCE) == ["sync", "async"]
    real_app.enqueue("sync", ["last", "hold"])
    busy = stage.wait_for_start("last").pid
    (idle,) = set(worker.runner_pids()) - {busy}

    worker.signal(signal.SIGTERM)
    stage.wait_for("close", "sync")
    stage.release("last")

    assert worker.wait() == 0
    assert life(stage, idle) == OPENING + CLOSING
    assert life(stage, busy) == [*OPENING, ("start", "last"), ("end", "last"), *CLOSING]


def test_the_runner_that_replaces_a_dead_one_opens_its_own(real_app, stage, serve):
    serve(*NO_RESCUE, app=LIFESPANS)
    real_app.enqueue("sync", ["crash", "kill"], at_most_once=True)
    dead = stage.wait_for_start("crash").pid

    assert real_app.enqueue("async_look").result(PATIENCE) == ["sync", "async"]
    assert life(stage, dead) == [*OPENING, ("start", "crash")]
    assert life(stage, stage.wait_for("open", "async", times=2).pid) == OPENING


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_failure_at_the_start_names_its_cause_and_closes_the_rest(real_app, stage, serve, kind):
    job = real_app.enqueue("sync", ["job"])

    worker = serve(app=f"tests.apps.flows:with_failing_{kind}_lifespan", wait=False)

    assert worker.wait() == 1
    for text in (
        "A lifespan or a provider failed to start",
        "in database",
        "ConnectionError: no database",
    ):
        assert text in worker.log
    assert job.status() == "queued"
    opened = OPENING + CLOSING if kind == "async" else [OPENING[0], CLOSING[-1]]
    assert story(stage)[1:] == opened


def test_middleware_is_around_each_run_and_its_headers_travel(real_app, stage, serve):
    serve(*NO_RESCUE, app="tests.apps.flows:with_middleware")

    assert finish(real_app, [real_app.enqueue("async", ["bad", "raise"], retries=0)]) == ["failed"]
    assert story(stage)[1:] == [
        ("start", "around async None"),
        ("start", "bad"),
        ("ValueError", "bad"),
        ("ValueError", "around async None"),
    ]

    children = [real_app.job(each) for each in real_app.enqueue("parent").result(PATIENCE)]
    assert set(finish(real_app, children)) == {"succeeded"}
    assert len(stage.events("end", "around sync from-parent")) == len(children)
