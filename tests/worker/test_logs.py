"""What a worker writes for people to read."""

import json
import re
from datetime import datetime

from tests.worker.helpers import quick_calls


def log_of_burst(serve, *flags):
    worker = serve("--burst", *flags, wait=False)
    assert worker.wait() == 0
    return worker.log


def test_a_jobs_text_stays_text(real_app, serve):
    forged = "2030-01-01 00:00:00 ERROR   worker[1] forged"
    real_app.enqueue("sync", [f"\x1b[2J\r%s %(x)d {{0}} é\n{forged}", "raise"], retries=0)

    log = log_of_burst(serve)

    assert r"ValueError: \x1b[2J\r%s %(x)d {0} é" in log
    assert "\x1b" not in log
    assert f"\n    {forged}" in log
    assert f"\n{forged}" not in log


def test_a_failure_names_its_job_and_shows_the_handlers_traceback(real_app, serve):
    job = real_app.enqueue("sync", ["the cause", "raise"], retries=1, backoff=0)

    log = log_of_burst(serve)

    assert f"sync {job.id} (attempt 1) will be retried in 0 s. ValueError: the cause" in log
    assert f"sync {job.id} (attempt 2) failed. ValueError: the cause" in log
    assert "raise ValueError(name)" in log
    assert "executor.py" not in log


def test_many_successes_are_counted_in_place_of_being_listed(real_app, serve):
    real_app.named("sync").enqueue_many(quick_calls("quick", 500))

    log = log_of_burst(serve)

    listed = len(re.findall(r"sync \S+ succeeded in", log))
    counted = sum(map(int, re.findall(r"(\d+) more jobs? succeeded", log)))
    assert 0 < listed < counted
    assert listed + counted == 500


def test_the_log_level_quietens_it(real_app, serve):
    job = real_app.enqueue("sync", ["quick"])

    lines = log_of_burst(serve, "--log-level", "warning").splitlines()

    assert [line for line in lines if "has no persistence" not in line] == []
    assert job.status() == "succeeded"


TALKER = """
import logging, warnings
from transit_redis import App

app = App()

@app.task(name="talk", retries=0)
def talk(text):
    logging.getLogger("shop").info("Said %s", text, extra={"order": 7, "level": "forged"})
    warnings.warn("old")
    if text != "fine":
        raise ValueError(text)
"""


def test_as_json_each_line_is_one_record_that_names_its_job(real_app, serve, tmp_path):
    (tmp_path / "talker.py").write_text(TALKER)
    text = '\x1b[2J"}\n{"level": "é"}'
    bad, fine = real_app.named("talk").enqueue_many([(text,), ("fine",)])
    variables = {"PYTHONPATH": str(tmp_path), "TRANSIT_LOG_FORMAT": "json"}
    worker = serve("--burst", app="talker", wait=False, environment=variables)
    assert worker.wait() == 0

    records = [json.loads(line) for line in worker.log.splitlines()]

    said, _, failure = (each for each in records if each.get("job") == bad.id)
    expected = {"level": "info", "logger": "shop", "message": f"Said {text}", "order": 7}
    expected |= {"task": "talk", "queue": "default", "attempt": 1, "source": "runner"}
    assert expected.items() <= said.items()
    assert datetime.fromisoformat(said["time"]).utcoffset() is not None
    assert (failure["level"], text in failure["message"]) == ("error", True)
    assert "succeeded" in [each for each in records if each.get("job") == fine.id][-1]["message"]
    assert "\x1b" not in worker.log


def test_as_json_a_failure_to_start_is_a_record_too(serve):
    worker = serve("--log-format", "json", app="nowhere", wait=False)

    assert worker.wait() == 1
    record = json.loads(worker.log)
    assert (record["level"], "no module 'nowhere'" in record["message"]) == ("critical", True)
