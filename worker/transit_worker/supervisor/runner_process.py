"""Starts, watches and cleans up after one runner, from the supervisor's side."""

import asyncio
import contextlib
import dataclasses
import json
import math
import os
import signal
import socket
from collections.abc import Callable, Sequence
from time import monotonic

import psutil

from transit_worker import child_programs
from transit_worker.config import Config
from transit_worker.ipc import ledger
from transit_worker.ipc.activity import Activity
from transit_worker.ipc.channel import Channel
from transit_worker.logs import log
from transit_worker.supervisor.launchers import Launcher, Process
from transit_worker.supervisor.lease_keeper import HeldJob, LeaseKeeper
from transit_worker.supervisor.ledger_monitor import ExitSummary, LedgerMonitor, RunningJob
from transit_worker.supervisor.stalls import Stall, StallMonitor
from transit_worker.supervisor.suspects import FreeRestarts

_TIME_TO_STOP = 5.0
_TIME_TO_RETIRE = 5.0
LONGEST_STALL = 30.0


class RunnerProcess:
    """The supervisor's handle on one runner's OS process. `start` makes one."""

    def __init__(
        self,
        config: Config,
        process: Process,
        channel: Channel,
        lifeline: int,
        pages: list[ledger.Page],
        activity: Activity,
    ) -> None:
        self.config = config
        self.process = process
        self.channel = channel
        self.ledger_monitor: LedgerMonitor | None = None
        """The monitor of the runner's ledger, once the runner has been told to start claiming."""
        self.killed_because: str | None = None
        self.failure: str | None = None
        """Why the runner could not load the app."""
        self.exit_summary = ExitSummary()
        self.is_ready = False
        """Whether the runner has loaded the app."""
        self.queues: list[str] | None = None
        """The queues that the runner last said it serves. It may find more as it runs."""
        self.unanswered = self.unread_pings = 0
        self.retiring_since: float | None = None
        self.is_replaced = False
        self.is_replaced_for_a_stall = False
        self._lease_keeper: LeaseKeeper | None = None
        self._killed_for: Sequence[RunningJob] = ()
        self._lease_lost_since: dict[HeldJob, float] = {}
        self._cleaning_since: dict[HeldJob, float] = {}
        self._pages = pages
        self._activity = activity
        self._lifeline = lifeline
        self._os_process = psutil.Process(process.pid)
        self._stalls = StallMonitor(activity, self._running_by_reference)
        # The config is not on the command line, where anyone could read a password.
        with contextlib.suppress(BrokenPipeError), open(lifeline, "w", closefd=False) as file:
            file.write(json.dumps(dataclasses.asdict(config)) + "\n")

    @classmethod
    async def start(cls, config: Config, launcher: Launcher) -> "RunnerProcess":
        with contextlib.ExitStack() as afterwards, contextlib.ExitStack() as on_failure:
            ours, theirs = socket.socketpair()
            pipe, lifeline = os.pipe()
            memory, table = ledger.create(config.pages), Activity.create(config.threads)
            on_failure.enter_context(ours)
            on_failure.callback(os.close, lifeline)
            descriptors = (pipe, theirs.detach(), memory, table)
            for descriptor in descriptors:
                afterwards.callback(os.close, descriptor)
            pages, activity = ledger.attach(memory, config.pages), Activity(table, config.threads)
            process = await launcher.start(config, descriptors)
            on_failure.pop_all()
        return cls(config, process, await Channel.over(ours), lifeline, pages, activity)

    def go(self, lease_keeper: LeaseKeeper) -> None:
        """Starts to monitor the runner's ledger, and tells the runner to start claiming."""
        self._lease_keeper = lease_keeper
        self.ledger_monitor = LedgerMonitor(
            self._pages,
            lease_keeper,
            self.config.lease,
            lambda job: self.channel.send("interrupt", [job]),
        )
        self.channel.send("go")

    def _running_by_reference(self) -> dict[int, RunningJob]:
        return self.ledger_monitor.running_jobs() if self.ledger_monitor else {}

    def running_jobs(self) -> list[RunningJob]:
        return list(self._running_by_reference().values())

    def kill(self, because: str, culprits: Sequence[RunningJob] = ()) -> None:
        """Kills the runner. The `culprits` are charged with a crash."""
        if self.killed_because is None and self.process.poll() is None:
            self.killed_because, self._killed_for = because, culprits
            self.process.kill()

    def end_everything(self) -> None:
        """Waits for a killed runner to exit, and kills the programs that it has left."""
        self.process.wait()
        child_programs.signal_group(self.process.pid, signal.SIGKILL)

    @property
    def ending(self) -> str:
        """How the runner ended, as words that follow its name, such as "died of SIGSEGV"."""
        code = self.process.returncode
        if self.killed_because:
            return f"was killed {self.killed_because}"
        if code >= 0:
            return f"exited with code {code}"
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return f"died of {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")

    def retire(self, reason: str) -> None:
        """Tells the runner to finish its jobs and exit, so that another can take its place."""
        if self.retiring_since is None:
            self.retiring_since = monotonic()
            self.channel.send("stop")
            log.info("Replacing runner %d: %s.", self.process.pid, reason)

    async def ended(
        self, tick: float, replace: Callable[[], None], may_add_runner: Callable[[], bool]
    ) -> None:
        """Monitors the runner until it has exited. Calls `replace` if it is slow to retire."""
        while self.process.poll() is None:
            if self.ledger_monitor:
                self._look_for_stalls()
                self.ledger_monitor.look()
                if self.ledger_monitor.overdue:
                    self.kill("because a handler would not stop at its timeout")
                if stall := self._stalls.stall:
                    self._handle_stall(stall, may_add_runner)
                self._end_what_will_not_stop(self.ledger_monitor)
                self._end_leftovers(self.ledger_monitor)
            retiring_for = monotonic() - (self.retiring_since or math.inf)
            if retiring_for > _TIME_TO_RETIRE and not self.is_replaced:
                self.is_replaced = True
                replace()
            await asyncio.sleep(tick)

    def _look_for_stalls(self) -> None:
        self._stalls.look(monotonic(), is_silent=self.unread_pings > 1)

    def _handle_stall(self, stall: Stall, may_add_runner: Callable[[], bool]) -> None:
        """Logs the culprit of a stall. After a long stall, it kills or replaces the runner."""
        if not (self._lease_keeper and self._activity.has_several_slots):
            return  # With one handler slot, a stall is only a long job.
        self._stalls.warn(stall, self.process.pid, self._lease_keeper)
        if stall.seconds < LONGEST_STALL:
            return
        because = f"a job has {stall.what} for {stall.seconds:.0f} s"
        if stall.held_up and self._may_kill():
            self.kill(f"because {because}", stall.culprits or stall.held_up)
        elif self.retiring_since is None and not self.config.suspects and may_add_runner():
            self.is_replaced_for_a_stall = True
            self.retire(because)

    def _may_kill(self) -> bool:
        """Returns False while an `at_most_once` job runs. To lose it is worse than any wait."""
        return not any(job.claimed.is_at_most_once for job in self.running_jobs())

    def _end_leftovers(self, ledger_monitor: LedgerMonitor) -> None:
        """Kills a runner in which the threads of a stopped attempt have gone on for too long.

        Such a runner exits by itself to end them, but only after its other jobs, which may be long.
        """
        now = monotonic()
        self._cleaning_since = {
            job: self._cleaning_since.get(job, now) for job in ledger_monitor.cleaning
        }
        if (
            now - min(self._cleaning_since.values(), default=now) > LONGEST_STALL
            and self._may_kill()
        ):
            self.kill("to end the threads of an attempt that was stopped")

    async def _end_programs(self) -> None:
        labels = self.ledger_monitor.unfinished_labels() if self.ledger_monitor else set()
        # After a disorderly exit, jobs are waiting, so their programs get no time to clean up.
        is_orderly = self.process.returncode == 0 and not labels
        survivors = await asyncio.to_thread(
            child_programs.end_all, self._os_process, labels, is_orderly
        )
        if survivors:
            pids = ", ".join(str(each.pid) for each in survivors)
            log.error("Programs of runner %d cannot be killed: %s.", self.process.pid, pids)

    async def clean_up_after_exit(self, free_restarts: FreeRestarts, *, is_stopping: bool) -> None:
        """Ends the programs that the runner has left, and only then gives its jobs back."""
        await self._end_programs()
        os.close(self._lifeline)
        if self.ledger_monitor:
            culprits = self._culprits()
            neighbours = (
                [] if is_stopping else [j for j in self.running_jobs() if j not in culprits]
            )
            charged = [job for job in neighbours if not free_restarts.take(job.id)]
            self.exit_summary = self.ledger_monitor.clean_up_after_exit(
                self.ending, culprits, charged
            )

    def _culprits(self) -> Sequence[RunningJob]:
        """Returns the jobs whose code was on a thread when the runner died, or else all
        that ran.
        """
        if self.killed_because:
            return self._killed_for
        running, executing = self._running_by_reference(), self._activity.jobs_by_thread().values()
        return [running[job] for job in {*executing} if job in running] or list(running.values())

    def _end_what_will_not_stop(self, ledger_monitor: LedgerMonitor) -> None:
        """Kills a runner whose handler ignores its interrupt, once its other jobs have finished."""
        now = monotonic()
        self._lease_lost_since = {
            job: self._lease_lost_since.get(job, now) for job in ledger_monitor.lost_leases
        }
        if now - min(self._lease_lost_since.values(), default=now) > _TIME_TO_STOP:
            self.retire("a handler has not stopped when it was interrupted")
            has_stopped_claiming = now - (self.retiring_since or now) > 2 * ledger.REPLY_WITHIN
            if has_stopped_claiming and len(ledger_monitor.lost_leases) == ledger_monitor.running:
                self.kill("because a handler would not stop")
