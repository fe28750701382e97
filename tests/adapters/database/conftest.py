import os
import subprocess
import sys

import pytest
import sqlalchemy as sa

from tests.adapters.database.shop import Shop
from tests.support.postgres import Postgres
from tests.support.workers import ROOT
from transit_redis import App
from transit_redis.api.app import runtime_of

on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    server.shared_url = server.url(server.new_database())
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/shop.db"
    return request.getfixturevalue("postgres").shared_url


@pytest.fixture
def open_shop(url, server, realm, tmp_path):
    """Makes a shop as one OS process would. All of a test's shops share a new table."""
    shops = []

    def open_shop(redis=server, *, engine=None, keep_until_ended=False, **settings):
        app = App(getattr(redis, "url", redis), **{"realm": realm, **settings})
        engine = engine or sa.create_engine(url)
        shops.append(Shop(app, engine, tmp_path / "runs", keep_until_ended=keep_until_ended))
        if len(shops) == 1 and isinstance(engine, sa.Engine):
            shops[0].metadata.drop_all(engine)
            shops[0].metadata.create_all(engine)
        return shops[-1]

    yield open_shop
    for shop in shops:
        shop.app.close()
        if isinstance(shop.engine, sa.Engine):
            shop.engine.dispose()


@pytest.fixture
def shop(open_shop):
    return open_shop()


def environment_of(shop):
    settings = runtime_of(shop.app).settings
    return {
        "TRANSIT_URL": settings.url,
        "TRANSIT_REALM": settings.realm,
        "SHOP_DATABASE": str(shop.engine.url),
        "SHOP_RUNS": str(shop._runs_file),
    }


@pytest.fixture
def serve(start_worker):
    def serve(shop, *flags, **variables):
        environment = environment_of(shop) | variables
        return start_worker("tests.adapters.database.shop:load", *flags, environment=environment)

    return serve


@pytest.fixture
def start_sender():
    senders = []

    def start(shop, *arguments):
        command = [sys.executable, "-m", "tests.adapters.database.sender", *arguments]
        senders.append(subprocess.Popen(command, cwd=ROOT, env=os.environ | environment_of(shop)))
        return senders[-1]

    yield start
    for sender in senders:
        sender.kill()
        sender.wait()
