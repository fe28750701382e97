"""Pausing and resuming a queue."""

from tests.worker.helpers import NO_RESCUE, PATIENCE, finish, start_counts


def test_a_pause_holds_for_every_worker_until_the_resume(wide_app, stage, serve_flows):
    flags = (*NO_RESCUE, "-q", "mail", "-q", "default")
    serve_flows(*flags)
    running = wide_app.enqueue("async", ["running", "hold"], queue="mail")
    stage.wait_for_start("running")

    assert wide_app.pause("mail")
    kinds = [{}, {}, {}, {"key": "k"}, {"rate": "100/s"}, {"priority": 1}]
    held = [wide_app.enqueue("sync", ["held"], queue="mail", **options) for options in kinds]
    other = wide_app.enqueue("sync", ["other"])
    stage.release("running")
    assert finish(wide_app, [running, other]) == ["succeeded"] * 2
    # A burst ends only once it has found nothing to claim.
    assert serve_flows(*flags, "--burst", wait=False).wait(PATIENCE) == 0
    assert stage.starts("held") == []

    assert wide_app.resume("mail")
    assert set(finish(wide_app, held)) == {"succeeded"}
    assert start_counts(stage) == {"running": 1, "other": 1, "held": len(held)}
