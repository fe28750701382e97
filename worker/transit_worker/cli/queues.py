"""`transit queues`"""

import dataclasses
from collections.abc import Sequence

import click

from transit_redis import QueueStats
from transit_redis.core.mail import Need, describe_task
from transit_worker.cli.common import (
    age,
    app_for,
    json_option,
    print_json,
    print_table,
    print_text,
    with_settings,
)
from transit_worker.logs import count

_COUNTS = ("queued", "scheduled", "waiting", "running", "failed", "succeeded")


def print_queues(listed: Sequence[QueueStats]) -> None:
    if not listed:
        click.echo("Nothing has been enqueued.")
        return
    print_table(
        ["queue", *_COUNTS, "oldest"],
        [[q.name, *(getattr(q, name) for name in _COUNTS), _oldest(q)] for q in listed],
    )
    for queue in listed:
        if queue.paused:
            print_text(f"The queue {queue.name!r} is paused. See: transit queues resume")
        for task, waiting in queue.missing_tasks.items():
            work = count(waiting, "process" if Need.read(task) else "job")
            print_text(
                f"In {queue.name!r}, waiting for a worker that has {describe_task(task)}: {work}."
            )


def _oldest(queue: QueueStats) -> str:
    return age(queue.oldest_seconds) if queue.queued or queue.missing_tasks else "-"


@click.group()
def queues() -> None:
    """List, pause and resume queues."""


@queues.command("list")
@json_option
@with_settings
def list_queues(as_json: bool, settings: dict[str, str]) -> None:
    """Show how many jobs each queue has in each state."""
    listed = app_for(settings).queues()
    if as_json:
        print_json([dataclasses.asdict(queue) for queue in listed])
    else:
        print_queues(listed)


@queues.command()
@click.argument("queue")
@with_settings
def pause(queue: str, settings: dict[str, str]) -> None:
    """Start no more of a queue's jobs and turns. It still admits them, and running ones finish."""
    app = app_for(settings)
    is_new = queue not in [each.name for each in app.queues()]
    app.pause(queue)
    print_text(
        f"The queue {queue!r} is paused." + " It has never had a job: is that its name?" * is_new
    )


@queues.command()
@click.argument("queue")
@with_settings
def resume(queue: str, settings: dict[str, str]) -> None:
    """Let a paused queue go on."""
    was_paused = app_for(settings).resume(queue)
    print_text(f"The queue {queue!r} {'has resumed' if was_paused else 'was not paused'}.")
