"""What holds for every script: its keys, their lack of a TTL, and the storage format."""

import itertools

import pytest

from tests.lua.driver import FAIL, LEASE, RETRY_NOW, SUCCEED, Queue, claimed, demand, knows
from tests.lua.flow_driver import Flows, draft
from tests.lua.limit_driver import Limits, cap
from tests.lua.process_driver import BLOCK, Processes, alarm, job, message
from tests.lua.resource_driver import read, step, writes
from tests.lua.step_driver import Steps
from tests.support.servers import SCRIPT_VERBS, script_names
from transit_redis import App
from transit_redis.client import keys, requests, scripts
from transit_redis.client.operations import run
from transit_redis.core import job_records
from transit_redis.core.errors import Full, Incompatible
from transit_redis.store import exchange, inactive_queues, migration, worker_list
from transit_redis.store.monitoring import prometheus, throughput
from transit_redis.store.steps import writing

SCRIPTS = scripts.names()


def tour_processes(here):
    pid, gone = here.spawn("name", resources=[writes("r")]), here.spawn()
    read(here, "r")
    step(here, gone, "quiesce")
    here.bind("alias", pid)
    here.lookup("alias")
    here.operate(gone, "retire")
    here.fire()
    call = here.ask(pid)
    here.script("which_answered", watcher="someone")
    here.send(pid)
    (visit,) = here.claim()
    outputs = [alarm(pid, pid, "t", 10**6), message(pid, gone), job(pid, "a.0.q", followed=True)]
    outputs += [message(pid, "b.1.q"), job(pid, "c.0.other")]
    here.tell(visit.commit(visit.turn(*outputs), ending=BLOCK))
    here.answer(pid, call)
    here.queue.claim(lease=10**6)
    here.deliver([b"%016d%b" % (1, message(gone, pid))])
    here.errands()
    here.script("list_processes", stopped=1, cursor=0)
    here.script("acknowledge_loss")
    here.script("list_undelivered", first=0, last=9)


def tour_flows(flows):
    cancelled = flows.offer(key="stopping")
    flows.claim(lease=10**6)
    flows.queue.cancel(cancelled)
    source = flows.offer(key="k", token="u", interval=10**9)
    flows.offer(key="k")
    flows.offer(interval=10**9)
    assert flows.claim(lease=10**6) == [source]
    flows.progress(source, b"half")
    flows.finished(source)
    flows.gather(flows.offer(after=[b"unknown", source], allow_failed=True), 2)
    flows.processes.carry()
    flows.script("set_note", [b"a"], id=source, part="alias")
    flows.script("get_note", id=source)
    flows.script("find_in_outbox", [b"far"], home=0, insists=0)
    parent = flows.offer()
    flows.claim(lease=10**6)
    children = [flows.child(b"merged", token="u"), flows.child("far.0.far", payload=b"x" * 2000)]
    flows.queue.exchange([flows.with_children(parent, *children)])
    flows.script("find_jobs", [b"merged", b""], origin=0, insists=0)
    flows.script("pin", [source, b"holder"], remove=0)
    flows.queue.redis("HSET", "outbox_ends", "of format 1", 1)
    flows.script("find_alias", alias="a")
    stamp = {"installation": flows.queue.redis("HGET", "meta", "installation")}
    stamp |= dict.fromkeys(["earlier", "after", "key", "fingerprint"], "")
    flows.script(
        "admit_rows",
        [b"row000", b"t\t\t+999999999" + b"\t" * 5, b""],
        horizon=flows.queue.now,
        **stamp,
    )
    flows.script("check_rows", [b"row000"])
    flows.script("reset_row", id="row000")
    flows.script("release_rows", [b"row000"])
    flows.pause()
    flows.pause(False)
    flows.tick()
    flows.script("keep_schedules", set="one")
    flows.script("record_schedules", ["s", "b", "t", 0], set="one", starting=1, since="")
    flows.script("list_schedules", count=10)
    flows.script("declare_schedules", [b"unfired\tq\tt\tdaily"])
    flows.script("list_unfired_schedules")


