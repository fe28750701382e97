"""Rows for enqueueing and running jobs, with each option and each kind of handler."""

import json
import os
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from bench.features.apps import native
from bench.features.case import ASYNC_DRAIN, ASYNC_ENQUEUE, BULK, DRAIN, ENQUEUE, Case, Rig, Timing
from transit_redis import App, Concurrency, Rate

_TWO_LIMITS = [Concurrency(100), Rate("1000000/s", key=lambda number: number % 1000)]


def enqueues(rig: Rig, task_for: Callable[[int], Any]) -> dict[str, Timing]:
    """Times single enqueues. `task_for` gives the task for a job's number."""
    return {
        ENQUEUE: rig.calls(lambda n: task_for(-1 - n).enqueue(-1 - n, rig.value)),
        ASYNC_ENQUEUE: rig.async_calls(
            lambda n: task_for(10**6 + n).aenqueue(10**6 + n, rig.value)
        ),
    }


def bulk(rig: Rig, task: Any) -> Timing:
    rows = rig.rows()
    return rig.once(lambda: task.enqueue_many(rows), len(rows))


def with_options(**options: Any) -> Callable[[Rig], dict[str, Timing]]:
    def run(rig: Rig) -> dict[str, Timing]:
        native.app.queues()  # Connects, outside the timings.
        timings = {BULK: bulk(rig, native.take.using(**options)), DRAIN: rig.drain()}
        native.take_async.using(**options).enqueue_many(rig.rows())
        timings[ASYNC_DRAIN] = rig.drain()
        task = native.take.using(**options)
        return enqueues(rig, lambda _: task) | timings

    return run


def with_own_options(options_for: Callable[[int], dict]) -> Callable[[Rig], dict[str, Timing]]:
    """For options that differ from job to job, and so cannot be given in bulk."""

    def run(rig: Rig) -> dict[str, Timing]:
        timings = {}
        for column, task in ((DRAIN, native.take), (ASYNC_DRAIN, native.take_async)):
            for number, value in rig.rows(rig.size.jobs // 2):
                task.using(**options_for(number)).enqueue(number, value)
            timings[column] = rig.drain()
        return enqueues(rig, lambda n: native.take.using(**options_for(n))) | timings

    return run


def with_handler(task: Any, each: int = 1) -> Callable[[Rig], dict[str, Timing]]:
    def run(rig: Rig) -> dict[str, Timing]:
        task.enqueue_many(rig.rows())
        return {DRAIN: rig.drain(each=each)}

    return run


def by_name(rig: Rig) -> dict[str, Timing]:
    task = App().named(native.take.name)
    timings = {BULK: bulk(rig, task), DRAIN: rig.drain()}
    return enqueues(rig, lambda _: task) | timings


def secured(rig: Rig) -> dict[str, Timing]:
    os.environ["TRANSIT_TOKEN"] = native.app.realm.secure()
    return with_options()(rig)


def after_one_job(rig: Rig) -> dict[str, Timing]:
    task = native.read_inputs.using(after=native.echo.enqueue(0, rig.value))
    timings = {BULK: bulk(rig, task), DRAIN: rig.drain()}
    task = native.read_inputs.using(after=native.echo.enqueue(0, rig.value))
    return enqueues(rig, lambda _: task) | timings


def after_every_job(rig: Rig) -> dict[str, Timing]:
    for _ in range(rig.size.jobs // 100):
        jobs = native.take.enqueue_many(rig.rows(99))
        native.read_inputs.using(after=jobs).enqueue(0, rig.value)
    return {DRAIN: rig.drain()}


def chain(rig: Rig) -> dict[str, Timing]:
    jobs = [native.take.enqueue(0, rig.value)]
    link = rig.calls(lambda n: jobs.append(native.take.using(after=jobs[-1]).enqueue(n, rig.value)))
    return {ENQUEUE: link, DRAIN: rig.drain()}


def frozen(rig: Rig) -> dict[str, Timing]:
    app, task, rows = native.app, native.take, rig.rows(rig.size.jobs // 2)
    return {
        ENQUEUE: rig.calls(lambda n: app.submit(bytes(task.prepare(n, rig.value)))),
        BULK: rig.once(lambda: app.submit_many([task.prepare(*row) for row in rows]), len(rows)),
    }


def batched(rig: Rig) -> dict[str, Timing]:
    native.take_batch.enqueue_many((row,) for row in rig.rows())
    return {DRAIN: rig.drain()}


def injected(rig: Rig) -> dict[str, Timing]:
    timings = {}
    for column, task in ((DRAIN, native.take_injected), (ASYNC_DRAIN, native.take_injected_async)):
        task.enqueue_many(rig.rows())
        timings[column] = rig.drain()
    return timings


def mailbox_stream(rig: Rig) -> dict[str, Timing]:
    """The drain is from the stream to the jobs' ends, so it includes their admission."""
    key, redis, timings, ended = native.app.open_mailbox("default"), rig.server.client, {}, 0
    for column, task in ((DRAIN, native.take), (ASYNC_DRAIN, native.take_async)):
        with redis.pipeline(transaction=False) as pipeline:
            for row in rig.rows():
                pipeline.xadd(key, {"task": task.name, "args": json.dumps(row)})
            ended += len(pipeline.execute())
        timings[column] = rig.countdown(lambda goal=ended: goal - rig.total("succeeded"))
    return timings


CASES = [
    Case("Default options", with_options()),
    Case("`keep=0`", with_options(keep=0)),
    Case("`priority`", with_options(priority=5)),
    Case("Ten priorities", with_own_options(lambda n: {"priority": n % 10})),
    Case("`delay`, fallen due", with_options(delay=0.001)),
    Case("`expires`", with_options(expires=3600)),
    Case("`timeout`", with_options(timeout=60)),
    Case("`at_most_once`", with_options(at_most_once=True)),
    Case("`idempotency_key`", with_own_options(lambda n: {"idempotency_key": uuid4().hex})),
    Case("One `key`", with_options(key="account")),
    Case("1,000 keys", with_options(key=lambda number: number % 1000)),
    Case("`concurrency=10`", with_options(concurrency=10)),
    Case("`rate`, never reached", with_options(rate="1000000/s")),
    Case("`limits`: `Concurrency(100)`", with_options(limits=Concurrency(100))),
    Case("`limits`: that and a rate for each of 1,000 keys", with_options(limits=_TWO_LIMITS)),
    Case("`unique=True`", with_options(unique=True)),
    Case("`debounce`", with_options(debounce=0.001, key=lambda number: number)),
    Case("`on_failure`, never needed", with_options(on_failure=native.report)),
    Case("A batch handler, of size 100", batched),
    Case("`Depends`", injected),
    Case("A mailbox stream", mailbox_stream),
    Case("By name", by_name),
    Case("Frozen requests", frozen),
    Case("A secured realm", secured),
    Case("A middleware", with_options(), hook="middleware"),
    Case("Tracing", with_options(), hook="tracing"),
    Case("Returns its argument", with_handler(native.echo)),
    Case("Fails", with_handler(native.fail)),
    Case("Every other job is retried", with_handler(native.retry_once)),
    Case("Reports progress", with_handler(native.report_progress)),
    Case("Enqueues a child job", with_handler(native.enqueue_child, each=2)),
    Case("Logs a line", with_handler(native.log)),
    Case("Emits its argument", with_handler(native.emit)),
    Case("Records its argument in a step", with_handler(native.record_step)),
    Case("Waits for a child job", with_handler(native.call_child, each=2)),
    Case("All `after` one job", after_one_job),
    Case("One in 100 `after` the other 99", after_every_job),
    Case("A chain of `after`", chain),
]
