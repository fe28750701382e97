"""A job exists if and only if its transaction commits, however the transaction is held."""

import asyncio
import signal
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession

from tests.adapters.database.conftest import on_postgres, on_sqlite
from tests.adapters.database.shop import async_engine
from tests.support.ports import reserve_port
from tests.support.workers import ROOT
from transit_redis import App, Invalid, NotFound, Status, Unavailable, testing
from transit_redis.sqlalchemy import Outbox


def in_redis(shop):
    return [each.args[0] for each in testing.enqueued(shop.app)]


def test_a_job_goes_at_the_commit_and_not_before(shop):
    with orm.Session(shop.engine) as session, session.begin():
        job = shop.outbox.enqueue(session, shop.note, "a")
        assert in_redis(shop) == []
        with pytest.raises(NotFound) as raised:
            job.status()
        assert "commit that first" in raised.value.__notes__[0]
    assert shop.app.job(job.id).status() is Status.QUEUED
    assert shop.states() == []
    testing.drain(shop.app)
    assert job.result() == "A"


def test_nothing_is_left_of_a_rollback(shop):
    with shop.engine.connect() as connection:
        dropped = shop.outbox.enqueue(connection, shop.note, "dropped")
        connection.rollback()
        shop.outbox.enqueue(connection, shop.note, "kept")
        connection.commit()
        assert in_redis(shop) == ["kept"]
    with pytest.raises(NotFound):
        dropped.result()


def test_a_savepoint_takes_only_its_own_jobs_with_it(shop):
    with orm.Session(shop.engine) as session, session.begin():
        shop.outbox.enqueue(session, shop.note, "before")
        with pytest.raises(KeyError), session.begin_nested():
            shop.outbox.enqueue(session, shop.note, "dropped")
            raise KeyError
        with session.begin_nested():
            shop.outbox.enqueue(session, shop.note, "nested")
        assert in_redis(shop) == []
    assert in_redis(shop) == ["before", "nested"]


@on_postgres
def test_a_commit_that_postgres_turns_into_a_rollback_sends_nothing(shop):
    with shop.engine.begin() as connection:
        shop.outbox.enqueue(connection, shop.note, "a")
        with pytest.raises(sa.exc.DataError):
            connection.exec_driver_sql("SELECT 1 / 0")
    assert in_redis(shop) == shop.states() == []


def test_a_session_inside_anothers_transaction_sends_at_the_real_commit(shop):
    with shop.engine.begin() as connection:
        with orm.Session(connection) as session, session.begin():
            shop.outbox.enqueue(session, shop.note, "a")
        assert in_redis(shop) == []
    assert in_redis(shop) == ["a"]


def test_under_autocommit_the_job_goes_at_once(shop):
    with shop.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        shop.outbox.enqueue(connection, shop.note, "a")
        assert in_redis(shop) == ["a"]


def test_the_commit_needs_no_second_connection_and_leaves_its_own_as_it_was(open_shop, url):
    shop = open_shop(engine=sa.create_engine(url, pool_size=1, max_overflow=0, pool_timeout=0))
    with shop.engine.connect() as connection:
        shop.outbox.enqueue(connection, shop.note, "a")
        connection.commit()
        shop.outbox.enqueue(connection, shop.note, "dropped")
        connection.rollback()
    assert (in_redis(shop), shop.states()) == (["a"], [])


@on_postgres
def test_a_sessions_changes_are_flushed_ahead_of_the_row_even_from_a_flush(shop):
    class Base(orm.DeclarativeBase):
        metadata = shop.metadata

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    User.__table__.drop(shop.engine, checkfirst=True)
    User.__table__.create(shop.engine)
    session = orm.scoped_session(orm.sessionmaker(binds={Base: shop.engine}))
    sa.event.listen(
        session(), "after_flush", lambda *_: shop.outbox.enqueue(session, shop.note, "flushed")
    )
    session.add(User())
    shop.outbox.enqueue(session, shop.note, "direct")
    session.commit()
    assert in_redis(shop) == ["flushed", "direct"]


