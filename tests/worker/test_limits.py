"""The option `limits`, across workers and through kills."""

import pytest

from tests.support.waiting import wait_for
from tests.worker.helpers import NO_RESCUE, STEADY, finish, kill_owner, story


@pytest.mark.slow
def test_a_cap_and_each_tenants_order_hold_through_a_kill(wide_app, stage, serve_services):
    workers = [serve_services(*STEADY, "-q", "default") for _ in range(2)]
    names = [f"{tenant}{n}" for n in range(3) for tenant in "abcd"]
    jobs = [wide_app.enqueue("capped", [name, "hold"]) for name in names]
    killed = stage.wait_for_start(times=2).pid
    dead = [each.name for each in stage.starts() if each.pid == killed]

    kill_owner(workers, killed)
    for name in dead:
        stage.record("killed", name)
    stage.release(*names)

    assert finish(wide_app, jobs) == ["succeeded"] * 12
    assert stage.most_at_once() == 2
    for tenant in "abcd":
        ended = [name for kind, name in story(stage, tenant) if kind == "end"]
        assert ended == [f"{tenant}{n}" for n in range(3)]
    assert wide_app.limits.list()[0].running == 0


def test_an_idle_worker_starts_the_jobs_that_a_change_frees(wide_app, stage, serve_services):
    serve_services(*NO_RESCUE)
    jobs = [wide_app.enqueue("capped", [name, "hold"]) for name in "abcde"]
    stage.wait_for_start(times=2)
    wait_for(lambda: [job.status() for job in jobs].count("waiting") == 3)

    wide_app.limits.set("cap", 4)
    stage.wait_for_start(times=4)
    wide_app.limits.hold("cap", 3600)
    stage.release(*"abcde")
    wait_for(lambda: [job.status() for job in jobs].count("succeeded") == 4)
    assert len(stage.starts()) == 4

    wide_app.limits.hold("cap", 0)
    assert finish(wide_app, jobs) == ["succeeded"] * 5
