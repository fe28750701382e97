"""When a runner polls its queues, and when it waits for wake-ups."""

import asyncio

from transit_redis import App
from transit_redis.store.exchange import NextDue
from transit_redis.store.queues import Routes
from transit_worker.background_tasks import BackgroundTasks
from transit_worker.config import Config
from transit_worker.ipc.activity import Activity
from transit_worker.runner.dispatcher import Dispatcher
from transit_worker.runner.poller import Poller
from transit_worker.runner.queue_state import QueueStates


class SlowDispatcher:
    """A dispatcher whose polls each yield to the loop, and find work only in the queue "found"."""

    def __init__(self):
        self.redis = self
        self.queue_states, self.less_busy = QueueStates(), {}
        self.has_mailboxes = asyncio.Event()

    async def call_unless_denied(self, _poll, _partition, _known, queues, _right):
        await asyncio.sleep(0)
        next_dues = [NextDue(0 if queue == "found" else None, []) for queue in queues]
        return Routes("1", [("found", "task")]), next_dues

    def read_next_due(self, _feed, next_due):
        return next_due.wait == 0

    def note_work(self, queue_state):
        queue_state.has_work = True


def test_no_poll_ends_without_having_looked_at_a_new_queue():
    """Polls can overlap, as a burst's own does with the poller's first."""
    app, dispatcher = App("memory://"), SlowDispatcher()
    app.task(name="task")(lambda: None)
    poller = Poller(app, Config("app"), dispatcher, 0)

    async def sees_work():
        await poller.poll()
        return any(queue_state.has_work for queue_state in dispatcher.queue_states.values())

    async def overlap():
        return await asyncio.gather(sees_work(), sees_work())

    assert asyncio.run(overlap()) == [True, True]


def test_a_backlog_in_one_partition_has_a_full_runner_listen_to_the_others():
    """Jobs that are claimed ahead could keep its slots taken for as long as the backlog lasts."""
    app, config = App("memory://"), Config("app")
    app.task(name="task")(lambda: None)

    async def main():
        activity = Activity(Activity.create(config.threads), config.threads)
        dispatcher = Dispatcher(app, config, [], activity, None, BackgroundTasks())
        for partition in (0, 1):
            Poller(app, config, dispatcher, partition)
        dispatcher.prefetcher.recognize("task")
        dispatcher.prefetcher.stats_by_task["task"].held = 1
        dispatcher.schedule_step()
        await asyncio.sleep(0)
        assert dispatcher.is_saturated
        dispatcher.note_work(next(iter(dispatcher.queue_states.values())))
        assert (dispatcher.is_saturated, dispatcher.less_busy[1].is_set()) == (False, True)

    asyncio.run(main())