def test_async_sessions_and_connections(open_shop, url):
    watcher, shop = open_shop(), open_shop(engine=async_engine(url))

    async def main():
        async with AsyncSession(shop.engine) as session, session.begin():
            job = await shop.outbox.aenqueue(session, shop.note, "a")
            assert in_redis(watcher) == []
        async with shop.engine.connect() as connection:
            await shop.outbox.aenqueue(connection, shop.note, "dropped")
            await connection.rollback()
            await shop.outbox.aenqueue(connection, shop.note, "b")
            await connection.commit()
        assert in_redis(watcher) == ["a", "b"]
        (unsent,) = watcher.commit_unsent("c")
        assert await shop.outbox.job(unsent.id).astatus() is Status.QUEUED
        watcher.commit_unsent("d")
        await testing.adrain(shop.app)
        assert await job.aresult() == "A"
        await shop.engine.dispose()

    asyncio.run(main())
    watcher.commit_unsent("e")
    testing.drain(shop.app)
    assert (shop.runs(), watcher.states()) == (list("abcde"), [])


@on_sqlite
def test_with_redis_never_reached_the_commit_is_quick_and_the_job_goes_later(open_shop, caplog):
    cut_off = open_shop(f"redis://127.0.0.1:{reserve_port()}", deadline=60)
    began = time.monotonic()
    jobs = [cut_off.commit(f"n{number}")[0] for number in range(20)]
    assert time.monotonic() - began < 8
    assert caplog.text.count("left in the outbox table") < 3
    shop = open_shop()
    assert testing.drain(shop.app).succeeded == 20
    assert [shop.app.job(job.id).result() for job in jobs] == [f"N{n}" for n in range(20)]


@on_sqlite
@pytest.mark.parametrize("options", [{}, {"idempotency_key": "k"}], ids=["plain", "keyed"])
def test_a_silent_redis_does_not_hold_the_commit_up(open_shop, start_server, options):
    server = start_server()
    shop = open_shop(server, deadline=60)
    shop.commit("first")
    server.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    shop.commit("second", **options)
    assert time.monotonic() - began < 10
    server.process.send_signal(signal.SIGCONT)
    testing.drain(shop.app)
    assert shop.runs() == ["first", "second"]


@on_sqlite
def test_a_database_in_memory_works_and_its_open_transaction_is_left_alone(open_shop):
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool)
    shop = open_shop("memory://", engine=engine)
    with engine.connect() as connection:
        job = shop.outbox.enqueue(connection, shop.note, "dropped")
        with pytest.raises(Unavailable, match="is in a transaction"):
            job.status()
        assert testing.drain(shop.app).attempts == 0
    shop.commit_unsent("a")
    testing.drain(shop.app)
    assert shop.runs() == ["a"]


@on_sqlite
def test_mistakes_are_named_and_write_nothing(shop, tmp_path):
    stranger = App("memory://").task(name="note")(lambda text: None)
    other = sa.create_engine(f"sqlite:///{tmp_path}/other.db")
    with shop.engine.begin() as here, other.begin() as there:
        for arguments, words in [
            ((here, shop.note), "text"),
            ((here, print, "a"), "@app.task"),
            ((here, stranger, "a"), "another app"),
            ((there, shop.note, "a"), "other.db"),
            ((shop.engine, shop.note, "a"), "Session or a Connection"),
        ]:
            with pytest.raises(Invalid, match=words):
                shop.outbox.enqueue(*arguments)
        with pytest.raises(Invalid, match="AsyncSession"):
            asyncio.run(shop.outbox.aenqueue(here, shop.note, "a"))
    with pytest.raises(Invalid, match="Engine"):
        Outbox(shop.app, "sqlite://", shop.metadata)
    assert shop.states() == []


@pytest.mark.slow
def test_the_type_checker_checks_the_arguments(tmp_path):
    (tmp_path / "program.py").write_text("""
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session
from transit_redis import App
from transit_redis.django import in_transaction
from transit_redis.sqlalchemy import Outbox

@App().task
def double(number: int) -> int: return 2 * number

async def use(outbox: Outbox, session: Session, other: AsyncSession) -> int:
    outbox.enqueue(session, double, "wrong")
    await outbox.aenqueue(other, double, "wrong")
    in_transaction(double).enqueue("wrong")
    return outbox.enqueue(session, double.using(delay=1), number=1).result()
""")
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nfollow_imports = silent\ncache_dir = {tmp_path}/cache\n"
        "[mypy-django.*,sqlalchemy.*,redis.*,fakeredis.*,pydantic_core.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", tmp_path / "mypy.ini"]
    command.append(tmp_path / "program.py")
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert output.count('incompatible type "str"') == output.count("error:") == 3, output
