import contextlib

import pytest

from tests.jobs.conftest import call, clock
from transit_redis import App, testing

__all__ = ["call", "clock"]

LAYOUTS = {"together": ("redis", 1), "apart": ("redis", 3), "fakeredis": ("memory", 1)}


@pytest.fixture
def open_app(server, realm):
    """Opens apps on one realm."""
    with contextlib.ExitStack() as stack:
        yield lambda url=server.url, **tuning: stack.enter_context(App(url, realm, **tuning))


@pytest.fixture
def app(layout, open_app, server):
    """It has no tasks yet, and a test clock."""
    back_end, partitions = LAYOUTS[layout]
    app = open_app(server.url if back_end == "redis" else "memory://", partitions=partitions)
    testing.clock(app)
    return app


@pytest.fixture
def registry(app):
    """Holds jobs as a worker would, for as long as a test likes."""
    return app.registry(lease_millis=3_600_000)


def pytest_generate_tests(metafunc):
    """A module whose subject does not depend on the layout names those that it wants."""
    if "layout" in metafunc.fixturenames:
        metafunc.parametrize("layout", getattr(metafunc.module, "ONLY", LAYOUTS))
