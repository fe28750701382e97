"""A row that Redis will never take is kept, is shown, and holds up nothing."""

import pytest
import sqlalchemy as sa

from tests.adapters.database.conftest import on_sqlite
from transit_redis import BadToken, Conflict, NotFound, NotGranted, testing
from transit_redis.database import rows


def test_a_conflict_is_set_aside_until_it_is_discarded(shop, caplog):
    shop.commit("first", key="k", idempotency_key="one")
    (job,) = shop.commit_unsent("conflicting", key="k", idempotency_key="one")
    shop.commit_unsent("last", key="k")
    testing.drain(shop.app)
    assert shop.runs() == ["first", "last"]
    (row,) = shop.outbox.refused()
    assert (row.job_id, row.task) == (job.id, "note")
    assert row.error.startswith("Conflict: This idempotency key")
    assert f"Job {job.id} of note stays in the outbox table" in caplog.text
    with pytest.raises(Conflict, match="refused"):
        job.result()
    shop.outbox.discard(job.id)
    with pytest.raises(NotFound, match="no refused row"):
        shop.outbox.retry(job.id)
    assert testing.drain(shop.app).attempts == 0
    assert shop.states() == []


@on_sqlite
def test_a_denied_row_goes_once_it_is_allowed_and_retried(open_shop):
    admin = open_shop()
    admin.app.realm.secure()
    principals = admin.app.principals
    web = open_shop(token=principals.add("web"))
    principals.grant("web", "send", queue="default")
    (denied,) = web.commit("denied", queue="other")
    with pytest.raises(NotGranted, match="'web' lacks"):
        denied.status()
    web.commit_unsent("allowed")
    with pytest.raises(BadToken):
        open_shop(token="transit_wrong").outbox.relay()
    assert web.states() == ["refused", "new"]
    principals.grant("web", "send", queue="other")
    web.outbox.retry(denied.id)
    assert web.outbox.relay() == 2
    assert testing.drain(admin.app).succeeded == 2


@on_sqlite
def test_a_row_needs_the_grant_for_its_on_failure_and_holds_up_no_other(open_shop):
    admin = open_shop()
    admin.app.realm.secure()
    web = open_shop(token=admin.app.principals.add("web"))
    admin.app.principals.grant("web", "send", queue="default")
    web.commit_unsent("denied", on_failure=web.note.using(queue="billing"))
    web.commit_unsent("allowed")
    assert web.outbox.relay() == 1
    (refused,) = admin.outbox.refused()
    assert "billing" in refused.error


@on_sqlite
def test_a_worker_leaves_the_rows_that_it_may_not_send_to_one_that_may(open_shop):
    admin = open_shop()
    admin.app.realm.secure()
    workers = {}
    for queue in ("mail", "video"):
        workers[queue] = open_shop(token=admin.app.principals.add(queue))
        admin.app.principals.grant(queue, "execute", queue=queue)
    admin.app.principals.grant("mail", "read", queue="video")
    videos = admin.commit_unsent(*["video"] * 510, queue="video", delay=3600)
    admin.commit_unsent("mail", queue="mail")
    admin.commit_unsent("dependant", queue="mail", after=videos[0])
    assert workers["mail"].outbox.relay() == 1
    refused = admin.outbox.refused()
    assert [row.job_id for row in refused] == [job.id for job in videos]
    assert refused[0].error.startswith("NotGranted: The principal 'mail' lacks")
    assert workers["video"].outbox.relay() == 510
    assert workers["mail"].outbox.relay() == 1
    assert admin.states() == []


def test_long_jobs_keep_their_place(shop):
    with shop.engine.connect() as connection:
        for text, size in [("a", 0), ("b", 2_000_000), ("c", 0), ("d", 20_000)]:
            shop.outbox.enqueue(connection, shop.note.using(key="k"), text, bytes(size))
        connection.connection.commit()
    testing.drain(shop.app)
    assert shop.runs() == list("abcd")


@on_sqlite
def test_a_job_that_is_too_large_for_the_server(open_shop, start_server):
    shop = open_shop(start_server("--proto-max-bulk-len", "1mb"), deadline=1)
    with shop.engine.connect() as connection:
        shop.outbox.enqueue(connection, shop.note, "large", bytes(8_000_000))
        shop.outbox.enqueue(connection, shop.note, "small")
        connection.connection.commit()
    testing.drain(shop.app)
    assert shop.runs() == ["small"]
    assert "bulk" in shop.outbox.refused()[0].error


@on_sqlite
def test_rows_that_cannot_be_read(shop):
    newer, damaged, _ = shop.commit_unsent("newer", "damaged", "fine")
    table = shop.outbox.table
    with shop.engine.begin() as connection:
        for job, stored in [(newer, bytes([rows.FORMAT + 1])), (damaged, b"\x01\x93")]:
            connection.execute(sa.update(table).where(table.c.job_id == job.id).values(job=stored))
    testing.drain(shop.app)
    assert shop.runs() == ["fine"]
    assert [row.error.split(":")[0] for row in shop.outbox.refused()] == ["Incompatible", "Invalid"]


@on_sqlite
def test_a_row_of_format_1_opens(shop, realm):
    job = b"\x01\x95\xc4\x0bnote\t\t\t\t\t\t\t\xc4\x07\x92\x91\xa3old\x80\x90\xa0\xa0"
    job_id = "abcdefghijklmnop000000000.0.default"
    columns = {
        "realm": realm,
        "queue": "default",
        "task": "note",
        "state": "new",
        "error": "",
        "flags": 0,
    }
    with shop.engine.begin() as connection:
        row = {"job_id": job_id, "enqueued_at": 0, "job": job, **columns}
        connection.execute(sa.insert(shop.outbox.table).values(row))
    testing.drain(shop.app)
    assert shop.app.job(job_id).result(0) == "OLD"
