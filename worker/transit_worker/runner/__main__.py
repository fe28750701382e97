"""Started by a supervisor, with the descriptors of a channel and a ledger, and its config on stdin.

The main thread runs sync handlers, so that signals can interrupt them. A second thread runs the
event loop, which talks to Redis and runs async handlers.
"""

import asyncio
import atexit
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
from transit_redis.api import hooks, interrupts
from transit_worker import channel, ledger, logs
from transit_worker.config import Config
from transit_worker.lifetime import die_with_parent
from transit_worker.loading import load_app, users_traceback
from transit_worker.runner.service import Service

_TIME_FOR_THREADS = 2.0


def _load(config: Config) -> App:
    sys.path[:] = config.path
    app = load_app(config.app, config.settings)
    if not (app.resolvers or any(task.function for task in app.definitions.values())):
        raise Invalid(
            f"{config.app} has no tasks or processes. Its module must import those that have."
        )
    app.check_schedules()
    if app.settings.in_memory:
        raise Invalid(
            "A worker cannot share memory:// with other processes. Give it a Redis URL, "
            "or run `transit dev`, which starts a server."
        )
    return app


def _in_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """A failure of the runner's own code ends the process, for the supervisor to replace."""

    def guarded() -> None:
        try:
            work()
        except BaseException:
            logs.log.exception("The runner has failed.")
            os._exit(1)

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread


@contextlib.contextmanager
def _starting(end: socket.socket) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        end.sendall(
            channel.pack("failed", f"A lifespan failed to start:\n{users_traceback(error)}")
        )
        _exit_despite_threads(1)
        sys.exit(1)


def _abort_on_callback_error(loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
    loop.default_exception_handler(context)
    if "transit_worker" in repr(context.get("handle")):
        os._exit(1)


def _run(
    app: App, config: Config, pages: list[ledger.Page], end: socket.socket
) -> threading.Thread:
    """Returns the loop's thread, which has only to tidy up."""
    started: Future[tuple[asyncio.AbstractEventLoop, Service]] = Future()

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_abort_on_callback_error)
        async with contextlib.AsyncExitStack() as lifespans:
            try:
                with _starting(end):
                    await lifespans.enter_async_context(hooks.async_lifespans(app.lifespans))
            except SystemExit as ending:  # The main thread has the sync lifespans to close.
                started.set_exception(ending)
                return
            service = Service(app, config, pages, await channel.Channel.over(end))
            started.set_result((loop, service))
            await service.run()
        for _ in range(config.threads):
            service.dispatcher.stock.sync_lane.dismiss_thread()

    context = contextvars.copy_context()  # With whatever the sync lifespans have set.
    loop_thread = _in_thread("transit-loop", lambda: context.run(asyncio.run, serve()))
    loop, service = started.result()
    lane = service.dispatcher.stock.sync_lane
    # A terminal or an init system signals the whole group. The runner finishes what it has.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(
            number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(service.stop)
        )
    os.register_at_fork(after_in_child=_restore_signals)
    for thread in range(1, config.threads):
        _in_thread(f"transit-handler-{thread}", lane.serve)
    with interrupts.by_signal():
        lane.serve()
    return loop_thread


def _exit_despite_threads(code: int) -> None:
    """Python waits for every thread before it exits, and the app's might never end."""
    past_threads = threading.Event()
    atexit.register(past_threads.set)  # The last hook to be registered is the first to run.

    def watch() -> None:
        if not past_threads.wait(_TIME_FOR_THREADS):
            others = (each for each in threading.enumerate() if each is not threading.main_thread())
            if names := [each.name for each in others if not each.name.startswith("transit-")]:
                logs.log.warning("Exiting without waiting for the threads: %s.", ", ".join(names))
            atexit._run_exitfuncs()
            os._exit(code)

    _in_thread("transit-exit", watch)


def _restore_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def main() -> None:
    die_with_parent()
    _restore_signals()
    channel_descriptor, ledger_descriptor = map(int, sys.argv[1:])
    config = Config(**json.load(sys.stdin))
    end = socket.socket(fileno=channel_descriptor)
    end.set_inheritable(False)
    pages = ledger.attach(ledger_descriptor, config.pages)
    os.close(ledger_descriptor)
    try:
        app = _load(config)
    except TransitError as error:
        end.sendall(channel.pack("failed", str(error)))
        _exit_despite_threads(1)
        sys.exit(1)
    logs.set_up(config.log_level, "runner", config.log_format)
    gc.freeze()  # Collections then skip everything that the app's imports made.
    with contextlib.ExitStack() as lifespans:
        with _starting(end):
            lifespans.enter_context(hooks.sync_lifespans(app.lifespans))
        loop_thread = _run(app, config, pages, end)
    _exit_despite_threads(0)
    loop_thread.join()


if __name__ == "__main__":
    main()
