"""`unique` and `debounce`, when the worker that runs the job is killed."""

from tests.worker.helpers import PATIENCE, STEADY, finish, story, wait_for_status


def test_a_unique_key_is_held_through_a_kill_and_freed_by_the_outcome(wide_app, stage, serve_flows):
    unique = wide_app.named("sync").using(unique="report")
    victim = serve_flows()
    job = unique.enqueue("first", "hold")
    stage.wait_for_start("first")

    victim.kill()
    assert unique.enqueue("while dead") == job
    serve_flows(*STEADY)
    stage.wait_for_start("first", times=2)
    assert unique.enqueue("while rerun") == job
    stage.release("first")
    job.result(PATIENCE)

    unique.enqueue("next").result(PATIENCE)
    assert [event.name for event in stage.starts()] == ["first", "first", "next"]


def test_a_lost_job_frees_its_unique_key(wide_app, stage, serve_flows):
    unique = wide_app.named("sync").using(unique="report", at_most_once=True)
    victim = serve_flows()
    job = unique.enqueue("first", "hold")
    stage.wait_for_start("first")

    victim.kill()
    serve_flows(*STEADY)
    wait_for_status(job, "lost")

    unique.enqueue("next").result(PATIENCE)
    assert [event.name for event in stage.starts()] == ["first", "next"]


def test_updates_during_a_run_that_is_killed_are_not_dropped(wide_app, stage, serve_flows):
    debounced = wide_app.named("async").using(debounce=0.05, key="document")
    victim = serve_flows()
    first = debounced.enqueue("v1", "hold")
    stage.wait_for_start("v1")

    successor = debounced.enqueue("v2")
    victim.kill()
    assert debounced.enqueue("v3") == successor != first
    serve_flows(*STEADY)
    stage.wait_for_start("v1", times=2)
    assert debounced.enqueue("v4") == successor
    stage.release("v1")

    assert finish(wide_app, [first, successor]) == ["succeeded"] * 2
    assert story(stage, "v") == [
        ("start", "v1"),
        ("start", "v1"),
        ("end", "v1"),
        ("start", "v4"),
        ("end", "v4"),
    ]
