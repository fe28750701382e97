"""Each row's job is admitted once and in its key's order, whoever sends it and whoever dies."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests.adapters.database import sender
from tests.adapters.database.conftest import on_postgres, on_sqlite
from tests.support.topologies import Cluster, wait_for_replicas
from tests.support.waiting import wait_for
from transit_redis import Status, Uncertain, testing
from transit_redis.api.app import runtime_of
from transit_redis.core.ids import Location


def key(shop, name):
    return runtime_of(shop.app).client.key(name, Location(0, ""))


def let_days_pass(shop, server):
    """Removes what would expire in that time. Returns how many records of rows are left."""
    expiries = key(shop, "guard_expiries")
    for name in server.redis.zrangebyscore(expiries, 0, (time.time() + 30 * 86400) * 1000):
        server.redis.hdel(key(shop, "guards"), name)
        server.redis.zrem(expiries, name)
    return sum(name.startswith(b"row:") for name in server.redis.hkeys(key(shop, "guards")))


def run_without_relaying(shop):
    feeders = runtime_of(shop.app).feeders
    saved, feeders[:] = feeders[:], []
    testing.drain(shop.app)
    feeders[:] = saved


@on_postgres
@pytest.mark.parametrize(
    ("moment", "state"),
    [
        (("before", "SET state"), "new"),
        (("after", "SET state"), "done"),
        (("before", "DELETE"), "done"),
    ],
    ids=["admitted", "marked", "released"],
)
def test_a_killed_senders_job_runs_once_and_leaves_nothing(
    shop, server, start_sender, moment, state
):
    shop.commit_unsent("a", keep=0)
    assert start_sender(shop, *moment, "SIGKILL").wait() == -signal.SIGKILL
    run_without_relaying(shop)
    assert (shop.runs(), shop.states()) == (["a"], [state])
    let_days_pass(shop, server)
    testing.drain(shop.app)
    assert (shop.runs(), shop.states(), let_days_pass(shop, server)) == (["a"], [], 0)


@on_postgres
def test_a_sender_that_is_stopped_with_a_row_in_hand_admits_nothing_later(
    shop, server, start_sender
):
    shop.commit_unsent("a", keep=0)
    stopped = start_sender(shop, "after", "CASE WHEN", "SIGSTOP")
    assert os.WIFSTOPPED(os.waitpid(stopped.pid, os.WUNTRACED)[1])
    stopped_at = time.monotonic()
    testing.drain(shop.app)
    wait_for(lambda: time.monotonic() > stopped_at + sender.HORIZON_MILLIS / 1000 + 0.01)
    assert (shop.runs(), let_days_pass(shop, server)) == (["a"], 0)
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait() == 0
    testing.drain(shop.app)
    assert shop.runs() == ["a"]


def test_racing_relays_and_committers_send_each_job_once_in_its_keys_order(open_shop):
    shops = [open_shop(partitions=3) for _ in range(4)]

    def write(name):
        for number in range(40):
            # Each key's rows come from two shops, so their ids do not ascend.
            shop = shops[number % 2]
            commit = shop.commit if number % 3 == 0 else shop.commit_unsent
            commit(f"{name}{number}", key=name, keep=0)

    def relay(shop):
        while not all(writer.done() for writer in writers):
            shop.outbox.relay()
            time.sleep(0.005)

    with ThreadPoolExecutor(5) as threads:
        writers = [threads.submit(write, name) for name in "abc"]
        for each in [*writers, *(threads.submit(relay, shop) for shop in shops[2:])]:
            each.result()
    testing.drain(shops[0].app)
    for name in "abc":
        runs = [run for run in shops[0].runs() if run[0] == name]
        assert runs == [f"{name}{number}" for number in range(40)]
    assert shops[0].states() == []


def test_a_commit_takes_the_unsent_rows_of_its_key_along_and_no_others(shop):
    shop.commit_unsent("first", key="k")
    shop.commit_unsent("other", key="other")
    shop.commit("second", key="k")
    run_without_relaying(shop)
    assert shop.runs() == ["first", "second"]


@on_sqlite
def test_a_commit_does_not_overtake_a_backlog_longer_than_one_read(shop):
    texts = [f"n{number}" for number in range(520)]
    shop.commit_unsent(*texts, key="k")
    (last,) = shop.commit("last", key="k")
    assert len(shop.states()) == 21
    assert last.status() is not None
    assert shop.states() == []
    testing.drain(shop.app)
    assert shop.runs() == [*texts, "last"]


@on_postgres
def test_a_row_that_commits_after_later_ones_have_gone_is_not_skipped(shop):
    with shop.engine.connect() as slow:
        shop.outbox.enqueue(slow, shop.note.using(key="k"), "slow")
        shop.commit_unsent("quick", key="k")
        assert shop.outbox.relay() == 1
        slow.connection.commit()
    shop.commit("last", key="k")
    run_without_relaying(shop)
    assert shop.runs() == ["quick", "slow", "last"]


@on_sqlite
def test_with_no_relay_the_committer_keeps_the_table_short(shop):
    with shop.engine.connect() as connection:
        for _ in range(45):
            for _ in range(10):
                shop.outbox.enqueue(connection, shop.note, "a")
            connection.commit()
    assert len(shop.states()) < 200
    assert len(testing.enqueued(shop.app)) == 450


@on_sqlite
def test_a_relay_leaves_another_realms_rows_alone(open_shop, realm):
    shop, other = open_shop(), open_shop(realm=f"{realm}-other")
    other.commit_unsent("theirs", key="k")
    shop.commit("ours", key="k")
    testing.drain(shop.app)
    assert (shop.runs(), shop.states()) == (["ours"], ["new"])


@on_postgres
def test_nothing_is_sent_from_a_database_that_is_read_only(open_shop, url, caplog):
    open_shop().commit_unsent("a")
    options = {"options": "-c default_transaction_read_only=on"}
    replica = open_shop(engine=sa.create_engine(url, connect_args=options))
    assert testing.drain(replica.app).attempts == 0
    assert "read-only" in caplog.text


@on_postgres
@pytest.mark.parametrize("is_async", ["", "1"], ids=["sync", "async"])
def test_a_worker_relays_and_outlives_the_database(shop, postgres, serve, is_async):
    shop.commit_unsent("before")
    worker = serve(shop, SHOP_IS_ASYNC=is_async)
    wait_for(lambda: shop.runs() == ["before"] and not shop.states())
    postgres.stop()
    try:
        worker.wait_for_log("rows must wait")
    finally:
        postgres.start()
        shop.engine.dispose()
    shop.commit_unsent("after")
    wait_for(lambda: shop.runs() == ["before", "after"] and not shop.states())
    assert worker.stop() == 0
    assert worker.log.count("rows must wait") == 1
    assert "Traceback" not in worker.log


@on_sqlite
def test_a_full_redis_only_delays_the_rows(open_shop, start_server):
    server = start_server()
    shop = open_shop(server)
    shop.commit("first")
    server.redis.config_set("maxmemory", 1)
    shop.commit("second")
    assert shop.states() == ["new"]
    server.redis.config_set("maxmemory", 0)
    testing.drain(shop.app)
    assert shop.runs() == ["first", "second"]


@pytest.mark.slow
@on_sqlite
def test_a_row_stays_until_the_replica_has_its_job(open_shop, start_server):
    primary = start_server("--repl-diskless-sync-delay", 0)
    replica = start_server("--replicaof", "127.0.0.1", primary.port)
    wait_for_replicas(primary, 1)
    shop = open_shop(primary, deadline=1)
    shop.app.realm.init(replicas=1)
    replica.process.send_signal(signal.SIGSTOP)
    shop.commit_unsent("a")
    with pytest.raises(Uncertain):
        shop.outbox.relay()
    assert shop.states() == ["new"]
    replica.process.send_signal(signal.SIGCONT)
    shop.app.configure(deadline=30)
    testing.drain(shop.app)
    assert (shop.runs(), shop.states()) == (["a"], [])


@pytest.mark.slow
@on_postgres
def test_two_workers_on_a_cluster(open_shop, serve, tmp_path):
    cluster = Cluster(tmp_path, replicas=0)
    try:
        shop = open_shop(cluster)
        earlier = [shop.note.using(idempotency_key=f"k{n}").enqueue("once") for n in range(6)]
        texts = [f"n{number}" for number in range(600)]
        shop.commit_unsent(*texts, key="k")
        repeats = [shop.commit_unsent("once", idempotency_key=f"k{n}")[0] for n in range(6)]
        (last,) = shop.commit_unsent("last", after=earlier)
        serve(shop), serve(shop)
        wait_for(lambda: len(shop.runs()) >= 607 and not shop.states())
        assert [job.result(30) for job in [*repeats, last]] == ["ONCE"] * 6 + ["LAST"]
        assert [run for run in shop.runs() if run[0] == "n"] == texts
        assert shop.runs().count("once") == 6
        assert shop.app.job(repeats[0].id).status() is Status.SUCCEEDED
    finally:
        cluster.close()


@on_sqlite
def test_a_burst_worker_relays_before_it_stops(shop, serve):
    shop.commit_unsent("a")
    assert serve(shop, "--burst").wait() == 0
    assert (shop.runs(), shop.states()) == (["a"], [])
