"""The realms in which a test of flow control or of processes is run, each in turn."""

import contextlib

import pytest

from transit_redis import App, testing

PARTITIONS = {"together": 1, "apart": 3, "fakeredis": 1}


def pytest_generate_tests(metafunc):
    """A module or a test whose subject does not depend on the layout names those that it wants."""
    has_own = any(
        mark.args[0] == "layout" for mark in metafunc.definition.iter_markers("parametrize")
    )
    if "layout" in metafunc.fixturenames and not has_own:
        metafunc.parametrize("layout", getattr(metafunc.module, "ONLY", PARTITIONS))


@pytest.fixture
def open_app(server, realm):
    """Opens apps on one realm."""
    with contextlib.ExitStack() as stack:
        yield lambda url=server.url, **tuning: stack.enter_context(App(url, realm, **tuning))


def app_in(layout, open_app, server):
    """It has no tasks yet, and a test clock."""
    url = "memory://" if layout == "fakeredis" else server.url
    app = open_app(url, partitions=PARTITIONS[layout])
    testing.clock(app)
    return app
