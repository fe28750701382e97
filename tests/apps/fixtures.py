"""Fixtures for tests that run these apps. A folder's conftest.py imports the ones it needs."""

import functools

import pytest

from tests.apps import actors
from tests.apps.stage import VARIABLE, Stage

LEASE = 1


@pytest.fixture
def stage(tmp_path_factory, monkeypatch):
    """Every worker that the test starts finds it through the environment."""
    stage = Stage(tmp_path_factory.mktemp("stage"))
    monkeypatch.setenv(VARIABLE, str(stage.folder))
    yield stage
    stage.close()


@pytest.fixture
def serve(stage, start_worker):
    """As `start_worker`, with a short lease, and for `tests.apps.jobs` unless told otherwise."""

    def start(*flags, app="tests.apps.jobs:app", **keywords):
        return start_worker(app, "--lease", LEASE, *flags, **keywords)

    return start


@pytest.fixture
def actors_app(server, realm):
    with actors.make(server.url, realm) as app:
        yield app


@pytest.fixture
def serve_actors(serve):
    return functools.partial(serve, app="tests.apps.actors:make")
