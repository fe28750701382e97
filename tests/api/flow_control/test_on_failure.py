"""The option `on_failure`: one job for each run that ends as failed or lost, in any way."""

import pytest

from tests.api.flow_control.helpers import claim_all
from tests.api.jobs.tasks import failing, recorder
from transit_redis import Abort, Failure, Invalid, current_job
from transit_redis.testing import drain

ONLY = ["apart"]


@pytest.fixture
def heard():
    return []


@pytest.fixture
def report(app, heard):
    @app.task(name="report", queue="alerts")
    def report(failure: Failure):
        heard.append(failure)

    return report


@pytest.mark.parametrize("layout", ["apart", "fakeredis"])
def test_the_failure_describes_the_job_and_comes_after_the_last_retry(app, report, heard):
    @app.task(name="charge", retries=2, on_failure=report)
    def charge(order: int, note: str):
        raise KeyError("card")

    note = "x" * 5000  # Long arguments are stored apart from the job.
    job = charge.enqueue(7, note=note)
    drain(app)
    assert heard == []
    drain(app, fast_forward=True)
    (failure,) = heard
    assert (failure.job_id, failure.task, failure.status) == (job.id, "charge", "failed")
    assert (failure.args, failure.kwargs, failure.error_type) == ((7,), {"note": note}, "KeyError")
    assert "card" in failure.error


def test_a_success_and_a_cancel_are_not_reported(app, report, heard):
    record, _ = recorder(app, on_failure=report)
    record.enqueue()
    record.using(delay=5).enqueue().cancel()
    record.using(delay=5, expires=6).enqueue()
    app.pause("default")
    drain(app, fast_forward=True)
    app.resume("default")
    drain(app, fast_forward=True)
    assert heard == []


def test_a_failed_dependency_is_reported_for_each_job_after_it(app, report, heard):
    first = failing(app, retries=0)[0].enqueue()
    record, seen = recorder(app, on_failure=report)
    second = record.using(after=[first]).enqueue(2)
    third = record.using(after=[second]).enqueue(3)
    drain(app)
    assert seen == []
    assert sorted((each.args, each.job_id) for each in heard) == [
        ((2,), second.id),
        ((3,), third.id),
    ]


def test_an_expiry_after_a_failed_attempt_is_reported(app, report, heard):
    failing(app, backoff=100, expires=10, on_failure=report)[0].enqueue()
    drain(app, fast_forward=True)
    (failure,) = heard
    assert (failure.status, failure.error_type) == ("failed", "ValueError")
    assert failure.error.endswith("before it could start. Before that: ValueError: boom 1")


def test_an_unusable_result_is_reported(app, report, heard):
    app.task(name="odd", on_failure=report)(lambda: object()).enqueue()
    drain(app)
    assert ["object" in each.error for each in heard] == [True]


def test_arguments_that_do_not_fit_are_reported_as_they_were_sent(app, report, heard):
    job = app.enqueue("late", ["seven"])

    @app.task(name="late", on_failure=report)
    def late(): ...

    drain(app)
    assert [(each.job_id, each.args) for each in heard] == [(job.id, ("seven",))]


def test_a_job_that_is_lost_with_its_worker_is_reported(app, clock, report, heard):
    job = recorder(app, at_most_once=True, on_failure=report)[0].enqueue(1)
    claim_all(app.registry(lease_millis=1000))
    for _ in range(10):
        clock.advance(1)
        drain(app)
    assert job.status() == "lost"
    assert [(each.status, each.error_type) for each in heard] == [("lost", None)]


def test_each_run_that_fails_is_reported_once(app, report, heard):
    job = failing(app, retries=0, on_failure=report)[0].enqueue()
    drain(app)
    job.retry()
    drain(app)
    assert ["boom 1" in heard[0].error, "boom 2" in heard[1].error, len(heard)] == [True, True, 2]


def test_the_report_comes_after_the_undo_steps(app, report, heard):
    @app.task(on_failure=report)
    def book():
        current_job().undo(heard.append, "undone")
        raise Abort("No seats.")

    book.enqueue()
    drain(app)
    assert (heard[0], heard[1].error_type, len(heard)) == ("undone", "Abort", 2)


def test_the_report_has_its_own_options_and_can_be_reported(app, clock, report, heard):
    @app.task(name="page", retries=0, on_failure=report)
    def page(failure: Failure):
        raise OSError("No line.")

    failing(app, retries=0)[0].using(on_failure=page.using(delay=60)).enqueue()
    drain(app)
    clock.advance(59)
    drain(app)
    assert heard == []
    clock.advance(1)
    drain(app)
    assert [(each.task, each.args[0].task) for each in heard] == [("page", "failing")]


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]])
def test_reports_that_name_each_other_make_no_loop(app, heard, names):
    for name, following in zip(names, [*names[1:], "a"], strict=True):

        @app.task(name=name, retries=0, on_failure=app.named(following))
        def fail(failure):
            heard.append(current_job().task)
            raise ValueError

    app.enqueue("a", [None])
    drain(app)
    assert heard == ["a", *names[1:], "a"]


def test_a_report_gets_the_flow_control_of_its_task(app, clock, heard):
    @app.task(key=lambda failure: failure.task, rate="1/m")
    def slowly(failure: Failure):
        heard.append(failure)

    failing(app, retries=0, on_failure=slowly)[0].enqueue_many([()] * 3)
    drain(app)
    assert len(heard) == 1
    drain(app, fast_forward=True)
    assert len(heard) == 3


def test_a_child_job_and_each_call_of_a_map_are_reported(app, report, heard):
    @app.task(retries=0, on_failure=report)
    def child(number):
        raise ValueError(number)

    @app.task(retries=0)
    def parent():
        current_job().enqueue(child, 0)

    @app.task(retries=0)
    def mapper():
        current_job().map(child, [(1,), (2,)])

    parent.enqueue()
    mapper.enqueue()
    drain(app)
    assert sorted(each.args for each in heard) == [(0,), (1,), (2,)]


def test_only_a_task_that_can_take_a_failure_is_accepted(app):
    @app.task
    def needs_more(failure, other): ...

    for given in (print, "report", needs_more):
        with pytest.raises(Invalid, match="on_failure"):
            recorder(app, on_failure=given)
