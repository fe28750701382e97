"""A stop that arrives between a claim and its reply."""

import signal
import threading

import pytest

from tests.worker.helpers import NO_RESCUE, PATIENCE, outcomes


@pytest.mark.parametrize("task", ["sync", "async"])
def test_what_the_claim_brings_is_handed_back(real_app, server, start_proxy, stage, serve, task):
    proxy, claimed, stopped = start_proxy(server), threading.Event(), threading.Event()

    def delay_the_claim(request, reply):
        if b"in-flight" in reply:
            claimed.set()
            stopped.wait(PATIENCE)
        return False

    proxy.drop_replies(delay_the_claim)
    job = real_app.enqueue(task, ["in-flight"], at_most_once=True)
    worker = serve(*NO_RESCUE, url=proxy.url, wait=False)
    assert claimed.wait(PATIENCE)

    worker.signal(signal.SIGTERM)
    worker.wait_for_log("Stopping")
    stopped.set()

    assert worker.wait() == 0
    assert stage.starts() == []
    assert (job.status(), outcomes(job)) == ("queued", [])
