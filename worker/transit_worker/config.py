"""A worker's options. The supervisor passes them on to each runner."""

import sys
from dataclasses import dataclass, field

from transit_worker import logs

SHORTEST_LEASE = 0.5


@dataclass(frozen=True)
class Config:
    """The options of `transit worker`, and a few that the supervisor or an adapter sets."""

    app: str
    """Where runners find the app, as `MODULE:APP`."""
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    """The URL, realm and access token that override the app's own."""
    queues: list[str] = field(default_factory=list)
    """The queues to serve. An empty list means all that the app's tasks are enqueued on."""
    weights: dict[str, int] = field(default_factory=dict)
    strict: bool = False
    """Whether a queue is served only while the queues before it are empty."""
    runners: int = 1
    threads: int = 1
    async_slots: int = 100
    lease: float = 10.0
    grace: float = 25.0
    burst: bool = False
    preload: bool = False
    """Whether runners are forked from one process that has imported the app."""
    max_jobs: int | None = None
    max_memory: int | None = None
    """The memory, in megabytes, above which a runner is replaced."""
    claims_ahead: bool = True
    """Whether a runner prefetches jobs. If not, it claims a job only for a free handler slot, so a
    lease never lapses on a job that was waiting to start.
    """
    log_level: str = "info"
    log_format: str = field(default_factory=logs.default_format)
    suspects: int = 0
    """If not 0, the runner takes only suspects (see `supervisor/suspects.py`), and this many."""
    crashes: list[tuple[str, str, str]] = field(default_factory=list)
    """The id, error type and message of each job with which the runner before this one died."""
    is_interactive: bool = False
    """Whether runners read the worker's standard input, so that a handler can use a debugger."""
    path: list[str] = field(default_factory=lambda: [p for p in sys.path if isinstance(p, str)])
    """The runners' `sys.path`, which is that of the program that started the worker."""

    @property
    def lease_millis(self) -> int:
        return int(self.lease * 1000)

    @property
    def pages(self) -> int:
        """The ledger's size in pages: one that each running job may pin, and some for claims."""
        return self.threads + self.async_slots + 32
