"""Workers read mailbox streams, and admit each entry once however they die."""

import pytest

from tests.support.waiting import wait_for
from tests.worker.helpers import NO_RESCUE, PATIENCE, total, wait_for_total


def test_an_idle_worker_notices_a_new_stream_and_each_entry(real_app, server, serve_services):
    serve_services(*NO_RESCUE)
    key = real_app.open_mailbox("default")
    for number in range(2):
        entry = server.redis.xadd(key, {"task": "echo", "args": f"[{number}]"}).decode()
        wait_for(lambda: real_app.mailboxes()[0].backlog == 0)
        assert real_app.find_job(entry).result(PATIENCE) == [[number], {}]


@pytest.mark.slow
def test_each_entry_is_admitted_once_while_workers_are_killed(real_app, server, serve_services):
    key, added = real_app.open_mailbox("default"), 0
    real_app.pause("default")
    for _ in range(3):
        worker = serve_services()
        with server.redis.pipeline() as pipeline:
            for number in range(added, added := added + 5000):
                options = {"options": f'{{"idempotency_key": "{number}"}}'}
                extra = options if number % 500 == 7 else {}
                pipeline.xadd(key, {"task": "echo", "args": f"[{number}]", **extra})
            pipeline.execute()
        wait_for(lambda least=added - 4900: total(real_app, "admitted") > least, PATIENCE)
        worker.kill()
    survivor = serve_services()
    wait_for(lambda: server.redis.xlen(key) == 0, PATIENCE)
    wait_for_total(real_app, "admitted", added)
    survivor.stop()
    assert (total(real_app, "admitted"), total(real_app, "queued")) == (added, added)
