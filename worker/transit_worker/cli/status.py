"""`transit status`: shows the realm's problems, queues and workers once."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import click

from transit_redis import App, NotFound
from transit_redis.api.admin.overview import Overview
from transit_redis.api.admin.problems import Problem
from transit_redis.api.admin.workers import WorkerInfo
from transit_redis.api.app import runtime_of
from transit_redis.core.wording import age
from transit_worker.cli.common import json_option, print_json, reader_for, table, with_settings
from transit_worker.cli.mailbox import mailbox_lines
from transit_worker.cli.queues import brief_queue_lines
from transit_worker.presentation.formatting import as_text

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_ABSENT = Problem(
    "error",
    "absent",
    None,
    "This realm does not exist.",
    "Nothing has used it yet, or the URL or realm name is wrong, or Redis has been emptied.",
)


def read_overview(app: App) -> Overview:
    """Returns the realm's overview, or one that reports that the realm does not exist."""
    try:
        return app.overview()
    except NotFound:
        return Overview(
            runtime_of(app).settings.realm, datetime.now(UTC), [_ABSENT], [], [], [], [], 0, None
        )


def title_of(app: App) -> str:
    return f"Realm {runtime_of(app).settings.realm!r} at {runtime_of(app).settings.address}"


def problem_lines(problems: Sequence[Problem], *, in_full: bool = True) -> Iterator[str]:
    if all(problem.level == "note" for problem in problems):
        yield click.style("Nothing is stuck.", fg="green")
    for problem in problems:
        level = click.style(f"{problem.level:<8}", fg=_COLOURS[problem.level], bold=True)
        yield f"{level} {as_text(problem.text)}"
        if in_full:
            yield from (f"{'':<9}  {as_text(detail)}" for detail in problem.details)
            yield f"{'':<9}{as_text(problem.advice)}"


def worker_lines(workers: Sequence[WorkerInfo] | None) -> list[str]:
    if workers is None:
        return ["Listing workers needs a grant to read everything."]
    if not workers:
        return ["No worker is running. Start one with: transit worker MODULE:APP"]
    return table(
        ["worker", "app", "queues", "runners", "running", "longest", "up"],
        [
            [
                each.name,
                each.app,
                ", ".join(each.queues) or "-",
                each.runners,
                len(each.running),
                age(each.running[0].seconds) if each.running else "-",
                age(each.uptime_seconds),
            ]
            for each in workers
        ],
    )


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 if there is an error.")
@json_option
@with_settings
def status(check: bool, as_json: bool, settings: dict[str, str]) -> None:
    """Say what is stuck and why, and show the queues and the live workers."""
    app = reader_for(settings)
    overview = read_overview(app)
    if as_json:
        print_json(overview)
    else:
        sections = (
            [title_of(app), *([str(overview.durability)] if overview.durability else [])],
            problem_lines(overview.problems),
            brief_queue_lines(overview.queues),
            *([mailbox_lines(overview.mailboxes)] if overview.mailboxes else []),
            worker_lines(overview.workers),
        )
        click.echo("\n\n".join(map("\n".join, sections)))
    if check and any(problem.level == "error" for problem in overview.problems):
        raise SystemExit(1)
