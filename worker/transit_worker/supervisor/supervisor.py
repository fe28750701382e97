"""Keeps the right number of runners alive, and stops them gracefully."""

import asyncio
import dataclasses
import signal
from typing import Any

from transit_redis import Incompatible, TransitError
from transit_redis.client.settings import Settings
from transit_redis.core.ids import Location
from transit_redis.store.exchange import Disposition, LeaseUpdate
from transit_worker.background_tasks import BackgroundTasks, wait
from transit_worker.config import Config
from transit_worker.logs import log
from transit_worker.supervisor import health_checks, signals
from transit_worker.supervisor.launchers import ForkServerGone, Launcher, PreloadLauncher
from transit_worker.supervisor.runner_process import RunnerProcess
from transit_worker.supervisor.services import Services
from transit_worker.supervisor.suspects import FreeRestarts, SuspectBatches

_TICK = 0.04
_TIME_TO_UNWIND = 1.0
# `timeout`, `uv run` and `sudo` pass a signal on that the worker gets directly too.
_SAME_SIGNAL_WITHIN = 0.05
_TIME_TO_FLUSH = 3.0
_LONGEST_RESTART_PAUSE = 10.0


class Supervisor:
    """Starts a worker's runners, replaces those that end, and stops them on a signal.

    The supervisor never imports the app. The first runner that has loaded it says where Redis is.
    """

    runner_class = RunnerProcess

    def __init__(self, config: Config, launcher: Launcher | None = None) -> None:
        self._config = config
        self._launcher = launcher or (PreloadLauncher() if config.preload else Launcher())
        self._background_tasks = BackgroundTasks()
        self._runners: set[RunnerProcess] = set()
        self._runner_count = 0
        """How many runners are being kept alive. Each has a `_keep_runner_alive` task."""
        self._suspect_runner_count = 0
        self._more_suspects = False
        self._suspect_batches = SuspectBatches()
        self._free_restarts = FreeRestarts()
        self._has_failed_to_load = False
        """Whether the last runner that tried to load the app failed."""
        self._services: Services | None = None
        self._stopping = asyncio.Event()
        self._may_end_grace = False
        self._grace_ended = asyncio.Event()
        self._done = asyncio.Event()
        self._newer_format: Incompatible | None = None

    async def run(self) -> None:
        """Runs the worker until it has stopped.

        Raises a `TransitError` if it cannot start, or if a newer release has upgraded the realm.
        """
        self._take_charge_of_process()
        for _ in range(self._config.runners):
            self._add_runner(self._config)
        try:
            await self._background_tasks.until(self._done)
        finally:
            for runner in self._runners:
                runner.kill("because its worker had failed")
                runner.end_everything()
            self._launcher.close()
        if self._services:
            await self._services.leave()
        if self._newer_format:
            raise self._newer_format

    def _take_charge_of_process(self) -> None:
        """Handles this OS process's signals, and reports its health."""
        signals.handle(self._runners, self.on_stop_signal)
        self._background_tasks.start(
            health_checks.run(
                self._runners,
                lambda: self._services,
                lambda: self._has_failed_to_load,
                self._stopping,
            )
        )

    def _on_newer_format(self, error: Incompatible) -> None:
        """Stops with no grace period, since Redis would accept no outcome and renew no lease."""
        if not self._newer_format:
            self._newer_format = error
            log.error("%s", error)
            self.end_grace()
            self.begin_stopping()

    def on_stop_signal(self, number: signal.Signals) -> None:
        """Starts a graceful stop. A second signal ends the grace period."""
        # A terminal that closes sends SIGHUP, and so does its shell.
        if self._may_end_grace and number != signal.SIGHUP:
            self.end_grace()
        self.begin_stopping()

    def end_grace(self) -> None:
        """Ends the grace period, so that the running jobs are interrupted now."""
        self._grace_ended.set()

    def begin_stopping(self) -> None:
        """Stops claiming, and starts the grace period. A second call does nothing."""
        if not self._stopping.is_set():
            self._stopping.set()
            self._background_tasks.start(self._wind_down())

    async def _wind_down(self) -> None:
        self._launcher.give_up_starting()
        for runner in self._runners:
            runner.channel.send("stop")
            if not runner.ledger_monitor:
                runner.kill("before it had started")
        await asyncio.sleep(_SAME_SIGNAL_WITHIN)
        self._may_end_grace = True
        log.info("Stopping. %s", self._describe_grace())
        await wait(self._grace_ended, self._config.grace)
        for runner in self._runners:
            runner.channel.send("interrupt", None)
        await asyncio.sleep(_TIME_TO_UNWIND)
        for runner in self._runners:
            runner.kill("because its worker was stopping")

    def _describe_grace(self) -> str:
        if self._newer_format:
            return "Running jobs are interrupted, and are left to workers of the newer release."
        return f"Running jobs have {self._config.grace:g} s to finish; signal again to stop now."

    def _add_runner(self, config: Config) -> None:
        self._runner_count += 1
        self._suspect_runner_count += bool(config.suspects)
        self._background_tasks.start(self._keep_runner_alive(config))

    def _on_suspects(self) -> None:
        """Starts the extra runner for suspects, unless there is one already."""
        self._more_suspects = True
        if not self._suspect_runner_count and not self._stopping.is_set():
            self._add_runner(self._config_for_suspects())

    def _config_for_suspects(self) -> Config:
        config, size = self._config, self._suspect_batches.size
        threads, async_slots = min(config.threads, size), min(config.async_slots, size)
        return dataclasses.replace(config, suspects=size, threads=threads, async_slots=async_slots)

    def _may_add_runner(self) -> bool:
        """Returns whether another stalled runner may be replaced. That at most doubles them."""
        return (
            sum(runner.is_replaced_for_a_stall for runner in self._runners) < self._config.runners
        )

    async def _keep_runner_alive(self, config: Config) -> None:
        """Runs one runner after another, until the worker stops or no more is needed."""
        pause = 0.0
        while not self._stopping.is_set():
            if config.suspects:
                config = dataclasses.replace(self._config_for_suspects(), crashes=config.crashes)
                self._more_suspects = False
            try:
                runner = await self._run_one_runner(config)
            except ForkServerGone as error:
                if self._stopping.is_set():
                    break
                if not (self._services and config.preload):
                    raise
                log.error("%s Trying again.", error)
                await wait(self._stopping, _LONGEST_RESTART_PAUSE)
                continue
            held_jobs, crashes, blamed = runner.exit_summary
            config = dataclasses.replace(config, crashes=list(blamed))
            finished = runner.ledger_monitor and runner.process.returncode == 0 and not held_jobs
            if crashes:
                self._suspect_batches.note_crash(crashes, was_alone=config.suspects == 1)
            elif config.suspects and finished:
                self._suspect_batches.note_success(has_more=self._more_suspects)
            is_done = not self._more_suspects if config.suspects else config.burst
            if runner.is_replaced or (finished and is_done and runner.retiring_since is None):
                break
            # An app that cannot load is not tried again at full speed.
            pause = 0.0 if runner.ledger_monitor else min(pause * 2 + 0.5, _LONGEST_RESTART_PAUSE)
            await wait(self._stopping, pause)
        self._suspect_runner_count -= bool(config.suspects)
        if not await self._flush() and not self._newer_format:
            log.warning(
                "Redis is not answering. Unsettled jobs will run again after their leases expire."
            )
        self._runner_count -= 1
        if not self._runner_count:
            self._done.set()

    async def _run_one_runner(self, config: Config) -> RunnerProcess:
        """Starts a runner, and returns it once it has exited and its jobs are accounted for."""
        runner = await self.runner_class.start(config, self._launcher)
        self._runners.add(runner)
        if self._stopping.is_set():
            runner.kill("before it had started")
        listening = self._background_tasks.start(self._listen(runner))
        await runner.ended(_TICK, lambda: self._add_runner(config), self._may_add_runner)
        self._runners.discard(runner)
        await runner.clean_up_after_exit(self._free_restarts, is_stopping=self._stopping.is_set())
        # The runner's last messages are still to be read. The wait has a limit, because a process
        # that the runner forked may hold the socket open.
        await asyncio.wait([listening], timeout=_TICK)
        listening.cancel()
        await runner.channel.close()
        self._has_failed_to_load |= not runner.is_ready
        if runner.failure and not self._runners:
            self._launcher.note_failure_to_load()
        died = (
            runner.process.returncode or runner.exit_summary.held_jobs or not runner.ledger_monitor
        )
        if died and not self._stopping.is_set():
            problem = runner.failure or f"Runner {runner.process.pid} {runner.ending}."
            if not runner.ledger_monitor and not self._services:
                raise TransitError(runner.failure or f"{problem} It was loading {config.app}.")
            log.error("%s%s", problem, "" if runner.is_replaced else " Starting a new runner.")
        if config.burst:
            await self._flush()
        return runner

    async def _listen(self, runner: RunnerProcess) -> None:
        async for message in runner.channel.messages():
            match message:
                case ["failed", text]:
                    runner.failure = text
                case ["ready", settings, *app_description]:
                    runner.is_ready, self._has_failed_to_load = True, False
                    self._background_tasks.start(
                        self._set_to_work(runner, Settings(**settings), app_description)
                    )
                case ["pong", queues]:
                    runner.unanswered, runner.unread_pings, runner.queues = 0, 0, queues
                case ["retiring", reason]:
                    runner.retire(reason)
                case ["suspects"]:
                    self._on_suspects()
                case ["refused", location, [disposition, *fields]] if self._services:
                    update = LeaseUpdate(Disposition(*disposition), *fields)
                    self._services.lease_keeper.resend_refused(Location(*location), update)

    async def _set_to_work(
        self, runner: RunnerProcess, settings: Settings, app_description: list[Any]
    ) -> None:
        if not self._services:
            self._services = Services(
                self._config,
                settings,
                self._background_tasks,
                self._runners,
                self._on_suspects,
                self._stopping,
            )
            self._services.redis.on_newer_format = self._on_newer_format
            self._background_tasks.start(self._services.connect(*app_description))
        await self._services.connected.wait()
        if runner in self._runners and not self._stopping.is_set():
            self._services.set_to_work(runner)

    async def _flush(self) -> bool:
        """Waits briefly for the lease keeper to send everything, and returns whether it did."""
        return not self._services or await wait(self._services.lease_keeper.drained, _TIME_TO_FLUSH)
