import contextlib

import pytest

from tests.jobs.conftest import call
from tests.processes.probes import Peer, Probe, equip
from transit_redis import App, testing
from transit_redis.api.processes import visit

__all__ = ["call"]

# An output is delivered at once, across partitions, or across the queues of one partition.
LAYOUTS = {
    "together": ("redis", 1, "default"),
    "apart": ("redis", 3, "far"),
    "fakeredis": ("memory", 1, "far"),
}


@pytest.fixture
def open_app(server, realm):
    """Opens apps on one realm."""
    with contextlib.ExitStack() as stack:
        yield lambda url=server.url, **tuning: stack.enter_context(App(url, realm, **tuning))


@pytest.fixture
def app(layout, open_app, server):
    """It has `Probe` and `Peer`, which block at their first failure, and a test clock."""
    back_end, partitions, peer_queue = LAYOUTS[layout]
    app = open_app(server.url if back_end == "redis" else "memory://", partitions=partitions)
    testing.clock(app)
    return equip(app, peer_queue)


@pytest.fixture
def clock(app):
    return testing.clock(app)


@pytest.fixture
def probe(app):
    return app.spawn(Probe())


@pytest.fixture
def peer(app, probe):
    """Spawned straight after `probe`, and so in another partition if there is one."""
    return app.spawn(Peer())


@pytest.fixture
def batching(app, monkeypatch):
    """Has turns share a commit, however slow this machine is."""
    monkeypatch.setattr(visit, "_SECONDS_PER_VISIT", 3600)

    def warm():
        for kind in app.kinds.values():
            kind.definition.inputs_wanted = 100
            for method in kind.methods.values():
                method.cost = 0

    warm()
    return warm


def pytest_generate_tests(metafunc):
    """A module whose subject does not depend on the layout names those that it wants."""
    if "layout" in metafunc.fixturenames:
        metafunc.parametrize("layout", getattr(metafunc.module, "ONLY", LAYOUTS))
