"""What `App.worker` takes and returns. `transit_worker/in_process/` has the code."""

from typing import Protocol, Self, TypedDict

from transit_redis.core.units import Duration


class WorkerOptions(TypedDict, total=False):
    """The options of `App.worker`, which documents them."""

    threads: int
    async_slots: int
    lease: Duration
    grace: Duration
    burst: bool


class Worker(Protocol):
    """A worker inside this program. `App.worker` makes one.

    The worker runs for the length of a `with` or an `async with` block. If it cannot start, or has
    stopped because of an error, the block raises that error.
    """

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exception: object) -> None: ...

    def wait(self) -> None:
        """Blocks until the worker has stopped. Ctrl-C ends the wait."""

    async def await_stop(self) -> None:
        """The async form of `wait`."""
