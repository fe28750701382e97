"""`transit limits`, `transit schedules` and `transit mailbox`."""

import json

from tests.api.jobs.tasks import recorder
from tests.interfaces.cli.helpers import output, refusal
from transit_redis import Concurrency, Rate
from transit_redis.testing import drain


def test_a_limit_is_listed_set_held_and_reset(real_app, transit):
    limits = [Concurrency(2, name="cap"), Rate("1/s", key=lambda value: value, name="hosts")]
    recorder(real_app, limits=limits)[0].enqueue("a")
    drain(real_app)

    for words in (["set", "cap", 5], ["set", "hosts", "3/m"], ["hold", "hosts", 60, "--key", "b"]):
        output(transit("limits", *words))
    cap, hosts = json.loads(output(transit("limits", "list", "--json")))
    assert (cap["value"], hosts["value"], list(hosts["held_keys"])) == (5, "3/m", ["b"])
    assert "3/m" in output(transit("limits", "list"))
    output(transit("limits", "reset", "cap"))
    assert real_app.limits.list()[0].value == 2

    assert "transit limits list" in refusal(transit("limits", "set", "cup", 5))
    assert "whole number" in refusal(transit("limits", "set", "cap", "5/s"))


def test_a_schedule_is_stored_shown_paused_triggered_and_deleted(real_app, transit):
    _, seen = recorder(real_app)
    when = ["--cron", "0 9 * * MON", "--tz", "Europe/Berlin"]
    output(transit("schedules", "put", "weekly", "record", "eu", *when))
    assert "0 9 * * MON" in output(transit("schedules", "list"))
    output(transit("schedules", "pause", "weekly"))
    shown = json.loads(output(transit("schedules", "show", "weekly", "--json")))
    assert (shown["args"], shown["tz"], shown["paused"]) == (["eu"], "Europe/Berlin", True)
    output(transit("schedules", "resume", "weekly"))
    assert real_app.schedules.get("weekly").next_at

    job = real_app.job(output(transit("schedules", "trigger", "weekly")).strip())
    drain(real_app)
    assert (job.result(), seen) == ("eu", ["eu"])
    output(transit("schedules", "delete", "weekly"))
    assert "weekly" in refusal(transit("schedules", "show", "weekly"))
    assert "cron" in refusal(transit("schedules", "put", "s", "record", "--cron", "daily"))


def test_a_streams_backlog_shows_in_its_list_and_in_status(real_app, server, transit):
    key = output(transit("mailbox", "open", "mail")).strip()
    server.redis.xadd(key, {"task": "send"}, id="1-0")  # By its id, the entry has waited for years.

    (listed,) = json.loads(output(transit("mailbox", "list", "--json")))
    assert (listed["queue"], listed["key"], listed["backlog"]) == ("mail", key, 1)
    assert "mailbox stream" in transit("status").stdout
    assert "has entries" in refusal(transit("mailbox", "close", "mail"))
    server.redis.xdel(key, "1-0")
    output(transit("mailbox", "close", "mail"))
    assert real_app.mailboxes() == []
