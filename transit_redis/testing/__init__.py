"""Helpers for testing applications, with `App("memory://")` or with a real server."""

from transit_redis.testing.assertions import (
    Enqueued,
    assert_enqueued,
    assert_not_enqueued,
    enqueued,
)
from transit_redis.testing.clocks import Clock, clock
from transit_redis.testing.draining import Drained, adrain, drain
from transit_redis.testing.fake_jobs import FakeJob, fake_job
from transit_redis.testing.harness import Harness
from transit_redis.testing.overriding import override
from transit_redis.testing.replaying import Replays, StoppedJob, replay

__all__ = [
    "Clock",
    "Drained",
    "Enqueued",
    "FakeJob",
    "Harness",
    "Replays",
    "StoppedJob",
    "adrain",
    "assert_enqueued",
    "assert_not_enqueued",
    "clock",
    "drain",
    "enqueued",
    "fake_job",
    "override",
    "replay",
]
