"""One runner's OS process, as its supervisor sees it."""

import asyncio
import contextlib
import dataclasses
import json
import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from time import monotonic

from transit_worker import ledger
from transit_worker.channel import Channel
from transit_worker.config import Config
from transit_worker.logs import log
from transit_worker.supervisor.auditor import Auditor
from transit_worker.supervisor.keeper import Held, Keeper

_TIME_TO_STOP = 5.0
_TIME_TO_RETIRE = 5.0


class Child:
    """It is a fresh interpreter, not a fork, so it inherits no thread, lock or connection."""

    def __init__(
        self, config: Config, process: subprocess.Popen[bytes], channel: Channel, memory: int
    ) -> None:
        self.config = config
        self.process = process
        self.channel = channel
        self.auditor: Auditor | None = None
        """Set once it has loaded the app and been told to go."""
        self.killed_because: str | None = None
        self.failure: str | None = None
        """Why it could not load the app."""
        self.had_jobs = False
        """Whether it died holding any."""
        self.is_ready = False
        """Whether it has loaded the app."""
        self.queues: list[str] | None = None
        """Those that it serves, once it has said. It may find more as it runs."""
        self.unanswered = self.unread_pings = 0
        self.retiring_since: float | None = None
        self.is_replaced = False
        self._dismissed_since: dict[Held, float] = {}
        self._pages = ledger.attach(memory, config.pages)

    @classmethod
    async def start(cls, config: Config, shared: Sequence[int] = ()) -> "Child":
        ours, theirs = socket.socketpair()
        channel = await Channel.over(ours)
        memory = ledger.create(config.pages)
        try:
            descriptors = (theirs.fileno(), memory)
            # -P keeps the user's files from shadowing modules until ours have been imported.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "transit_worker.runner", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=(*descriptors, *shared),
                env={"PYTHONUNBUFFERED": "1", **os.environ},
            )
            assert process.stdin is not None
            # Not on the command line, where anyone could read a password.
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(json.dumps(dataclasses.asdict(config)).encode())
            return cls(config, process, channel, memory)
        finally:
            theirs.close()
            os.close(memory)

    def go(self, keeper: Keeper) -> None:
        self.auditor = Auditor(
            self._pages,
            keeper,
            self.config.lease,
            lambda job: self.channel.send("interrupt", [job]),
        )
        self.channel.send("go")

    def kill(self, because: str) -> None:
        if self.killed_because is None and self.process.poll() is None:
            self.killed_because = because
            self.process.kill()

    @property
    def fate(self) -> str:
        code = self.process.returncode
        if self.killed_because:
            return f"was killed {self.killed_because}"
        if code >= 0:
            return f"exited with code {code}"
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return f"died of {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")

    def retire(self, reason: str) -> None:
        """It finishes what it has, and another takes its place."""
        if self.retiring_since is None:
            self.retiring_since = monotonic()
            self.channel.send("stop")
            log.info("Replacing runner %d: %s.", self.process.pid, reason)

    async def ended(self, tick: float, replace: Callable[[], None]) -> None:
        """Audits it until its process has gone. Calls `replace` if it is slow to retire."""
        while self.process.poll() is None:
            if self.auditor:
                self.auditor.look()
                if self.auditor.overdue:
                    self.kill("because a handler would not stop at its timeout")
                self._end_what_will_not_stop(self.auditor)
            retiring_for = monotonic() - (self.retiring_since or math.inf)
            if retiring_for > _TIME_TO_RETIRE and not self.is_replaced:
                self.is_replaced = True
                replace()
            await asyncio.sleep(tick)

    def _end_what_will_not_stop(self, auditor: Auditor) -> None:
        """Only a kill ends a handler that ignores its interrupt. Its neighbours finish first."""
        now = monotonic()
        self._dismissed_since = {
            job: self._dismissed_since.get(job, now) for job in auditor.dismissed
        }
        if now - min(self._dismissed_since.values(), default=now) > _TIME_TO_STOP:
            self.retire("a handler has not stopped when it was interrupted")
            has_stopped_claiming = now - (self.retiring_since or now) > 2 * ledger.REPLY_WITHIN
            if has_stopped_claiming and len(auditor.dismissed) == auditor.running:
                self.kill("because a handler would not stop")
