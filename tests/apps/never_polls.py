"""`tests.apps.jobs` in a runner without its slow poll, so that only a wake-up can start a job."""

from tests.apps.jobs import app
from transit_worker.runner import lookout

__all__ = ["app"]

assert lookout._IDLE_POLL
lookout._IDLE_POLL = 3600
