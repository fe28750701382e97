"""Loaded into Celery's test run: picks the tests, swaps the worker, and records the outcomes."""

import contextlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from celery.contrib.testing import app as testing_app
from celery.contrib.testing import worker as testing_worker
from celery.utils.nodenames import anon_nodename

FOLDER = Path(os.environ["SUITE_FOLDER"])
SHARD, SHARDS = map(int, os.environ["SUITE_SHARD"].split("/"))
# These name servers other than the one that the run has started.
LEFT_OUT_FILE = "test_backend.py"
LEFT_OUT_TEST = "test_report_with_multiserver_result_backend"

# Signs that a test expects the worker to be a thread of pytest's own process.
INSIDE = re.compile(r"task_received|worker_state|_SignalRecorder|caplog|getpid")

outcomes = {}


@contextlib.contextmanager
def transit_worker(app, **_):
    """As the stock fixture's: one process, and no heartbeat, gossip or mingle."""
    from celery.contrib.testing.tasks import ping

    testing_worker.setup_app_for_worker(app, "error", None)
    settings = app.conf.table(censored=False)
    (FOLDER / "settings.json").write_text(json.dumps(settings, default=list))
    command = [sys.executable, "-m", "transit_worker", "celery", "-A", "celery_suite.app", "worker"]
    command += ["-c", "1", "-l", "info", "-n", anon_nodename()]
    command += ["--without-heartbeat", "--without-gossip", "--without-mingle"]
    with (FOLDER / "worker.log").open("ab") as log:
        worker = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        assert ping.delay().get(timeout=60) == "pong"
        yield worker
    finally:
        worker.terminate()
        worker.wait()


def pytest_configure():
    if os.environ["SUITE_WORKER"] == "transit":
        testing_app.DEFAULT_TEST_CONFIG["broker_transport"] = "transit_redis.celery:Transport"
        testing_worker.start_worker = transit_worker


def pytest_ignore_collect(collection_path):
    """Files that have no use for the shared worker are not even imported."""
    if collection_path.match("test_*.py"):
        uses_worker = re.search(r"\bmanager\b|celery_session_worker", collection_path.read_text())
        if not uses_worker or collection_path.name == LEFT_OUT_FILE:
            return True
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    chosen = [
        item
        for item in items
        if "celery_session_worker" in item.fixturenames and item.name != LEFT_OUT_TEST
    ]
    items[:] = chosen[SHARD::SHARDS]
    outcomes.update((item.nodeid, "not run") for item in items)
    inside = [item.nodeid for item in items if INSIDE.search(inspect.getsource(item.function))]
    (FOLDER / "inside.json").write_text(json.dumps(inside))


def pytest_runtest_logreport(report):
    """A failure of any phase or subtest stands, unless Celery's suite runs the test again."""
    if report.outcome == "rerun":
        outcomes[report.nodeid] = "not run"
    elif outcomes[report.nodeid] != "failed" and (report.when == "call" or not report.passed):
        is_expected = report.skipped and hasattr(report, "wasxfail")
        outcomes[report.nodeid] = "xfailed" if is_expected else report.outcome
    (FOLDER / "outcomes.json").write_text(json.dumps(outcomes))
