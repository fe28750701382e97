"""`transit enqueue`: enqueues jobs from the command line or from a file."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import click

from transit_redis import Invalid, Job, JobFailed, TooLarge
from transit_redis.core.options import Options
from transit_redis.core.values import codec
from transit_worker.cli.common import app_for, print_text, with_settings
from transit_worker.presentation.formatting import plain
from transit_worker.presentation.json_input import json_or_text, read_json

_UNDECODED = re.compile("[\udc80-\udcff]")
_SECONDS_BEFORE_A_NOTE = 3
# JSON can take several characters for each byte that is stored.
_LONGEST_LINE = 4 * codec.MAX_BYTES


def keywords(pairs: tuple[str, ...]) -> dict[str, Any]:
    for pair in pairs:
        if not pair.partition("=")[0].isidentifier() or "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE.", param_hint="--kwarg")
    parts = (pair.partition("=") for pair in pairs)
    return {name: json_or_text(value) for name, _, value in parts}


def _calls(file: IO[str]) -> Iterator[tuple[int, list[Any], dict[str, Any]]]:
    """Yields the line number, the arguments and the keyword arguments of each line of a file."""
    read_line = functools.partial(file.readline, _LONGEST_LINE + 1)
    for number, line in enumerate(iter(read_line, ""), 1):
        if len(line) > _LONGEST_LINE and not line.endswith("\n"):
            raise TooLarge(
                f"Line {number} of {file.name} has over {_LONGEST_LINE:,} characters. Each line is "
                f"one job, whose arguments may take {codec.MAX_BYTES // 2**20} MiB. "
                "Nothing was sent."
            )
        if not line.strip():
            continue
        if _UNDECODED.search(line):
            raise Invalid(
                f"Line {number} of {file.name} is not UTF-8. Save it as UTF-8. Nothing was sent."
            )
        try:
            value = read_json(line.rstrip())
        except ValueError as error:
            reason = str(error)
            if isinstance(error, json.JSONDecodeError):
                reason = f"{error.msg} at column {error.colno}"
            raise Invalid(
                f"Line {number} of {file.name} is not JSON: {reason}. Each line must be a whole "
                "array or object. Nothing was sent."
            ) from None
        if isinstance(value, dict):
            yield number, [], value
        else:
            yield number, value if isinstance(value, list) else [value], {}


@click.command()
@click.argument("task")
@click.argument("arguments", metavar="[ARG]...", nargs=-1)
@click.option(
    "-k", "--kwarg", "pairs", multiple=True, metavar="NAME=VALUE", help="A keyword argument."
)
@click.option(
    "--from",
    "file",
    type=click.File(encoding="utf-8-sig", errors="surrogateescape"),
    help="JSON Lines, a job to a line: an array of arguments, or an object of keyword arguments.",
)
@click.option("-q", "--queue", help="The queue.  [default: default]")
@click.option("--delay", type=float, help="Seconds before the job may start.")
@click.option("--priority", type=int, help="From -100 to 100; higher goes first.")
@click.option("--key", help="Jobs of one key run one at a time, in order.")
@click.option("--unique", help="If a job with this unique key is unfinished, enqueue no other.")
@click.option("--idempotency-key", help="For 24 hours, a repeat prints the first job's id.")
@click.option("--wait", is_flag=True, help="Wait, and print the result as JSON in place of the id.")
@with_settings
def enqueue(
    task: str,
    arguments: tuple[str, ...],
    pairs: tuple[str, ...],
    file: IO[str] | None,
    wait: bool,
    settings: dict[str, str],
    **given: Any,
) -> None:
    """Enqueue TASK by its name, and print the job's id.

    Each ARG is read as JSON, or else as text. Put -- before one that starts with a dash.
    """
    options: Options = {name: value for name, value in given.items() if value is not None}  # type: ignore[assignment]
    target = app_for(settings).named(task).using(**options)
    args, kwargs = [json_or_text(argument) for argument in arguments], keywords(pairs)
    payloads = []
    for number, line_args, line_kwargs in _calls(file) if file else [(0, [], {})]:
        try:
            payloads.append(target.encode([*args, *line_args], kwargs | line_kwargs))
        except (Invalid, TooLarge) as error:
            where = f"Line {number} of {file.name}: " if file else ""
            raise type(error)(f"{where}{error} Nothing was sent.") from None
    if file and not payloads:
        click.echo(f"{file.name} is empty. Nothing was sent.", err=True)
    jobs = target.enqueue_encoded(payloads)
    if not wait:
        click.echo("".join(f"{job.id}\n" for job in jobs), nl=False)
        return
    if jobs:
        _explain_a_long_wait(jobs[0])
    if not all([_print_result(job) for job in jobs]):  # noqa: C419 - every job is waited for
        raise SystemExit(1)


def _explain_a_long_wait(job: Job[Any]) -> None:
    """Says why a job has not started after a few seconds.

    A misspelt task, or a queue with no worker, would otherwise look like a hang.
    """
    try:
        with contextlib.suppress(JobFailed):
            job.result(_SECONDS_BEFORE_A_NOTE)
    except TimeoutError:
        info = job.info()
        if info.status in ("queued", "waiting"):
            cause = f"waits for {info.waiting_for}" if info.waiting_for else "is still queued"
            print_text(f"Job {job.id} {cause}. See: transit status", err=True)


def _print_result(job: Job[Any]) -> bool:
    try:
        result = job.result()
    except JobFailed as error:
        print_text(f"{error}\n{error.traceback or ''}".rstrip(), err=True)
        return False
    click.echo(json.dumps(plain(result)))
    return True
