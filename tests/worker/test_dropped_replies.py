"""Redis carries out a worker's request, and the reply never arrives."""

import os
import signal

import pytest

from tests.worker.helpers import (
    NO_RESCUE,
    PATIENCE,
    once_each,
    outcomes,
    quick_calls,
    start_counts,
    wait_for_total,
)

both_ways = pytest.mark.parametrize("hang_up", [True, False], ids=["hang-up", "silence"])


@pytest.fixture
def proxy(server, start_proxy):
    return start_proxy(server)


@both_ways
def test_a_claim_strands_nothing(real_app, stage, serve, proxy, hang_up):
    proxy.drop_replies(lambda _, reply: b"claimed-" in reply, hang_up=hang_up)
    calls = quick_calls("claimed", 20)
    jobs = real_app.named("async").using(at_most_once=True).enqueue_many(calls)

    serve(*NO_RESCUE, url=proxy.url)

    wait_for_total(real_app, "succeeded", len(calls))
    assert proxy.dropped == 1
    assert start_counts(stage) == once_each(calls)
    assert all(outcomes(job) == ["succeeded"] for job in jobs)


@both_ways
def test_a_failure_is_counted_once(real_app, stage, serve, proxy, hang_up):
    proxy.drop_replies(lambda request, _: b"ValueError" in request, hang_up=hang_up)
    job = real_app.enqueue("sync", ["job", "raise"], retries=2, backoff=0)

    serve(*NO_RESCUE, url=proxy.url)

    wait_for_total(real_app, "failed", 1)
    assert proxy.dropped == 1
    assert outcomes(job) == ["error"] * 3
    assert len(stage.starts()) == 3


def test_many_drops_in_a_busy_queue_run_nothing_twice(real_app, stage, serve, proxy):
    calls = quick_calls("busy", 1000)
    seen = set()

    def is_new_claim(request, reply):
        # A resend has the same bytes, and gets through.
        is_new = b"busy-" in reply and request and request not in seen
        seen.add(request)
        return is_new

    proxy.drop_replies(is_new_claim, times=25)
    real_app.named("sync").enqueue_many(calls)

    serve(*NO_RESCUE, url=proxy.url)

    wait_for_total(real_app, "succeeded", len(calls))
    assert proxy.dropped > 1
    assert start_counts(stage) == once_each(calls)


def test_a_runner_that_dies_waiting_for_the_reply_strands_nothing(real_app, stage, serve, proxy):
    worker = serve(*NO_RESCUE, url=proxy.url)
    (runner,) = worker.runner_pids()

    def kill_the_claimant(_, reply):
        if b"claimed" in reply:
            os.kill(runner, signal.SIGKILL)
        return b"claimed" in reply

    proxy.drop_replies(kill_the_claimant)
    job = real_app.enqueue("sync", ["claimed"], at_most_once=True)

    assert job.result(PATIENCE) != runner
    assert outcomes(job) == ["succeeded"]
