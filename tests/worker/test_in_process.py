"""`App.worker`."""

import asyncio
import contextlib
import threading

import pytest

from tests.support.waiting import wait_for
from tests.worker.helpers import PATIENCE
from transit_redis import App, Depends, Invalid, JobFailed, TransitError


def transit_threads():
    return {each for each in threading.enumerate() if each.name.startswith("transit-")}


def test_it_runs_local_tasks_and_schedules_and_leaves_no_thread(real_app):
    ticks, meeting, before = [], threading.Barrier(3), transit_threads()
    meet = real_app.task(name="meet")(lambda: meeting.wait(PATIENCE))
    real_app.schedules.put("s", real_app.task(name="tick")(lambda: ticks.append(1)), every=0.1)
    for _ in range(2):
        with real_app.worker(threads=3):
            jobs = meet.enqueue_many([()] * 3)
            assert sorted(job.result(PATIENCE) for job in jobs) == [0, 1, 2]
            ticks.clear()
            wait_for(lambda: len(ticks) >= 2)
    real_app.close()
    wait_for(lambda: transit_threads() <= before, describe=lambda: transit_threads() - before)


def test_async_handlers_and_lifespans_run_on_the_callers_loop(real_app):
    loops = []

    @real_app.lifespan
    async def lifespan():
        yield
        loops.append(asyncio.get_running_loop())

    @real_app.task
    async def look():
        loops.append(asyncio.get_running_loop())

    async def main():
        async with real_app.worker():
            await (await look.aenqueue()).aresult(PATIENCE)
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


def test_a_job_that_outlasts_the_grace_goes_back_to_its_queue(real_app):
    started = threading.Event()

    @real_app.task
    async def forever():
        started.set()
        await asyncio.Event().wait()

    with real_app.worker(grace=0.05, lease=3600):
        job = forever.enqueue()
        assert started.wait(PATIENCE)
    assert job.status() == "queued"


def test_a_burst_ends_with_its_work_and_a_timeout_interrupts_a_handler(real_app):
    @real_app.task(timeout=0.1, retries=0)
    def spin():
        while True:
            pass

    slow, quick = spin.enqueue(), real_app.task(name="quick")(lambda: 1).enqueue()
    with real_app.worker(burst=True):
        pass
    assert quick.result(0) == 1
    with pytest.raises(JobFailed, match="TimedOut"):
        slow.result(0)


def test_a_timeout_cancels_the_async_provider_of_a_sync_handler(real_app):
    cancelled = threading.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    job = real_app.task(name="t", timeout=0.1, retries=0)(lambda _=Depends(hang): None).enqueue()
    with real_app.worker(), pytest.raises(JobFailed, match=r"timeout of 0\.1 s"):
        job.result(PATIENCE)
    assert cancelled.is_set()


def test_the_block_is_not_entered_if_the_worker_cannot_start(real_app):
    def model():
        raise OSError("no weights")

    real_app.task(name="predict")(lambda value=Depends(model, scope="runner"): value)
    for worker, error, words in [
        (real_app.worker, TransitError, "no weights"),
        (lambda: real_app.worker(thread=2), Invalid, "thread"),
        (App("memory://").worker, Invalid, "drain"),
    ]:
        with contextlib.ExitStack() as stack, pytest.raises(error, match=words):
            stack.enter_context(worker())
