"""Mailbox streams, stored schedules, limits and `on_failure` on a cluster."""

import json

import redis

from tests.apps.actors import Actor
from tests.faults.topologies.helpers import PATIENT, partition_of
from tests.support.waiting import wait_for


def test_a_stream_reaches_processes_in_every_partition(cluster, connect, serve_actors):
    app = connect(cluster.url)
    serve_actors(url=cluster.url)
    key, processes = app.open_mailbox("default"), [app.spawn(Actor()) for _ in range(16)]
    assert len({partition_of(each.pid) for each in processes}) > 1

    with redis.RedisCluster("127.0.0.1", cluster.master_of(0).port) as producer:
        for note in "abc":
            for each in processes:
                message = {"process": each.pid, "method": "note", "args": json.dumps([note])}
                producer.xadd(key, message)
    wait_for(lambda: all(each.state().notes == ["a", "b", "c"] for each in processes), PATIENT)


def test_entries_ticks_and_reports_become_jobs(cluster, connect, stage, serve):
    app = connect(cluster.url)
    serve(app="tests.apps.services:make", url=cluster.url)
    with redis.RedisCluster("127.0.0.1", cluster.master_of(0).port) as producer:
        producer.xadd(app.open_mailbox("default"), {"task": "capped", "args": '["entry"]'})
    app.schedules.put("s", "capped", ["tick"], every=0.1)
    jobs = [app.enqueue("reported", [f"job-{n}", "raise"]) for n in range(16)]

    stage.wait_for("end", "entry")
    stage.wait_for("end", "tick", times=3)
    stage.wait_for("failed", times=len(jobs))
    assert sorted(each.name for each in stage.events("failed")) == sorted(
        f"job-{n}" for n in range(16)
    )
