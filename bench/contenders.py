"""Who is measured, with which worker command, and on how many jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bench.apps.coroutines import CONCURRENCY


@dataclass(frozen=True, eq=False)
class Contender:
    library: str
    # Jobs for each measurement that it takes part in: 2 to 4 s of draining, 1 s of enqueueing.
    # For processes it is the number of turns, or of idle processes; for imports, of runs.
    jobs: Mapping[str, int]
    # Arguments of `python -m`, in which {app} and {url} are filled in.
    worker: str = ""
    # A peer's packages. Without any, it runs on the benchmark's own interpreter.
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    variant: str = ""
    # The stem of its app, if that is not the name of its library.
    module: str = ""

    @property
    def name(self) -> str:
        return f"{self.library} {self.variant}".strip()

    @property
    def app(self) -> str:
        return f"bench.apps.{self.module or self.library}_app"

    @property
    def is_peer(self) -> bool:
        return bool(self.requirements)


def _transit(
    variant: str, module: str = "", options: str = "--runners 1", **jobs: int
) -> Contender:
    return Contender(
        "transit",
        jobs,
        worker="transit_worker worker {app}:app " + options,
        variables={"BENCH_VARIANT": variant},
        variant=variant,
        module=module,
    )


# A steady 99th percentile takes ten seconds, which only those that might be the best are given.
LATENCY_JOBS = 220
CLOSE_LATENCY_JOBS = 1_020
IDLE_RUNNERS = 50
CELERY_WORKER = (
    "celery --quiet --app {app} worker --pool solo --loglevel WARNING"
    " --without-gossip --without-mingle --without-heartbeat"
)

TRANSIT_SYNC = _transit(
    "sync",
    drain=200_000,
    single=10_000,
    bulk=100_000,
    concurrent=60_000,
    latency=CLOSE_LATENCY_JOBS,
    leftover=1_000_000,
    distant=200_000,
    backlog=2_000_000,
    delayed=1_000_000,
    due=1_000_000,
    cluster=200_000,
)
TRANSIT_ASYNC = _transit("async", drain=200_000)
TRANSIT_DEFAULT = _transit("default", drain=200_000)
TRANSIT_KEYED = _transit("keyed", drain=50_000)
TRANSIT_CPU = _transit("cpu", "working", cpu=2_000)
TRANSIT_SLEEP = _transit(
    "sleep", "working", f"--runners 1 --async-slots {CONCURRENCY}", sleep=20_000
)
TRANSIT_FLEET = _transit("fleet", "untallied", f"--runners {IDLE_RUNNERS}", stampede=240)
TRANSIT_FOOTPRINT = _transit("footprint", "untallied", imports=21, memory=500_000)
TRANSIT_PROCESSES = replace(
    _transit(
        "sync",
        many=50_000,
        one=50_000,
        sparse=20_000,
        idle=20_000,
        crowd=1_000_000,
        resource=1_000_000,
    ),
    variant="processes",
    module="processes",
)
CELERY = Contender(
    "celery",
    {"drain": 4_000, "single": 3_000, "bulk": 6_000, "latency": LATENCY_JOBS},
    worker=CELERY_WORKER,
    requirements=("celery[redis]",),
)
CELERY_ON_TRANSIT = Contender(
    "drop-in",
    {**CELERY.jobs, "drain": 20_000},
    worker=f"transit_worker {CELERY_WORKER}",
    variables={"BENCH_TRANSPORT": "transit_redis.celery:Transport"},
    variant="celery",
    module="celery",
)


def _with_early_acks(contender: Contender) -> Contender:
    return replace(
        contender,
        jobs={"drain": 4_000},
        variables={**contender.variables, "BENCH_EARLY_ACKS": "yes"},
        variant=f"{contender.variant} early".strip(),
    )


EARLY_ACKS_ON_TRANSIT = _with_early_acks(CELERY_ON_TRANSIT)
RPUSH = Contender("rpush", {"single": 10_000})

CONTENDERS = (
    TRANSIT_SYNC,
    TRANSIT_ASYNC,
    TRANSIT_DEFAULT,
    TRANSIT_KEYED,
    TRANSIT_CPU,
    TRANSIT_SLEEP,
    TRANSIT_FLEET,
    TRANSIT_FOOTPRINT,
    TRANSIT_PROCESSES,
    Contender(
        "taskiq",
        {"drain": 15_000, "single": 6_000, "concurrent": 8_000, "latency": CLOSE_LATENCY_JOBS},
        worker="taskiq worker {app}:broker --workers 1 --max-async-tasks 10 --no-parse"
        " --log-level WARNING",
        requirements=("taskiq", "taskiq-redis"),
    ),
    Contender(
        "dramatiq",
        {"drain": 15_000, "single": 6_000, "latency": LATENCY_JOBS},
        worker="dramatiq {app} --processes 1 --threads 1 --skip-logging",
        requirements=("dramatiq[redis]",),
        variables={"dramatiq_queue_prefetch": "1000"},
    ),
    Contender(
        "bullmq",
        {
            "drain": 7_000,
            "single": 6_000,
            "bulk": 20_000,
            "concurrent": 8_000,
            "latency": CLOSE_LATENCY_JOBS,
        },
        worker="{app}",
        requirements=("bullmq",),
    ),
    CELERY,
    _with_early_acks(CELERY),
    CELERY_ON_TRANSIT,
    EARLY_ACKS_ON_TRANSIT,
    Contender(
        "rq",
        {"drain": 800, "single": 3_000, "bulk": 10_000, "latency": LATENCY_JOBS},
        worker="rq.cli worker --url {url} --worker-class rq.worker.SimpleWorker --quiet",
        requirements=("rq",),
    ),
    RPUSH,
)
