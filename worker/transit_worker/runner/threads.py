"""Starts the runner's own threads, and exits. A bug in a runner never leaves it half alive."""

import atexit
import os
import threading
from collections.abc import Callable
from time import sleep
from typing import NoReturn

from transit_worker.logs import log

OWN_PREFIX = "transit-"
"""The start of the name of each of Transit's own threads."""
has_own_process = False
"""Whether this OS process is a runner's own, and not that of a program that hosts a worker."""
_TIME_FOR_THREADS = 2.0
_TIME_FOR_HOOKS = 3.0


def crash() -> NoReturn:
    """Logs the exception that is being handled, and exits, for the supervisor to start another.

    In a program that hosts a worker, this raises the exception again and ends only its caller.
    """
    if not has_own_process:
        raise
    try:
        log.exception("The runner is exiting after an unexpected error.")
    finally:
        os._exit(1)


def start(name: str, work: Callable[[], object]) -> threading.Thread:
    """Runs `work` in a new thread. If it raises, the runner exits."""

    def guarded() -> None:
        try:
            work()
        except BaseException:
            crash()

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread


def exit_despite_threads(code: int) -> None:
    """Puts a time limit on the exit that is under way.

    Python waits for every thread before it exits, and a thread of the app might never end.
    """
    past_threads, hooks_began = threading.Event(), threading.Event()
    atexit.register(past_threads.set)  # The last hook to be registered is the first to run.

    def watch() -> None:
        if not past_threads.wait(_TIME_FOR_THREADS):
            others = (each for each in threading.enumerate() if each is not threading.main_thread())
            if names := [each.name for each in others if not each.name.startswith(OWN_PREFIX)]:
                log.warning("Exiting without waiting for the threads: %s.", ", ".join(names))
            hooks_began.set()
            atexit._run_exitfuncs()
            os._exit(code)

    def watch_hooks() -> None:
        # A hook may wait for those same threads, or for their child processes.
        hooks_began.wait()
        sleep(_TIME_FOR_HOOKS)
        os._exit(code)

    start("transit-exit", watch)
    start("transit-exit-hooks", watch_hooks)
