"""A timeout as RQ's jobs know it: an ordinary exception, which they may catch."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class BaseTimeoutException(Exception):
    pass


class JobTimeoutException(BaseTimeoutException):
    """Raised in a job or a callback that runs past its timeout."""


@contextlib.contextmanager
def limit(seconds: float) -> Iterator[None]:
    """Only the main thread takes signals. Any other is left to the job's own Transit timeout."""
    if seconds < 0 or threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise JobTimeoutException(f"Task exceeded maximum timeout value ({seconds:g} seconds)")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, *timer)
        finally:
            signal.signal(signal.SIGALRM, handler)