def tour_steps(steps):
    local = steps.running()
    steps.write(local, writing.append(b"x" * 2000))
    steps.signal(local, "early")
    steps.suspend(local, signals=["late"])
    steps.page(local)
    steps.listed()
    steps.retry_from(local, 1)
    steps.resolve(local, 1)


def tour_limits(here):
    here.offer_many(2, limits=[cap("one")])
    here.claim(lease=10**6)
    here.hold("one", 10**6)
    here.script("list_limits", cursor=0)


def tour_stored_schedules(flows):
    flows.script("put_schedule", draft(start=0), name="stored", timing="\tUTC\t1000", overlap=0)
    flows.script("list_due_schedules", spread=0)
    flows.script("fire_stored_schedules")
    flows.script("change_schedule", name="stored", action="pause")
    flows.script("read_schedules", count=1, **{"from": "-", "to": "+"})


def tour_mailbox_streams(flows):
    flows.script("open_mailbox", open=1)
    flows.queue.redis("XADD", "mailbox", "2-0", "task", "t")
    flows.script("list_mailboxes")
    flows.script("mailbox_backlog")
    flows.script("reserve_mailboxes", runner="one", others=1, millis=1)
    flows.script("admit_mailbox_entries", first="1-0", last="1-0", stem="")


def tour(queue):
    """Runs every script, and leaves something in every key."""
    tour_steps(Steps(queue))
    tour_limits(Limits(queue))
    tour_stored_schedules(Flows(queue))
    tour_mailbox_streams(Flows(queue))
    tour_flows(Flows(queue))
    tour_processes(Processes(queue))
    queue.offer(4)
    queue.claim(4, lease=10**9)
    ids = queue.offer(6, payload=b"x" * 3000)
    queue.tell(SUCCEED, queue.claim())
    queue.tell(SUCCEED._replace(number=10**6), queue.claim())
    Flows(queue).tell(FAIL, *claimed(queue.claim()), b"a long report" * 20)
    queue.tell(RETRY_NOW, queue.claim())
    queue.claim()
    queue.now += LEASE + 1
    claim = queue.prepare([], demand())
    queue.send(claim)
    run(exchange.recall(queue.client, queue.location, claim.identity))
    queue.start(b"missing", "1.stranger")
    run(requests.reconcile(queue.client, [claim]))
    queue.offer(task="new", priority=1)
    queue.claim(known_tasks=knows("new", lane=0))
    keyed = {"key": "abc 0", "fingerprint": "f"}
    queue.offer(start="+10", **keyed)
    queue.call("move_idempotency_key", **keyed)
    queue.call("add_idempotency_record", lines="", expiry=0, **keyed)
    queue.call("read_format_1_key", **keyed)
    for local in ids[4:]:
        queue.call("get_job", id=local, watcher="someone", detail=1, since="")
    queue.cancel(ids[5])
    queue.retry(ids[5])
    queue.send(queue.frozen("delete", {"id": ids[5]}))
    queue.app.jobs(task="new")
    queue.call("list_running", first=0, last=9)
    queue.call("count_overdue", late=0)
    queue.offer(task="unread", priority=2)
    ((held, unread, _),) = queue.claim(known_tasks=knows("unread")).claimed_batches
    queue.exchange([exchange.LeaseUpdate(exchange.UNREADABLE, held.token, unread, [b"1 a b"])])
    queue.call("audit")
    queue.call("find_stalls")
    queue.call("list_still_channels", millis=0, limit=9)
    queue.call("read_held_back")
    queue.call("exempt_process", id="a")
    queue.call("next_due")
    queue.call("set_durability", wanted="0 0")
    queue.call("write_barrier")
    queue.app.enqueue("t", queue="q")
    queue.app.task(name="t", queue="q")(lambda: None).enqueue()
    large = queue.frozen("enqueue_large", {"header": job_records.write_header("t", {}, {})})
    queue.redis("HSET", "blobs", f"{large.identity.sender}000001000", "a large payload")
    queue.send(large)
    queue.call("list_by_name", after="")
    queue.call("get_declaration_level", task="t")
    queue.call("read_by_name", code="c0de")
    queue.call("trim_by_name", task="t", all=0)
    queue.call("apply_declarations", code="c0de", members=0)
    queue.app.principals.add("someone")
    queue.app.principals.whoami()
    queue.call("find_stale_grants", cursor=0)
    queue.call("drop_stale_grants")
    queue.sweep()
    queue.stats()
    queue.call("delete_queue", stage="remove", cursor=0)
    queue.call("list_due_queues", offset=0, ahead=0)
    run(inactive_queues.read(queue.client, 0, ["q"]))
    queue.redis("ZADD", "queues", "+inf", "q")  # This queue has work, so no sweep adds it.
    run(prometheus.scrape(queue.client))
    run(throughput.history(queue.client))
    run(worker_list.announce(queue.client, "worker", {}, 60_000))
    queue.redis("HSET", "meta", "format", 1)
    run(migration.migrate(queue.client, 0))
    # These two exist only while a channel has thousands of outputs.
    queue.redis("HSET", "held_back", "a.0.q", "0 1 b.1.q")
    queue.redis("ZADD", "held_lists", 1, "outbox:1 b.1.q")
    queue.redis("ZADD", "unmigrated", 0, "q")  # It exists only while a migration is under way.


