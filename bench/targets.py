"""What Transit is meant to reach."""

from dataclasses import replace

from bench import figures
from bench.contenders import (
    CELERY_ON_TRANSIT,
    EARLY_ACKS_ON_TRANSIT,
    RPUSH,
    TRANSIT_ASYNC,
    TRANSIT_CPU,
    TRANSIT_DEFAULT,
    TRANSIT_FLEET,
    TRANSIT_FOOTPRINT,
    TRANSIT_KEYED,
    TRANSIT_PROCESSES,
    TRANSIT_SLEEP,
    TRANSIT_SYNC,
    Contender,
)
from bench.figures import DRAIN_RATE, Figure, Pair
from bench.judging import Bound, Target, Yardstick, at_least, at_most, under

BEST_PEER = Yardstick("the best peer", lambda each: each.is_peer)
BEST_DRAIN = replace(BEST_PEER, title="the best peer's drain", figure=DRAIN_RATE)
CELERY = Yardstick("celery", lambda each: each.library == "celery")
BARE_RPUSH = Yardstick("a bare RPUSH", lambda each: each is RPUSH)


def _turns(title: str, figure: Figure, times: float) -> Target:
    return Target(title, TRANSIT_PROCESSES, figure, at_least(times), BEST_DRAIN)


def _paired(title: str, contender: Contender, pair: Pair, bound: Bound, baseline: str) -> Target:
    yardstick = Yardstick(baseline, lambda each: each is contender, pair.baseline)
    return Target(title, contender, pair.subject, bound, yardstick)


def _crowded(title: str, pair: Pair, bound: Bound, *, by_excess: bool = False) -> Target:
    target = _paired(f"A million idle: {title}", TRANSIT_PROCESSES, pair, bound, "an empty realm")
    return replace(target, by_excess=by_excess)


TARGETS = (
    Target("Drain, keep=0", TRANSIT_SYNC, DRAIN_RATE, at_least(10), BEST_PEER),
    Target("Drain, async handler", TRANSIT_ASYNC, DRAIN_RATE, at_least(7), BEST_PEER),
    Target("Drain, default options", TRANSIT_DEFAULT, DRAIN_RATE, at_least(7), BEST_PEER),
    Target("Drain, 1,000 keys", TRANSIT_KEYED, DRAIN_RATE, at_least(2), BEST_PEER),
    Target("Drain, Celery, late acks", CELERY_ON_TRANSIT, DRAIN_RATE, at_least(2), CELERY),
    Target("Drain, Celery, early acks", EARLY_ACKS_ON_TRANSIT, DRAIN_RATE, at_least(2), CELERY),
    Target("Redis CPU a job", TRANSIT_SYNC, figures.REDIS_CPU, at_most(0.4), BEST_PEER),
    Target("enqueue_many", TRANSIT_SYNC, figures.BULK_RATE, at_least(6), BEST_PEER),
    Target("enqueue", TRANSIT_SYNC, figures.SINGLE_RATE, at_least(1), BEST_PEER),
    Target(
        "enqueue, against no queue", TRANSIT_SYNC, figures.SINGLE_RATE, at_least(0.75), BARE_RPUSH
    ),
    Target("aenqueue, 100 at once", TRANSIT_SYNC, figures.CONCURRENT_RATE, at_least(4), BEST_PEER),
    Target("Start p50", TRANSIT_SYNC, figures.START_P50, at_most(1), BEST_PEER),
    Target("Start p99", TRANSIT_SYNC, figures.START_P99, at_most(1), BEST_PEER),
    _paired("Jobs of 1 ms of CPU", TRANSIT_CPU, figures.CPU_JOB_RATE, at_least(0.9), "no queue"),
    _paired(
        "100 jobs asleep for 10 ms",
        TRANSIT_SLEEP,
        figures.SLEEP_JOB_RATE,
        at_least(0.8),
        "no queue",
    ),
    _paired("Drain, 1 ms away", TRANSIT_SYNC, figures.DISTANT_RATE, at_least(0.6), "loopback"),
    _paired(
        "Drain, 2,000,000 queued", TRANSIT_SYNC, figures.BACKLOG_RATE, at_least(0.8), "100,000"
    ),
    _paired("Drain, a million delayed", TRANSIT_SYNC, figures.DELAYED_RATE, at_least(0.8), "none"),
    Target("A million due: longest call", TRANSIT_SYNC, figures.LONGEST_CALL, at_most(10)),
    # An enqueue, a claim and a settlement, and room for two more. A stampede would be fifty.
    Target("One job for 50 idle runners", TRANSIT_FLEET, figures.CALLS_PER_JOB, at_most(5)),
    Target("Cluster: skew of jobs", TRANSIT_SYNC, figures.JOBS_SKEW, at_most(15)),
    Target("Cluster: skew of CPU", TRANSIT_SYNC, figures.CPU_SKEW, at_most(15)),
    _paired(
        "Cluster: Redis CPU a job",
        TRANSIT_SYNC,
        figures.CLUSTER_DRAIN_CPU,
        at_most(1.5),
        "standalone",
    ),
    Target("import transit_redis", TRANSIT_FOOTPRINT, figures.IMPORT_TIME, under(50)),
    Target("The import and App()", TRANSIT_FOOTPRINT, figures.APP_TIME, under(50)),
    Target("A runner, idle", TRANSIT_FOOTPRINT, figures.IDLE_RSS, under(50)),
    Target("A runner, at its peak", TRANSIT_FOOTPRINT, figures.PEAK_RSS, under(50)),
    Target("A queued job, by enqueue", TRANSIT_SYNC, figures.SINGLE_BYTES, at_most(250)),
    Target("A queued job, by enqueue_many", TRANSIT_SYNC, figures.BULK_BYTES, at_most(250)),
    Target("Left after a million jobs", TRANSIT_SYNC, figures.LEFTOVER, at_most(5)),
    _turns("Turns, 1,000 processes x 50", figures.MANY_RATE, 5),
    _turns("Turns, 1 process x 50,000", figures.ONE_RATE, 3),
    _turns("Turns, 20,000 processes x 1", figures.SPARSE_RATE, 1),
    Target("An idle named process", TRANSIT_PROCESSES, figures.IDLE_BYTES, at_most(500)),
    _crowded("Redis CPU", figures.IDLE_REDIS_CPU, at_most(1), by_excess=True),
    _crowded("worker CPU", figures.IDLE_WORKER_CPU, at_most(1), by_excess=True),
    _crowded("drain", figures.CROWD_DRAIN_RATE, at_least(0.8)),
    _crowded("turns", figures.CROWD_TURN_RATE, at_least(0.8)),
    _paired(
        "A million keys: turns",
        TRANSIT_PROCESSES,
        figures.RESOURCE_TURN_RATE,
        at_least(0.8),
        "1,000 keys",
    ),
)
