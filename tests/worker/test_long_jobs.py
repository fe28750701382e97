"""A long job keeps its lease, and keeps no other job waiting."""

import pytest

from tests.worker.helpers import (
    PATIENCE,
    let_leases_pass,
    once_each,
    outcomes,
    quick_calls,
    start_counts,
    wait_for_total,
)


@pytest.mark.parametrize("app_name", ["app", "sync_only"])
@pytest.mark.parametrize("quick_runs", [0, 3000])
def test_short_jobs_do_not_wait_for_a_long_one(real_app, stage, serve, app_name, quick_runs):
    for _ in range(2):
        serve(app=f"tests.apps.jobs:{app_name}")
    calls = [*quick_calls("before", quick_runs), ("long", "hold"), *quick_calls("short", 20)]

    jobs = real_app.named("sync").enqueue_many(calls)

    wait_for_total(real_app, "succeeded", len(calls) - 1)
    stage.release("long")
    jobs[quick_runs].result(PATIENCE)
    assert start_counts(stage) == once_each(calls)
    # Being claimed ahead and handed back is not an attempt.
    assert all(outcomes(job) == ["succeeded"] for job in jobs[-20:])


@pytest.mark.parametrize(
    ("task", "action", "keep"),
    [
        ("sync", "hold", 60),
        ("sync", "hold_gil", 60),
        ("sync", "hold_gil", 0),
        ("async", "hold_gil", 60),
    ],
)
def test_a_job_that_outlasts_leases_runs_once_and_its_batch_goes_on(
    real_app, stage, serve, task, action, keep
):
    calls = [*quick_calls("before", 500), ("long", action), *quick_calls("after", 100)]
    jobs = real_app.named(task).using(keep=keep).enqueue_many(calls)
    serve()
    holder = stage.wait_for_start("long").pid

    serve()
    wait_for_total(real_app, "succeeded", len(calls) - 1)
    let_leases_pass(3)
    assert outcomes(jobs[500]) == ["running"]
    stage.release("long")

    wait_for_total(real_app, "succeeded", len(calls))
    assert start_counts(stage) == once_each(calls)
    if keep:
        assert [job.result(0) for job in jobs[490:501]] == [holder] * 11
        assert all(outcomes(job) == ["succeeded"] for job in jobs[490:510])
