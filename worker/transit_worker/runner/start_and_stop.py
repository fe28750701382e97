"""Starts a runner's dispatcher, obeys the supervisor's messages, and stops the runner."""

import asyncio
import dataclasses
import functools
import os
import signal
from collections.abc import Awaitable, Callable

from transit_redis import App, Denied
from transit_redis.api.app import runtime_of
from transit_redis.api.definitions.code_digest import code_digest
from transit_redis.api.processes.process_class import ProcessDefinition
from transit_redis.client.client import Client
from transit_redis.client.notifications import waiting
from transit_redis.core.wording import count
from transit_redis.store import outbox_relay
from transit_worker.background_tasks import BackgroundTasks
from transit_worker.config import Config
from transit_worker.ipc.activity import Activity
from transit_worker.ipc.channel import Channel
from transit_worker.ipc.ledger import Page
from transit_worker.runner.deadlocks import DeadlockWatch
from transit_worker.runner.dispatcher import Dispatcher
from transit_worker.runner.jobs_by_name import JobsByName
from transit_worker.runner.mailbox_streams import MailboxStreams
from transit_worker.runner.poller import Poller, first_queues


class Service:
    """Handles the supervisor's messages, and starts the dispatcher and the pollers."""

    def __init__(
        self, app: App, config: Config, pages: list[Page], activity: Activity, channel: Channel
    ) -> None:
        self._app = app
        self._config = config
        self._channel = channel
        self._background_tasks = BackgroundTasks()
        self._done = asyncio.Event()
        self._deadlocks = DeadlockWatch()
        waiting.observer.set(self._deadlocks.observe)  # Handlers get copies of this context.
        self.dispatcher = Dispatcher(app, config, pages, activity, channel, self._background_tasks)
        self._mailboxes = MailboxStreams(app, config, self.dispatcher)

    async def run(self) -> None:
        """Tells the supervisor that the app is loaded, and serves until the runner has stopped."""
        tasks = [
            task
            for task in runtime_of(self._app).catalog.definitions.values()
            if task.function and not isinstance(task, ProcessDefinition)
        ]
        counts = {
            "task": len(tasks),
            "process class": len(runtime_of(self._app).catalog.process_classes),
        }
        served = " and ".join(count(number, noun) for noun, number in counts.items() if number)
        settings = dataclasses.asdict(runtime_of(self._app).settings)
        self._channel.send(
            "ready",
            settings,
            served or "tasks found by name",
            first_queues(self._app, self._config),
            [each.to_wire() for each in runtime_of(self._app).schedules.close()],
            code_digest(runtime_of(self._app).catalog),
        )
        self._background_tasks.start(self._handle_messages())
        self._background_tasks.start(self._stop_when_retiring())
        await self._background_tasks.until(self._done)
        await self._mailboxes.give_up()
        self.dispatcher.in_flight.success_log.log_summary()
        await self._channel.close()

    def stop(self) -> None:
        """Stops claiming, and lets `run` return once the jobs in flight are settled."""
        self.dispatcher.stop()
        self._background_tasks.start(self._finish_when_idle())

    async def _finish_when_idle(self) -> None:
        await self.dispatcher.idle.wait()
        self._done.set()

    async def _handle_messages(self) -> None:
        async for message in self._channel.messages():
            match message:
                case ["go"]:
                    self._background_tasks.start(self._work())
                case ["claim_until", until]:
                    self.dispatcher.claim_until = until
                    self.dispatcher.schedule_step()
                case ["ping"]:
                    queue_states = self.dispatcher.queue_states.values()
                    served = {
                        queue_state.location.queue
                        for queue_state in queue_states
                        if not queue_state.is_denied
                    }
                    self._channel.send("pong", sorted(served) if queue_states else None)
                case ["stop"]:
                    self.stop()
                case ["interrupt", jobs]:
                    self.dispatcher.in_flight.interrupt(jobs and {tuple(job) for job in jobs})
        self._end_without_supervisor()

    def _end_without_supervisor(self) -> None:
        # With no supervisor nothing renews the leases, so these jobs will be run elsewhere.
        os.killpg(0, signal.SIGKILL)

    async def _work(self) -> None:
        partitions = await self.dispatcher.redis.persist(Client.partitions)
        pollers = [
            Poller(self._app, self._config, self.dispatcher, partition)
            for partition in range(partitions)
        ]
        self._background_tasks.start(self._retire_if_resized())
        dispatcher = self.dispatcher
        self._background_tasks.start(
            self._deadlocks.watch(
                dispatcher.redis.client, dispatcher.prefetcher, dispatcher.in_flight
            )
        )
        by_name = JobsByName(self._app, self._config, dispatcher, partitions)
        if not self._config.suspects:
            self._background_tasks.start(by_name.listen())
            if not self._config.burst:
                self._background_tasks.start(self._mailboxes.serve())
            for partition, poller in enumerate(pollers):
                self._background_tasks.start(by_name.serve(partition))
                self._background_tasks.start(
                    _poll_and_watch(poller, functools.partial(by_name.catch_up, partition))
                )
        if self._config.burst or self._config.suspects:
            await self._until_nothing_is_due(pollers, by_name)
            self.stop()

    async def _retire_if_resized(self) -> None:
        await self.dispatcher.redis.resized.wait()
        self.dispatcher.retire("the realm was re-created with another number of partitions")

    async def _stop_when_retiring(self) -> None:
        self._channel.send("retiring", await self.dispatcher.retiring)
        self.stop()

    async def _until_nothing_is_due(self, pollers: list[Poller], by_name: JobsByName) -> None:
        """Returns once a poll that began after the last job ended has found no work."""
        dispatcher = self.dispatcher
        dispatcher.schedule_step()
        deliver_outbox = functools.partial(outbox_relay.make_round, everything=True)
        while True:
            await dispatcher.idle.wait()
            progress = dispatcher.in_flight.progress
            feeders = [] if self._config.suspects else runtime_of(self._app).feeders
            fed = [await asyncio.to_thread(feed) for feed in feeders]
            readmitted = not self._config.suspects and await by_name.apply_everywhere()
            rounds = [
                await dispatcher.redis.call_unless_denied(deliver_outbox, partition)
                for partition in range(len(pollers))
            ]
            await asyncio.gather(*(poller.poll() for poller in pollers))
            readmitted |= not self._config.suspects and await self._mailboxes.admit_everything()
            delivered = any(not isinstance(each, Denied) and each.progressed for each in rounds)
            if (
                dispatcher.idle.is_set()
                and dispatcher.in_flight.progress == progress
                and not (delivered or readmitted or any(fed))
            ):
                return


async def _poll_and_watch(poller: Poller, catch_up: Callable[[], Awaitable[None]]) -> None:
    await catch_up()
    await poller.poll()
    await poller.watch()
