"""`in_transaction`. tests/adapters/database/ covers what Django shares with SQLAlchemy."""

import asyncio
import json

import pytest
import sqlalchemy as sa
from django import db
from django.core.management import call_command
from django.db import transaction
from django.db.backends.postgresql.base import DatabaseWrapper

from tests.adapters.database.conftest import postgres
from tests.support import postgres as postgres_support
from tests.support.ports import reserve_port
from tests.support.waiting import wait_for
from transit_redis import App, Invalid, NotFound, Status, testing
from transit_redis.django import in_transaction, outbox_of
from transit_redis.sqlalchemy import Outbox

__all__ = ["postgres"]


def migrate(alias="default"):
    call_command("migrate", "transit_redis", database=alias, verbosity=0)


def rows(alias="default"):
    from transit_redis.django.models import OutboxRow

    return list(OutboxRow.objects.using(alias).values_list("state", flat=True))


def in_redis(app):
    return [each.args[0] for each in testing.enqueued(app)]


@pytest.fixture
def echo(real_app):
    return real_app.task(name="echo")(lambda text: text)


@pytest.fixture
def on_postgres(postgres):
    """Makes the alias `archive` a PostgreSQL database, and returns its settings."""
    entry = {"ENGINE": "django.db.backends.postgresql", "NAME": postgres.new_database()}
    entry |= {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": postgres_support.USER}
    before = db.connections["archive"]
    db.connections["archive"] = DatabaseWrapper(before.settings_dict | entry, "archive")
    migrate("archive")
    yield entry
    db.connections["archive"].close()
    db.connections["archive"] = before


def test_jobs_go_with_their_transaction_and_its_savepoints(real_app, echo):
    migrate()
    with pytest.raises(KeyError), transaction.atomic():
        dropped = in_transaction(echo).enqueue("dropped")
        raise KeyError
    with transaction.atomic():
        with pytest.raises(KeyError), transaction.atomic():
            in_transaction(echo).enqueue("dropped")
            raise KeyError
        job = in_transaction(echo).enqueue("a")
        with pytest.raises(NotFound):
            job.status()
        assert in_redis(real_app) == []
    assert (in_redis(real_app), rows()) == (["a"], [])
    in_transaction(echo).enqueue("b")
    asyncio.run(in_transaction(echo).aenqueue("c"))
    assert in_redis(real_app) == ["a", "b", "c"]
    with pytest.raises(NotFound):
        dropped.status()


def test_each_database_has_its_own_transaction(real_app, echo, on_postgres):
    migrate()
    with transaction.atomic():
        in_transaction(echo).enqueue("default")
        with transaction.atomic("archive"):
            in_transaction(echo, "archive", keep_until_ended=True).enqueue("archive")
        assert (in_redis(real_app), rows("archive")) == (["archive"], ["kept"])
        transaction.set_rollback(True)
    with transaction.atomic("archive"):
        in_transaction(echo, "archive").enqueue("in a failed transaction")
        with pytest.raises(db.DataError), db.connections["archive"].cursor() as cursor:
            cursor.execute("SELECT 1 / 0")
    assert (testing.drain(real_app).succeeded, rows("archive")) == (1, [])


def test_drain_sends_the_rows_of_a_test_that_never_commits(real_app, echo):
    migrate()
    with transaction.atomic():
        job = in_transaction(echo).enqueue("a")
        testing.drain(real_app)
        assert job.result(0) == "a"
        transaction.set_rollback(True)


def test_a_manual_transaction_is_left_to_the_relay(real_app, echo):
    migrate()
    transaction.set_autocommit(False)
    job = in_transaction(echo).enqueue("a")
    transaction.commit()
    transaction.set_autocommit(True)
    assert (in_redis(real_app), rows()) == ([], ["new"])
    assert asyncio.run(outbox_of(real_app).job(job.id).astatus()) is Status.QUEUED


def test_the_worker_relays_what_was_committed_while_redis_was_away(
    native_app, server, serve, on_postgres, database
):
    migrate()
    native_app.configure(f"redis://127.0.0.1:{reserve_port()}")
    task, later = native_app.named("missing"), []
    with transaction.atomic():
        jobs = [in_transaction(task, alias).enqueue() for alias in ("default", "archive")]
        transaction.on_commit(lambda: later.append("called"))
    assert (later, rows(), rows("archive")) == (["called"], ["new"], ["new"])
    native_app.configure(server.url)
    default = {"ENGINE": "django.db.backends.sqlite3", "NAME": database}
    worker = serve(DATABASES={"default": default, "archive": on_postgres})
    wait_for(lambda: rows() == rows("archive") == [])
    assert {each.job for each in testing.enqueued(native_app)} == set(jobs)
    assert worker.stop() == 0


def test_a_project_that_has_not_migrated_notices_nothing(serve, database, capsys):
    away = {"ENGINE": "django.db.backends.postgresql", "NAME": "away"}
    away |= {"HOST": "127.0.0.1", "PORT": reserve_port()}
    databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}}
    worker = serve("--log-level", "debug", DATABASES=databases | {"away": away})
    worker.wait_for_log("Not relaying the database 'away'")
    worker.wait_for_log("Not relaying the database 'default'")
    assert worker.stop() == 0
    assert all("DEBUG" in line for line in worker.log.splitlines() if "outbox" in line)
    assert "Traceback" not in worker.log
    call_command("dumpdata")
    assert json.loads(capsys.readouterr().out) == []


def test_mistakes_are_named(real_app, echo, configure):
    with pytest.raises(db.OperationalError) as raised:
        in_transaction(echo).enqueue("a")
    assert "manage.py migrate" in raised.value.__notes__[0]
    with pytest.raises(Invalid, match="DATABASES has no 'other'"):
        in_transaction(echo, "other")
    with pytest.raises(Invalid, match=r"@app\.task"):
        in_transaction(print)
    elsewhere = configure("elsewhere", url=f"redis://127.0.0.1:{reserve_port()}").app
    configure()
    with pytest.raises(Invalid, match="its own realm"):
        in_transaction(elsewhere.named("echo")).enqueue("a")


def test_the_migration_the_model_and_sqlalchemy_agree(database):
    migrate()
    call_command("makemigrations", "transit_redis", check=True, dry_run=True, verbosity=0)
    engine = sa.create_engine(f"sqlite:///{database}", poolclass=sa.NullPool)
    declared = Outbox(App("memory://"), engine, sa.MetaData()).table
    migrated = sa.Table(declared.name, sa.MetaData(), autoload_with=engine)

    def shape(table):
        columns = {c.name: (c.nullable, c.type.python_type) for c in table.columns}
        return columns, {index.name: index.columns.keys() for index in table.indexes}

    assert shape(migrated) == shape(declared)
