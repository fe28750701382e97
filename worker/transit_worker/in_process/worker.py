"""Starts and stops a worker inside the calling program, for `App.worker`."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Self, Unpack

from transit_redis import App, Invalid
from transit_redis.api.app import runtime_of
from transit_redis.api.workers_in_process import WorkerOptions
from transit_redis.core import options as job_options
from transit_redis.core import units
from transit_redis.core.ids import checked_name
from transit_worker import background_tasks
from transit_worker.config import SHORTEST_LEASE, Config
from transit_worker.in_process.runner_threads import ThreadLauncher, ThreadRunner
from transit_worker.logs import log
from transit_worker.runner import threads
from transit_worker.supervisor import health_checks
from transit_worker.supervisor.supervisor import Supervisor

_TICK = 0.005
# A wait without a timeout does not notice Ctrl-C everywhere.
_WAKE_EVERY = 0.5


class _HostedSupervisor(Supervisor):
    """A supervisor that leaves signals and health reports to the program that hosts it."""

    runner_class = ThreadRunner

    def _take_charge_of_process(self) -> None:
        self._background_tasks.start(health_checks.keep_asking(self._runners))

    def _describe_grace(self) -> str:
        return f"Running jobs have {self._config.grace:g} s to finish."

    async def until_serving(self, patience: float) -> None:
        """Returns once the worker serves, or has tried to reach Redis for `patience` seconds."""
        while not self._services:
            await asyncio.sleep(_TICK)
        await background_tasks.wait(self._services.connected, patience)


def _config(queues: Sequence[str] | str, options: WorkerOptions) -> Config:
    job_options.refuse_unknown(options, list(WorkerOptions.__annotations__))
    names = [
        checked_name("A queue's name", q) for q in ([queues] if isinstance(queues, str) else queues)
    ]
    lease = units.millis("lease", options.get("lease", Config.lease)) / 1000
    if lease < SHORTEST_LEASE:
        raise Invalid(f"lease must be at least {SHORTEST_LEASE:g} seconds.")
    return Config(
        app="this program",
        queues=list(dict.fromkeys(names)),
        threads=units.whole_number("threads", options.get("threads", Config.threads), 1, 1000),
        async_slots=units.whole_number(
            "async_slots", options.get("async_slots", Config.async_slots), 1, 10_000
        ),
        lease=lease,
        grace=units.millis("grace", options.get("grace", Config.grace)) / 1000,
        burst=job_options.checked_flag("burst", options.get("burst", False)),
    )


class InProcessWorker:
    """A worker whose supervisor has a thread and an event loop of its own.

    So leases are renewed, and schedules fire, even while the handlers' event loop is blocked.
    """

    def __init__(
        self, app: App, queues: Sequence[str] | str, **options: Unpack[WorkerOptions]
    ) -> None:
        self._app = app
        self._config = _config(queues, options)
        self._stopped: Future[None] | None = None

    def __enter__(self) -> Self:
        self._check()
        loop = asyncio.new_event_loop()
        self._handlers_loop = loop, threads.start("transit-loop", lambda: _run_until_stopped(loop))
        try:
            _result(self._start(loop))
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, kind: object = None, *_: object) -> None:
        if not self._config.burst or kind:
            self._ask_to_stop(at_once=False)
        try:
            self.wait()
        finally:
            self._stop()  # Ctrl-C ends the grace period.

    async def __aenter__(self) -> Self:
        self._check()
        try:
            await asyncio.shield(asyncio.wrap_future(self._start(asyncio.get_running_loop())))
        except BaseException:
            await self._astop()
            raise
        return self

    async def __aexit__(self, kind: object = None, *_: object) -> None:
        if not self._config.burst or kind:
            self._ask_to_stop(at_once=False)
        try:
            await self.await_stop()
        finally:
            await self._astop()

    def wait(self) -> None:
        _result(self._running())

    async def await_stop(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._running()))

    def _running(self) -> Future[None]:
        if self._stopped is None:
            raise Invalid("The worker has not been started. Use it in a with block.")
        return self._stopped

    def _check(self) -> None:
        if self._stopped and not self._stopped.done():
            raise Invalid("This worker is running already. Call app.worker() again for another.")
        if runtime_of(self._app).settings.in_memory:
            raise Invalid(
                "A worker needs a Redis server. With memory://, run jobs with "
                "transit_redis.testing.drain."
            )
        runtime_of(self._app).schedules.check()

    def _start(self, handlers_loop: asyncio.AbstractEventLoop) -> Future[None]:
        """Starts the supervisor. The future is done once the worker serves, or has failed to."""
        serving, made, stopped = Future[None](), Future[None](), Future[None]()

        async def supervise() -> None:
            self._supervisor = _HostedSupervisor(
                self._config, ThreadLauncher(self._app, handlers_loop)
            )
            self._supervisors_loop = asyncio.get_running_loop()
            made.set_result(None)
            starting = asyncio.create_task(
                self._supervisor.until_serving(runtime_of(self._app).settings.deadline)
            )
            starting.add_done_callback(
                lambda _: None if starting.cancelled() else serving.set_result(None)
            )
            await self._supervisor.run()

        def run() -> None:
            try:
                asyncio.run(supervise())
            except Exception as error:
                if serving.done():
                    log.critical("The worker has stopped: %s", error)
                else:
                    serving.set_exception(error)
                stopped.set_exception(error)
            else:
                if not serving.done():
                    serving.set_result(None)
                stopped.set_result(None)

        self._stopped = stopped
        threads.start("transit-supervisor", run)
        made.result()
        return serving

    def _ask_to_stop(self, *, at_once: bool) -> None:
        with contextlib.suppress(RuntimeError):  # The supervisor has ended, and closed its loop.
            if at_once:
                self._supervisors_loop.call_soon_threadsafe(self._supervisor.end_grace)
            self._supervisors_loop.call_soon_threadsafe(self._supervisor.begin_stopping)

    def _stop(self) -> None:
        self._ask_to_stop(at_once=True)
        concurrent.futures.wait([self._running()])
        loop, thread = self._handlers_loop
        loop.call_soon_threadsafe(loop.stop)
        thread.join(_WAKE_EVERY)  # A handler may be blocking the loop.

    async def _astop(self) -> None:
        self._ask_to_stop(at_once=True)
        with contextlib.suppress(Exception):  # The caller is raising that error already.
            await self.await_stop()


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        asyncio.set_event_loop(loop)
        loop.run_forever()


def _result(future: Future[None]) -> None:
    while not concurrent.futures.wait([future], _WAKE_EVERY).done:
        pass
    future.result()
