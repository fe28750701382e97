"""One runner's OS process, as its supervisor sees it."""

import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys

from transit_worker import ledger
from transit_worker.channel import Channel
from transit_worker.config import Config
from transit_worker.supervisor.auditor import Auditor
from transit_worker.supervisor.keeper import Keeper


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
        self._pages = ledger.attach(memory, config.pages)

    @classmethod
    async def start(cls, config: Config) -> "Child":
        ours, theirs = socket.socketpair()
        channel = await Channel.over(ours)
        memory = ledger.create(config.pages)
        try:
            descriptors = (theirs.fileno(), memory)
            # -P keeps the user's files from shadowing modules until ours have been imported.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "transit_worker.runner", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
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

    async def ended(self, tick: float) -> None:
        """Audits it until its process has gone."""
        while self.process.poll() is None:
            if self.auditor:
                self.auditor.look()
                if self.auditor.overdue:
                    self.kill("because a handler would not stop at its timeout")
            await asyncio.sleep(tick)
