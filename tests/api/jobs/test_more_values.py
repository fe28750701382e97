"""NumPy values, records, the standard types and codecs, in each place that takes a value."""

from collections import Counter
from datetime import time
from pathlib import Path

import numpy as np
import pytest

from tests.apps.measurements import Log, Report, Sensor, Span, Unit, equip
from tests.interfaces.web.conftest import connect
from transit_redis import App, JobFailed, current_job
from transit_redis.testing import assert_enqueued, drain
from transit_redis.web import Web

__all__ = ["connect"]

SENSOR, SPAN = Sensor(Path("/dev/a"), Unit("K")), Span(time(9), time(17))
SAMPLES = np.array([1, 2], "f4")


def test_jobs_in_a_worker(real_app, start_worker):
    mean, report, _ = equip(real_app)
    start_worker("tests.apps.measurements:app")

    assert repr(mean.enqueue(SAMPLES).result(10)) == "np.float32(1.5)"
    result = report.enqueue(SENSOR, SPAN, SAMPLES).result(10)
    assert (result.sensor.device, result.sensor.unit.symbol) == (Path("/dev/a"), "K")
    assert (type(result.span), result.span) == (Span, SPAN)
    assert repr(result.scaled) == repr(SAMPLES * 2)


def test_steps_and_signals(real_app):
    job = equip(real_app)[2].enqueue(SAMPLES)
    job.signal("sensor", SENSOR)
    drain(real_app)
    job.signal("offsets", [0.5, 0.5])
    drain(real_app)

    expected = {Path("/dev/a"): np.array([2.5, 4.5], "f4"), "units": Counter("K")}
    assert repr(job.result(0)) == repr(expected)


def test_states_messages_and_resources(real_app):
    equip(real_app)
    log = real_app.spawn(Log())
    for _ in range(2):
        reply = log.call(Log.add, SENSOR, SAMPLES)
        drain(real_app)

    assert repr(reply.result(0)) == repr(SAMPLES * 2)
    assert [sensor.device for sensor in log.state().sensors["K"]] == [Path("/dev/a")] * 2
    latest = real_app.resource("latest", Report).page().items["report"]
    assert (latest.sensor.unit.symbol, latest.scaled.tolist()) == ("K", [1, 2])


@pytest.mark.parametrize("has_code", [True, False])
def test_json_in_and_out(server, realm, real_app, connect, has_code):
    equip(real_app)
    sensor, span = {"device": "/dev/a", "unit": "K"}, ["09:00:00", "17:00:00"]
    with App(server.url, realm) as bare:
        client = connect(Web(real_app if has_code else bare))
        call = {"task": "report", "args": [sensor, span, [[1, 2.5]]]}
        admitted = client.post("/api/jobs", json=call)
        drain(real_app)
        result = client.get(admitted.headers["location"]).json()["result"]
        page = client.get(f"/jobs/{admitted.json()['id']}").text

    assert result == {"sensor": sensor, "span": span, "scaled": [[2, 5]]}
    assert "5.0" in page[page.index("scaled") :]


def test_json_that_cannot_be_converted_fails_the_job(server, realm, real_app):
    equip(real_app)
    with App(server.url, realm) as bare:
        job = bare.enqueue("report", [{"device": "a", "unit": "K"}, ["09:00", "noon"], [1]])
        drain(real_app)
        with pytest.raises(JobFailed, match=r"'span'.*'noon' cannot be converted to time"):
            job.result(0)


def test_a_step_needs_no_annotation(real_app):
    equip(real_app)

    @real_app.task(name="steps")
    def steps():
        made = [current_job().step(lambda v=v: v) for v in (SENSOR, SPAN, SENSOR.unit)]
        return [type(each).__name__ for each in made], type(made[1]) is Span

    job = steps.enqueue()
    drain(real_app)
    assert job.result(0) == (["Sensor", "Span", "Unit"], True)


def test_arrays_are_compared_as_a_whole(real_app):
    task = real_app.task(name="scale")(lambda samples=SAMPLES: None)
    fingerprint = task.definition.signature.fingerprint
    assert fingerprint([SAMPLES.copy()], {}) == fingerprint([], {}) != fingerprint([-SAMPLES], {})
    job, _ = task.enqueue(SAMPLES), task.enqueue(-SAMPLES)
    assert assert_enqueued(task, SAMPLES).job.id == job.id
