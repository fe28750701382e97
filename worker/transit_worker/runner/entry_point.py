"""A runner from its start to its exit: it loads the app, enters the lifespans and runs jobs.

The main thread runs sync handlers, so that signals can interrupt them. A second thread runs the
event loop, which talks to Redis and runs async handlers.
"""

import asyncio
import contextlib
import contextvars
import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from transit_redis import App, Invalid, TransitError
from transit_redis.api.app import runtime_of
from transit_redis.api.injection import serving
from transit_redis.api.injection.shared_values import SharedValues
from transit_redis.execution import interrupts
from transit_worker import logs
from transit_worker.config import Config
from transit_worker.ipc import channel, ledger, lifetime
from transit_worker.ipc.activity import Activity
from transit_worker.loading import load_app, users_traceback
from transit_worker.runner import event_loop, pulse, threads
from transit_worker.runner.isolation import green_threads, ownership, streams
from transit_worker.runner.poller import first_queues
from transit_worker.runner.start_and_stop import Service
from transit_worker.stop_signals import stop_signals


def load_checked(config: Config) -> App:
    """Imports the app, and raises `Invalid` unless a worker can serve it."""
    sys.path[:] = config.path
    app = load_app(config.app, config.settings)
    if not (
        runtime_of(app).catalog.resolvers
        or any(task.function for task in runtime_of(app).catalog.definitions.values())
    ):
        raise Invalid(
            f"{config.app} has no tasks or processes. Import the modules that define them in the "
            "app's module."
        )
    runtime_of(app).schedules.check()
    if runtime_of(app).settings.in_memory:
        raise Invalid(
            "A worker cannot share memory:// with other processes. Give it a Redis URL, "
            "or run `transit dev`, which starts a server."
        )
    return app


@contextlib.contextmanager
def _starting(end: socket.socket) -> Iterator[None]:
    """Tells the supervisor that a lifespan or a provider has failed to start, and exits."""
    try:
        yield
    except Exception as error:
        end.sendall(
            channel.pack(
                "failed", f"A lifespan or a provider failed to start:\n{users_traceback(error)}"
            )
        )
        threads.exit_despite_threads(1)
        sys.exit(1)


def _run(
    app: App,
    config: Config,
    pages: list[ledger.Page],
    activity: Activity,
    end: socket.socket,
    shared: SharedValues,
) -> threading.Thread:
    """Runs jobs until the runner stops. Returns the event loop's thread, which is about to end."""
    started: Future[tuple[asyncio.AbstractEventLoop, Service]] = Future()

    async def serve() -> None:
        async with contextlib.AsyncExitStack() as lifespans:
            try:
                with _starting(end):
                    await lifespans.enter_async_context(
                        serving.async_part(runtime_of(app), shared, first_queues(app, config))
                    )
            except SystemExit as ending:  # The main thread has the sync lifespans to close.
                started.set_exception(ending)
                return
            service = Service(app, config, pages, activity, await channel.Channel.over(end))
            started.set_result((asyncio.get_running_loop(), service))
            await service.run()
        for _ in range(config.threads):
            service.dispatcher.in_flight.sync_pool.stop_one_thread()

    # The copy has the variables that the sync lifespans have set.
    context = contextvars.copy_context()
    loop_thread = threads.start(
        "transit-loop", lambda: context.run(event_loop.run, serve(), activity)
    )
    loop, service = started.result()
    pool = service.dispatcher.in_flight.sync_pool
    # An init system may signal every process of a service. The runner then stops gracefully.
    for number in stop_signals():
        signal.signal(
            number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(service.stop)
        )
    os.register_at_fork(after_in_child=_restore_signals)
    for thread in range(1, config.threads):
        threads.start(f"transit-handler-{thread}", pool.serve)
    with interrupts.by_signal():
        try:
            pool.serve()
        except BaseException:
            threads.crash()
    return loop_thread


def _restore_signals() -> None:
    for number in stop_signals():
        signal.signal(number, signal.SIG_DFL)


def _read_config(pipe: int) -> Config:
    """Reads the config from the supervisor's pipe.

    The pipe stays open. It closes when the supervisor dies, and that kills this process group.
    """
    with open(pipe, "rb", closefd=False) as file:
        config = Config(**json.loads(file.readline()))
    os.set_inheritable(pipe, False)
    lifetime.kill_group_on_close(pipe)
    return config


def prepare_for_imports() -> None:
    """Makes the changes to the standard library that the app must find as it is imported."""
    streams.protect()
    green_threads.guard()
    event_loop.hide_other_jobs_tasks()


def run(*descriptors: int, load: Callable[[Config], App] = load_checked) -> None:
    """Runs a runner until it stops, given the descriptors that its supervisor has made."""
    lifetime.die_with_parent()
    threads.has_own_process = True
    _restore_signals()
    pipe, channel_descriptor, ledger_descriptor, activity_descriptor = descriptors[:4]
    config = _read_config(pipe)
    end = socket.socket(fileno=channel_descriptor)
    end.set_inheritable(False)
    pages = ledger.attach(ledger_descriptor, config.pages)
    activity = Activity(activity_descriptor, config.threads)
    os.close(ledger_descriptor)
    os.close(activity_descriptor)
    prepare_for_imports()
    ownership.install(activity)
    try:
        app = load(config)
    except TransitError as error:
        end.sendall(channel.pack("failed", str(error)))
        threads.exit_despite_threads(1)
        sys.exit(1)
    logs.set_up(config.log_level, "runner", config.log_format)
    pulse.start(activity, may_debug=config.is_interactive)
    gc.freeze()  # Collections then skip everything that the app's imports made.
    with contextlib.ExitStack() as lifespans:
        with _starting(end):
            shared = lifespans.enter_context(
                serving.sync_part(runtime_of(app), first_queues(app, config))
            )
        if reporter := runtime_of(app).failure_reporter:
            for crash in config.crashes:
                reporter.crashed(*crash)
        loop_thread = _run(app, config, pages, activity, end, shared)
    threads.exit_despite_threads(0)
    loop_thread.join()
