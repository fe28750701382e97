"""`fake_job`, and `drain` with `raise_errors`."""

import asyncio

import pytest

from tests.api.jobs.tasks import failing, recorder
from transit_redis import App, Retry, TransitError, current_job, testing


def test_a_fake_job_records_what_a_handler_reports_and_needs_no_redis():
    app = App("redis://127.0.0.1:1")  # Nothing connects.
    child, _ = recorder(app)

    @app.task
    async def work():
        job = current_job()
        await job.aprogress(done=1)
        await job.aemit("line")
        await job.asleep(3600)
        job.enqueue(child, value=2)
        return job.attempt, job.inputs, await job.astep(len, "abc")

    with testing.fake_job(attempt=2, inputs=[5]) as job:
        assert asyncio.run(work()) == (2, [5], 3)
        with pytest.raises(TransitError, match="needs a real job"):
            job.info()
    assert (job.reported, job.emitted) == ([{"done": 1}], ["line"])
    assert job.enqueued == [("record", (), {"value": 2})]
    with pytest.raises(TransitError):
        current_job()


def test_drain_raises_a_handlers_own_exception_once_the_attempt_is_recorded(real_app):
    @real_app.task
    def put_off():
        raise Retry(60)

    put_off.enqueue()
    job, later = failing(real_app)[0].enqueue(), recorder(real_app)[0].enqueue()
    with pytest.raises(ValueError, match="boom 1") as caught:
        testing.drain(real_app, raise_errors=True)
    assert caught.traceback[-1].name == "fail"
    assert (job.status(), later.status()) == ("scheduled", "queued")
