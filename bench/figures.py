"""The quantities that measurements yield: one column of the report each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    unit: str
    decimals: int = 0

    def format(self, value: float) -> str:
        return f"{value:,.{self.decimals}f}"


FIGURES = (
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
