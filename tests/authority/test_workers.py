"""Real workers under grants and revokes."""

import pytest

from tests.apps.actors import Remote
from tests.authority.conftest import PATIENT, entries
from tests.support.waiting import wait_for
from transit_redis import JobFailed


def test_a_revoked_worker_commits_nothing_and_its_work_moves(
    admin, process, add_worker, serve_as, stage
):
    first = serve_as(add_worker("first", queue="default"), "--threads", 2)
    admin.principals.grant("first", "execute", queue="remote")
    job, call = admin.enqueue("sync", ["job", "hold"]), process.call("note", "turn", True)
    for name in ("job", "turn"):
        stage.wait_for_start(name)
    admin.principals.revoke("first", "execute", queue="default")
    stage.release("turn")
    stage.wait_for("Interrupted", "job")
    first.wait_for_log("lacks execute on the queue 'default'")
    assert admin.spawn(Remote()).call("add").result(PATIENT) == 1
    assert (entries(admin), process.info().consumed) == ([], 0)

    stage.release("job")
    (runner,) = serve_as(add_worker("second", queue="default")).runner_pids()
    assert (job.result(PATIENT), call.result(PATIENT)) == (runner, runner)
    assert (entries(admin), first.stop()) == ([["turn", runner]], 0)


def test_a_grant_puts_a_waiting_worker_to_work_and_a_lacking_one_shows(
    admin, process, add_worker, serve_as
):
    worker = serve_as(add_worker("worker", queue="other"))
    job, branch = admin.enqueue("echo"), admin.enqueue("branch_out")
    worker.wait_for_log("lacks execute on the queue 'default'")
    admin.principals.grant("worker", "execute", queue="default")
    assert job.result(PATIENT) == [[], {}]
    with pytest.raises(JobFailed, match="lacks send on the queue 'remote'"):
        branch.result(PATIENT)

    process.send("ask_remote", admin.spawn(Remote()).pid)
    wait_for(lambda: [text for text, _ in entries(admin)] == ["denied"])

    admin.principals.revoke("worker", "write", resource="journal")
    call = process.call("note", "later")
    wait_for(lambda: process.info().status == "blocked")
    assert "lacks write on the resource 'journal'" in process.info().error
    admin.principals.grant("worker", "write", resource="journal")
    admin.principals.grant("worker", "send", queue="remote")
    process.retry()
    branch.retry()
    assert (call.result(PATIENT), branch.result(PATIENT)) == (*worker.runner_pids(), None)


@pytest.mark.parametrize("kind", ["unknown", "no grant"])
def test_a_worker_with_a_useless_token_does_not_start(admin, serve_as, kind):
    token = admin.principals.add("idle")
    worker = serve_as(token + "x" * (kind == "unknown"), wait=False)
    assert worker.wait() == 1
    assert ("does not know this token" if kind == "unknown" else "lacks execute") in worker.log
    assert token not in worker.log
