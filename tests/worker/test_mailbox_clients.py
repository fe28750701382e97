"""`redis-cli` and a Node program enqueue through a mailbox stream, as a send-only user."""

import shutil
import subprocess

import pytest
import redis

from tests.support.commands import run_transit
from tests.support.waiting import wait_for
from tests.worker.helpers import PATIENCE
from transit_redis import App

PRODUCER = """
import { createClient } from "redis";

const [url, key] = process.argv.slice(2);
const redis = await createClient({ url }).connect();
const entry = (value) => ({ task: "echo", args: JSON.stringify([value]) });
console.log(await redis.xAdd(key, "*", entry("é ☃")));
const [inMulti] = await redis.multi().xAdd(key, "*", entry({ big: 2 ** 40 })).exec();
console.log(inMulti);
redis.destroy();
"""


@pytest.fixture
def stream(start_server, realm, serve_services):
    """An app whose queue a worker serves, its stream's key, and the URL of the sending user."""
    server = start_server()
    key = run_transit(["mailbox", "open", "default"], server.url, realm).stdout.strip()
    rule = run_transit(["mailbox", "acl", "default"], server.url, realm).stdout.split()
    server.redis.execute_command(*rule)
    serve_services(url=server.url)
    with App(server.url, realm) as app:
        yield app, key, server.url.replace("://", f"://{rule[2]}:{rule[5][1:]}@")


def printed(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def results(app, entries):
    wait_for(lambda: app.mailboxes()[0].backlog == 0)
    return [app.find_job(entry).result(PATIENCE)[0][0] for entry in entries]


def test_redis_cli_enqueues_and_can_do_nothing_else(stream):
    app, key, url = stream
    program = shutil.which("redis-cli") or "valkey-cli"
    entries = printed(program, "-u", url, "XADD", key, "*", "task", "echo", "args", '["a b"]')
    assert results(app, entries) == ["a b"]

    pacts = key.replace(":mailbox:", ":pacts:")
    with redis.Redis.from_url(url) as producer:
        for command in (
            ["XRANGE", key, "-", "+"],
            ["DEL", key],
            ["XADD", f"{key}2", "*", "a", "b"],
            ["HGETALL", pacts],
            ["EVAL", "return 1", 0],
        ):
            with pytest.raises(redis.exceptions.NoPermissionError):
                producer.execute_command(*command)


def test_a_node_client_enqueues_also_inside_its_multi(stream, tmp_path):
    app, key, url = stream
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "producer.mjs").write_text(PRODUCER)
    printed(
        "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "redis@5", cwd=tmp_path
    )
    entries = printed("node", "producer.mjs", url, key, cwd=tmp_path)
    assert results(app, entries) == ["é ☃", {"big": 2**40}]
