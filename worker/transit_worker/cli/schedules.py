"""`transit schedules`: makes, lists and changes the schedules that are stored in Redis."""

import json
import shlex
from typing import Any

import click

from transit_redis import NotFound
from transit_redis.core.wording import utc
from transit_worker.cli.common import (
    app_for,
    existing_app,
    json_option,
    print_facts,
    print_json,
    print_table,
    print_text,
    reader_for,
    unless_absent,
    with_settings,
)
from transit_worker.cli.enqueue import keywords
from transit_worker.presentation.formatting import plain
from transit_worker.presentation.json_input import json_or_text


@click.group()
def schedules() -> None:
    """Make, list and change schedules at run time."""


@schedules.command()
@click.argument("name")
@click.argument("task")
@click.argument("arguments", metavar="[ARG]...", nargs=-1)
@click.option(
    "-k", "--kwarg", "pairs", multiple=True, metavar="NAME=VALUE", help="A keyword argument."
)
@click.option("--cron", help="A cron line, such as '30 2 * * *'.")
@click.option("--tz", help="The time zone of the cron line.  [default: UTC]")
@click.option("--every", type=float, help="An interval in seconds, in place of a cron line.")
@click.option(
    "--overlap", is_flag=True, help="Enqueue a job even while the last one is unfinished."
)
@click.option("-q", "--queue", help="The queue.  [default: the task's own]")
@with_settings
def put(
    name: str,
    task: str,
    arguments: tuple[str, ...],
    pairs: tuple[str, ...],
    queue: str | None,
    settings: dict[str, str],
    **when: Any,
) -> None:
    """Store a schedule, or replace the one that has its name.

    Each ARG and VALUE is read as JSON, or else as text.
    """
    app = app_for(settings)
    target = app.named(task) if queue is None else app.named(task).using(queue=queue)
    app.schedules.put(name, target, [*map(json_or_text, arguments)], keywords(pairs), **when)
    print_text(f"The schedule {name!r} is stored.")


@schedules.command("list")
@click.option("--prefix", default="", help="Only those whose names start with this.")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True)
@click.option("--cursor", help="Go on after an earlier page.")
@json_option
@with_settings
def list_schedules(
    prefix: str, limit: int, cursor: str | None, as_json: bool, settings: dict[str, str]
) -> None:
    """List the stored schedules, in the order of their names."""
    page = unless_absent(
        lambda: reader_for(settings).schedules.list(prefix, limit=limit, cursor=cursor)
    )
    if as_json:
        print_json({"schedules": [*(page or ())], "cursor": page.cursor if page else None})
    elif not page:
        click.echo(
            "No schedule is stored." if not prefix else "No stored schedule has such a name."
        )
    else:
        print_table(
            ["name", "task", "when", "next", "last"],
            [
                [
                    s.name,
                    s.task,
                    s.timing,
                    "paused" if s.paused else utc(s.next_at) or "-",
                    utc(s.last_at) or "-",
                ]
                for s in page
            ],
        )
        if page.cursor:
            print_text(f"There are more. Add: --cursor={shlex.quote(page.cursor)}", err=True)


@schedules.command()
@click.argument("name")
@json_option
@with_settings
def show(name: str, as_json: bool, settings: dict[str, str]) -> None:
    """Show a stored schedule."""
    found = existing_app(settings).schedules.get(name)
    if as_json:
        print_json(found)
        return
    print_facts(
        {
            "name": found.name,
            "task": found.task,
            "queue": found.queue,
            "args": found.args and json.dumps(plain(found.args)),
            "kwargs": found.kwargs and json.dumps(plain(found.kwargs)),
            "when": found.timing + ", and jobs may overlap" * found.overlap,
            "next": "paused" if found.paused else utc(found.next_at),
            "last": utc(found.last_at),
            "last job": found.last_job_id,
            "skipped": found.skipped,
        }
    )


@schedules.command()
@click.argument("name")
@with_settings
def pause(name: str, settings: dict[str, str]) -> None:
    """Stop a schedule's ticks."""
    has_changed = existing_app(settings).schedules.pause(name)
    print_text(f"The schedule {name!r} {'is paused' if has_changed else 'was paused already'}.")


@schedules.command()
@click.argument("name")
@with_settings
def resume(name: str, settings: dict[str, str]) -> None:
    """Have a paused schedule go on, with its first tick from now."""
    has_changed = existing_app(settings).schedules.resume(name)
    print_text(f"The schedule {name!r} {'has resumed' if has_changed else 'was not paused'}.")


@schedules.command()
@click.argument("name")
@with_settings
def trigger(name: str, settings: dict[str, str]) -> None:
    """Enqueue a schedule's job now, and print the job's id."""
    click.echo(existing_app(settings).schedules.trigger(name).id)


@schedules.command()
@click.argument("name")
@with_settings
def delete(name: str, settings: dict[str, str]) -> None:
    """Delete a schedule. The jobs that it has enqueued stay."""
    if not existing_app(settings).schedules.delete(name):
        raise NotFound(f"There is no stored schedule named {name!r}.", name=name)
    print_text(f"The schedule {name!r} is deleted.")
