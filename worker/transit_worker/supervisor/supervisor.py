"""Keeps the right number of runners alive, and stops them gracefully."""

import asyncio
import contextlib
import dataclasses
import signal
from time import monotonic
from typing import Any

from transit_redis import TransitError, Unavailable
from transit_redis.api.registry import worker_name
from transit_redis.core.ids import Location
from transit_redis.store import presence
from transit_redis.store.client import Client
from transit_redis.store.exchange import Order, Verdict
from transit_redis.store.flow import arun
from transit_redis.store.settings import Settings
from transit_worker.config import Config
from transit_worker.logs import count, log
from transit_worker.supervisor import housekeeping
from transit_worker.supervisor.child import Child
from transit_worker.supervisor.keeper import Keeper
from transit_worker.tasks import Tasks, wait
from transit_worker.uplink import Uplink

_TICK = 0.04
_TIME_TO_UNWIND = 1.0
_TIME_TO_FLUSH = 3.0
_LONGEST_RESTART_PAUSE = 10.0


class Supervisor:
    """It never imports the app. The first runner that has done so says where the realm is."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tasks = Tasks()
        self._children: set[Child] = set()
        self._posts = 0
        """How many runners there are or will be."""
        self._isolating = False
        self._more_suspects = False
        self._connected: asyncio.Task[None] | None = None
        self._uplink: Uplink | None = None
        self._keeper: Keeper | None = None
        self._claim_until = 0.0
        self._stopping = asyncio.Event()
        self._hurry = asyncio.Event()
        self._done = asyncio.Event()

    async def run(self) -> None:
        """Returns once stopped. Raises a `TransitError` if the worker cannot start."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        for _ in range(self._config.runners):
            self._open_post(self._config)
        try:
            await self._tasks.until(self._done)
        finally:
            for child in self._children:
                child.kill("because its worker could not go on")
                child.process.wait()
        if self._uplink and self._keeper:
            with contextlib.suppress(TransitError):
                await arun(presence.withdraw(self._uplink.client, worker_name()))
            log.info("Stopped.")

    def stop(self) -> None:
        """Lets running jobs finish within the grace. Called again, it ends the grace."""
        if self._stopping.is_set():
            self._hurry.set()
        else:
            self._stopping.set()
            self._tasks.start(self._wind_down())

    async def _wind_down(self) -> None:
        for child in self._children:
            child.channel.send("stop")
            if not child.auditor:
                child.kill("before it had started")
        log.info(
            "Stopping. Running jobs have %g s to finish; signal again to hurry.", self._config.grace
        )
        await wait(self._hurry, self._config.grace)
        for child in self._children:
            child.channel.send("interrupt", None)
        await asyncio.sleep(_TIME_TO_UNWIND)
        for child in self._children:
            child.kill("because its worker was stopping")

    def _open_post(self, config: Config) -> None:
        self._posts += 1
        self._tasks.start(self._keep_post(config))

    def _on_suspects(self) -> None:
        self._more_suspects = True
        if not self._isolating and not self._stopping.is_set():
            self._isolating = True
            self._open_post(
                dataclasses.replace(self._config, isolated=True, threads=1, async_slots=1)
            )

    async def _keep_post(self, config: Config) -> None:
        pause = 0.0
        while not self._stopping.is_set():
            if config.isolated:
                self._more_suspects = False
            child = await self._run_child(config)
            finished = child.auditor and child.process.returncode == 0 and not child.had_jobs
            if finished and (not self._more_suspects if config.isolated else config.burst):
                break
            # An app that cannot load is not tried again at full speed.
            pause = 0.0 if child.auditor else min(pause * 2 + 0.5, _LONGEST_RESTART_PAUSE)
            await wait(self._stopping, pause)
        if config.isolated:
            self._isolating = False
        if self._keeper and not await wait(self._keeper.drained, _TIME_TO_FLUSH):
            log.warning("Redis is not answering. Unsettled jobs will run again after their leases.")
        self._posts -= 1
        if not self._posts:
            self._done.set()

    async def _run_child(self, config: Config) -> Child:
        child = await Child.start(config)
        self._children.add(child)
        if self._stopping.is_set():
            child.kill("before it had started")
        listening = self._tasks.start(self._listen(child))
        await child.ended(_TICK)
        self._children.discard(child)
        if child.auditor:
            child.had_jobs = child.auditor.wind_up(child.fate, crashed=not child.killed_because)
        # What it said last is still to be read, unless a process that it forked holds the socket.
        await asyncio.wait([listening], timeout=_TICK)
        listening.cancel()
        await child.channel.close()
        died = child.process.returncode or child.had_jobs or not child.auditor
        if died and not self._stopping.is_set():
            problem = child.failure or f"Runner {child.process.pid} {child.fate}."
            if not child.auditor and not self._connected:
                raise TransitError(child.failure or f"{problem} It was loading {config.app}.")
            log.error("%s Starting another.", problem)
        if self._keeper and config.burst:
            await wait(self._keeper.drained, _TIME_TO_FLUSH)
        return child

    async def _listen(self, child: Child) -> None:
        async for message in child.channel.messages():
            match message:
                case ["failed", text]:
                    child.failure = text
                case ["ready", settings, served, queues]:
                    if not self._connected:
                        connecting = self._connect(Settings(**settings), served, queues)
                        self._connected = self._tasks.start(connecting)
                    await asyncio.wait([self._connected])
                    if self._keeper and not self._stopping.is_set():
                        child.channel.send("claim_until", self._claim_until)
                        child.go(self._keeper)
                case ["suspects"]:
                    self._on_suspects()
                case ["refused", location, [verdict, *order]] if self._keeper:
                    self._keeper.appeal(Location(*location), Order(Verdict(*verdict), *order))

    async def _vouch_for_leases(self, keeper: Keeper) -> None:
        """A claim ends every lapsed lease, so after a pause the runners wait for the renewals."""
        term = self._config.lease / 2
        while True:
            self._claim_until = monotonic() + term
            for child in self._children:
                if child.auditor:
                    child.channel.send("claim_until", self._claim_until)
            await asyncio.sleep(term / 4)
            if monotonic() > self._claim_until:
                for child in self._children:
                    if child.auditor:
                        child.auditor.look()
                await wait(keeper.drained, term)

    async def _connect(self, settings: Settings, served: str, queues: list[str]) -> None:
        config, uplink = self._config, Uplink(settings)
        try:
            await arun(uplink.client.partitions())
        except Unavailable as error:
            # Redis may be starting too. A wrong password, by contrast, will stay wrong.
            if config.burst:
                raise
            uplink.trouble.report(error)
        await uplink.persist(Client.partitions)
        self._uplink = uplink
        self._keeper = Keeper(uplink, self._tasks, config.lease_millis, self._on_suspects)
        self._tasks.start(self._vouch_for_leases(self._keeper))
        started = monotonic()

        def describe() -> dict[str, Any]:
            return {
                "name": worker_name(),
                "app": config.app,
                "queues": queues,
                "runners": config.runners,
                "uptime_seconds": int(monotonic() - started),
            }

        self._tasks.start(housekeeping.announce(uplink, worker_name(), describe))
        self._tasks.start(housekeeping.tend_partitions(uplink, self._tasks))
        log.info(
            "Serving %s from %s, on %s, with %s. Realm %r at %s.",
            served,
            config.app,
            ", ".join(map(repr, queues)),
            count(config.runners, "runner"),
            settings.realm,
            settings.address,
        )
