import functools

import pytest

from tests.apps.fixtures import actors_app, serve, serve_actors, stage
from transit_redis import App

__all__ = ["actors_app", "serve", "serve_actors", "stage"]


@pytest.fixture
def wide_app(server, realm):
    """An app with no tasks, whose realm has several partitions from the start."""
    with App(server.url, realm, partitions=3) as app:
        app.queues()
        yield app


@pytest.fixture
def serve_flows(wide_app, serve):
    return functools.partial(serve, app="tests.apps.flows:make")


@pytest.fixture
def serve_services(wide_app, serve):
    return functools.partial(serve, app="tests.apps.services:make")
