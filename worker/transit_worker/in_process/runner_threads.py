"""A runner that is a set of threads in the host program, in place of an OS process.

It talks to its supervisor as any runner does. Nothing can kill it, so a runner that would have been
killed is abandoned: its threads are left to end by themselves, and Redis hears no more from it.
"""

import asyncio
import contextlib
import contextvars
import os
import signal
import socket
from collections.abc import Sequence
from concurrent.futures import Future

from transit_redis import App
from transit_redis.api.app import runtime_of
from transit_redis.api.injection import serving
from transit_redis.api.injection.shared_values import SharedValues
from transit_redis.execution.steps import branches
from transit_worker.config import Config
from transit_worker.ipc import channel, ledger
from transit_worker.ipc.activity import Activity
from transit_worker.loading import users_traceback
from transit_worker.runner import threads
from transit_worker.runner.poller import first_queues
from transit_worker.runner.start_and_stop import Service
from transit_worker.supervisor.launchers import Launcher, Process
from transit_worker.supervisor.runner_process import RunnerProcess


class _HostedService(Service):
    def _end_without_supervisor(self) -> None:
        self.dispatcher.stop()
        self._done.set()


class _RunnerThreads:
    """One runner. Its first thread enters the sync lifespans, and then runs sync handlers."""

    def __init__(
        self, app: App, config: Config, descriptors: Sequence[int], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.pid = os.getpid()
        self.returncode: int | None = None
        self._app, self._config, self._loop = app, config, loop
        _, end, memory, table = descriptors
        self._end = socket.socket(fileno=os.dup(end))
        self._pages = ledger.attach(memory, config.pages)
        self._activity = Activity(table, config.threads)
        self._started: Future[Service] = Future()
        self._served: Future[None] = Future()
        self._is_killed = False
        threads.start("transit-runner", self._run)

    def poll(self) -> int | None:
        return self.returncode

    def wait(self) -> int:
        return self.returncode or 0

    def kill(self) -> None:
        self._is_killed = True
        if not self._started.done():
            self.returncode = -signal.SIGKILL
        with contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        runtime, code = runtime_of(self._app), 1
        try:
            with serving.sync_part(runtime, first_queues(self._app, self._config)) as shared:
                self._loop.call_soon_threadsafe(
                    self._start_serving, shared, context=contextvars.copy_context()
                )
                pool = self._started.result().dispatcher.in_flight.sync_pool
                for number in range(1, self._config.threads):
                    threads.start(f"transit-handler-{number}", pool.serve)
                pool.serve()
                self._served.result()
            code = 0
        except asyncio.CancelledError:
            code = 0  # The host has cancelled its loop's tasks, as at a second Ctrl-C.
        except Exception as error:
            if self._started.done() and not self._started.exception():
                raise
            with contextlib.suppress(OSError):
                text = f"A lifespan or a provider failed to start:\n{users_traceback(error)}"
                self._end.sendall(channel.pack("failed", text))
            self._end.close()
        finally:
            self.returncode = self.returncode or code

    def _start_serving(self, shared: SharedValues) -> None:
        self._task = self._loop.create_task(self._serve(shared))

    async def _serve(self, shared: SharedValues) -> None:
        runtime = runtime_of(self._app)
        try:
            async with serving.async_part(runtime, shared, first_queues(self._app, self._config)):
                with branches.watching(self._loop):
                    await self._run_service()
        except BaseException as error:
            (self._served if self._started.done() else self._started).set_exception(error)
        else:
            self._served.set_result(None)
        if self._is_killed:  # The first thread may be stuck in a handler.
            self.returncode = -signal.SIGKILL

    async def _run_service(self) -> None:
        runtime, ends = runtime_of(self._app), await channel.Channel.over(self._end)
        runtime.is_stopping = False
        service = _HostedService(self._app, self._config, self._pages, self._activity, ends)
        in_flight = service.dispatcher.in_flight
        self._started.set_result(service)
        try:
            await service.run()
        finally:
            service.dispatcher.abandon()
            in_flight.interrupt(None)
            in_flight.cleanup.close()
            for _ in range(self._config.threads):
                in_flight.sync_pool.stop_one_thread()
            runtime.schedules.reopen()
            runtime.is_stopping = False
            await service.dispatcher.redis.client.aclose()


class ThreadLauncher(Launcher):
    """Starts each runner as threads, with its async handlers on one event loop."""

    def __init__(self, app: App, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._app = app
        self._loop = loop

    async def start(self, config: Config, descriptors: Sequence[int]) -> Process:
        return _RunnerThreads(self._app, config, descriptors, self._loop)


class ThreadRunner(RunnerProcess):
    """The supervisor's handle on such a runner. It must leave the host's other programs alone."""

    def end_everything(self) -> None:
        pass

    async def _end_programs(self) -> None:
        pass

    def _look_for_stalls(self) -> None:
        """Does nothing. A handler that holds the GIL stops this supervisor too."""