@pytest.mark.parametrize("functions", [(), SCRIPTS], ids=["scripts", "functions"])
def test_every_key_that_a_script_touches_is_declared(start_server, monkeypatch, functions):
    monkeypatch.setattr(scripts, "FREQUENT", frozenset(functions) - {"open"})
    server, by_sha = start_server(), script_names()
    with server.redis.monitor() as monitor, App(server.url) as app:
        tour(Queue(app))
        server.redis.echo("end")
        seen = list(itertools.takewhile(lambda e: e["command"] != "ECHO end", monitor.listen()))

    ran, touched = set(), set()
    for event in seen:
        command, *words = event["command"].split(" ")
        if command in SCRIPT_VERBS:
            script, declared = by_sha[words[0]], words[2 : 2 + int(words[1])]
            ran.add(script)
        elif event["client_type"] == "lua" and command not in ("TIME", "SPUBLISH", "INFO"):
            key = words[command == "OBJECT"]
            assert key in declared, (script, command)
            touched.add(key.split(":")[3])
    assert (sorted(ran), touched) == (SCRIPTS, keys.PARTITION_KEYS | keys.QUEUE_KEYS)


def test_every_key_is_in_its_realm_and_slot_and_has_no_ttl(start_server):
    server = start_server()
    with App(server.url, "mine") as app:
        queue = Queue(app)
        tour(queue)
    found = set(server.redis.keys())
    assert found == set(map(queue.key, keys.PARTITION_KEYS | keys.QUEUE_KEYS))
    assert all(key.startswith(b"transit:mine:{%b}:" % keys.hash_tag(0).encode()) for key in found)
    assert {server.redis.pttl(key) for key in found} == {-1}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_newer_storage_format_is_refused_and_left_alone(queue, script):
    queue.offer()
    queue.redis("HSET", "meta", "format", 3)
    before = queue.dump()
    with pytest.raises(Incompatible, match=r"format 3.*Upgrade transit-redis"):
        queue.call(
            script, **dict.fromkeys(scripts.bundle(script, True).args, 1) | {"identified": ""}
        )
    assert queue.dump() == before


def test_at_maxmemory_an_enqueue_is_refused_and_workers_still_drain(start_server):
    server = start_server()
    with App(server.url) as app:
        queue = Queue(app)
        queue.offer(2)
        queue.tell(exchange.FORGET, queue.claim())
        server.redis.config_set("maxmemory", 1)
        with pytest.raises(Full):
            queue.offer()
        queue.tell(exchange.FORGET, queue.claim())
    assert server.redis.exists(queue.key("pacts"), queue.key("ready")) == 0
