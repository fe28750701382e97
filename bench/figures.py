"""The quantities that measurements yield: one column of the report each."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    unit: str
    decimals: int = 0

    def format(self, value: float) -> str:
        return f"{value:,.{self.decimals}f}"


JOB_FIGURES = (
    DRAIN_RATE := Figure("drain_per_s", "Drain", "jobs/s"),
    REDIS_CPU := Figure("redis_cpu_us_per_job", "Redis CPU", "µs/job", 1),
    SINGLE_RATE := Figure("single_per_s", "Enqueue", "jobs/s"),
    BULK_RATE := Figure("bulk_per_s", "Bulk", "jobs/s"),
    SINGLE_BYTES := Figure("single_bytes_per_job", "Queued", "B/job"),
    BULK_BYTES := Figure("bulk_bytes_per_job", "In bulk", "B/job"),
    START_P50 := Figure("start_p50_ms", "Start p50", "ms", 2),
    START_P99 := Figure("start_p99_ms", "Start p99", "ms", 2),
    LEFTOVER := Figure("leftover_mb", "Left", "MB", 2),
)

PROCESS_FIGURES = (
    MANY_RATE := Figure("many_turns_per_s", "50 messages each", "turns/s"),
    ONE_RATE := Figure("one_turns_per_s", "One process", "turns/s"),
    SPARSE_RATE := Figure("sparse_turns_per_s", "1 message each", "turns/s"),
    IDLE_BYTES := Figure("idle_bytes_per_process", "Idle", "B/process"),
)


class Pair(NamedTuple):
    """One quantity, in a realm that holds next to nothing and in one that holds much."""

    empty: Figure
    crowded: Figure


def _pair(key: str, title: str, unit: str, decimals: int = 0) -> Pair:
    return Pair(*(Figure(f"{r}_{key}", f"{title}, {r}", unit, decimals) for r in Pair._fields))


IDLE_REDIS_CPU = _pair("idle_redis_cpu_ms_per_s", "Idle Redis", "CPU ms/s", 2)
IDLE_WORKER_CPU = _pair("idle_worker_cpu_ms_per_s", "Idle worker", "CPU ms/s", 2)
CROWD_DRAIN_RATE = _pair("drain_per_s", "Drain", "jobs/s")
CROWD_TURN_RATE = _pair("turns_per_s", "Turns", "turns/s")
RESOURCE_TURN_RATE = Pair(
    Figure("small_resource_turns_per_s", "Resource, 1,000 keys", "turns/s"),
    Figure("large_resource_turns_per_s", "Resource, a million keys", "turns/s"),
)

TABLES = (
    JOB_FIGURES,
    PROCESS_FIGURES,
    (*IDLE_REDIS_CPU, *IDLE_WORKER_CPU),
    (*CROWD_DRAIN_RATE, *CROWD_TURN_RATE),
    RESOURCE_TURN_RATE,
)
