"""What many tests of flow control do."""

import pytest
import redis

from transit_redis import Abort, current_job
from transit_redis.api.app import runtime_of
from transit_redis.testing import drain, draining

PER_JOB = {"pacts", "states", "blobs", "inputs", "followers", "holds", "slots", "uniques", "gated"}
PER_JOB |= {"throttled", "rates", "timers", "agenda", "outbox", "progress"}
PER_JOB |= {"pins", "workflows", "outbox_bodies", "outbox_jobs"}
PER_JOB |= {"permits", "limit_waiters", "blocked_lists"}


def stored_keys(app):
    """The kinds of key that exist now, of those that must go with the last job."""
    settings = runtime_of(app).settings
    with redis.Redis.from_url(settings.url) as connection:
        names = [key.decode() for key in connection.scan_iter(f"*{settings.realm}*", count=10_000)]
    return {part for name in names for part in name.split(":")} & PER_JOB


def run_without_relays(app, queue="default"):
    """Runs what is in a queue, and leaves its outputs in the outboxes."""

    def deliver_nothing(_):
        yield from ()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draining._Drain, "_run_errands", deliver_nothing)
        return drain(app, queues=[queue])


def claim_all(registry, queues=("default",)):
    """The retainers of all the jobs that can start now, by id."""
    return {claim.id: claim.retainer for claim in iter(lambda: registry.claim(queues), None)}


def ids(*jobs):
    return {job.id for job in jobs}


def statuses(jobs):
    return [str(job.status()) for job in jobs]


def gatherer(app, name="gather", **options):
    """A task that counts its inputs, and the list of those that it has run with."""
    from_runs = []

    @app.task(name=name, **options)
    def gather():
        from_runs.append(current_job().inputs)
        return len(from_runs[-1])

    return gather, from_runs


def breakable(app, **options):
    """A task that aborts while its argument is in the set, and otherwise returns it."""
    broken = set()

    @app.task(name="breakable", **options)
    def work(value):
        if value in broken:
            raise Abort(f"{value} is broken")
        return value

    return work, broken
