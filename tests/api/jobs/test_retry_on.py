"""The option `retry_on`."""

import pytest

from transit_redis import Invalid, JobFailed, Retry, current_job
from transit_redis.testing import drain


def raising(app, errors, **options):
    """A task that raises the errors in turn, and then returns its attempt's number."""

    @app.task(name="raising", **options)
    def task():
        attempt = current_job().attempt
        if attempt <= len(errors):
            raise errors[attempt - 1]
        return attempt

    return task


@pytest.mark.parametrize("where", ["decorator", "using"])
def test_only_the_named_classes_are_retried_and_the_error_keeps_its_type(real_app, where):
    errors, option = [BrokenPipeError(), Retry(0), KeyError("k")], {"retry_on": ConnectionError}
    if where == "using":
        task = raising(real_app, errors, backoff=0, retry_on=KeyError).using(**option)
    else:
        task = raising(real_app, errors, backoff=0, **option)
    job = task.enqueue()
    drain(real_app)
    with pytest.raises(JobFailed) as caught:
        job.result()
    assert (caught.value.error_type, len(job.info().attempts)) == ("KeyError", 3)


def test_a_function_judges_each_exception(real_app):
    errors = [OSError(503), OSError(404)]
    job = raising(real_app, errors, backoff=0, retry_on=lambda e: e.args[0] >= 500).enqueue()
    drain(real_app)
    assert (job.status(), len(job.info().attempts)) == ("failed", 2)


def test_a_function_that_raises_is_logged_and_does_not_hide_the_handlers_error(real_app, caplog):
    job = raising(real_app, [KeyError()] * 9, backoff=0, retry_on=lambda e: e.status).enqueue()
    drain(real_app)
    with pytest.raises(JobFailed) as caught:
        job.result()
    assert (caught.value.error_type, len(job.info().attempts)) == ("KeyError", 4)
    assert "The retry_on function of raising failed" in caplog.text


def test_the_exceptions_in_a_group_are_judged(real_app):
    errors = [ExceptionGroup("one", [TimeoutError()]), ExceptionGroup("two", [KeyError()])]
    job = raising(real_app, errors, backoff=0, retry_on=(TimeoutError,)).enqueue()
    drain(real_app)
    assert (job.status(), len(job.info().attempts)) == ("failed", 2)


def test_what_cannot_be_used_is_refused(real_app):
    async def awaited(error): ...

    for given in ("ValueError", [int], ValueError(), awaited, lambda: True):
        with pytest.raises(Invalid, match="retry_on must be"):
            raising(real_app, [], retry_on=given)
    with pytest.raises(Invalid, match="cannot be stored"):
        raising(real_app, []).using(retry_on=lambda error: True).enqueue()
