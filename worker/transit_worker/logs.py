"""Log lines for people."""

import logging
import time

from transit_redis.core.wording import count as count

log = logging.getLogger("transit")

_COMPLAINT_INTERVAL = 30.0


def as_text(text: str) -> str:
    """Escapes what a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Later lines are indented, so that no text from a job can pass for a record of its own.
        return "\n    ".join(map(as_text, super().format(record).split("\n")))


def set_up(level: str, source: str) -> None:
    """An application that has set up logging of its own keeps it."""
    handler = logging.StreamHandler()
    pattern = f"%(asctime)s %(levelname)-7s {source}[%(process)d] %(message)s"
    handler.setFormatter(_Formatter(pattern, "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    log.setLevel(level.upper())
    log.disabled = False


class Trouble:
    """Reports a lasting problem when it starts, now and then, and when it ends."""

    def __init__(self) -> None:
        self._reported_at: float | None = None

    def report(self, error: Exception) -> None:
        now = time.monotonic()
        if self._reported_at is None or now - self._reported_at > _COMPLAINT_INTERVAL:
            self._reported_at = now
            log.error("%s Trying again.", error)

    def clear(self) -> None:
        if self._reported_at is not None:
            self._reported_at = None
            log.info("Redis is answering again.")


class Denials:
    """Reports each when it is first met, and now and then. Other calls may be succeeding."""

    def __init__(self) -> None:
        self._troubles: dict[str, Trouble] = {}

    def report(self, error: Exception) -> None:
        self._troubles.setdefault(str(error), Trouble()).report(error)
