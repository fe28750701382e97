"""`transit limits`: lists, changes and holds the limits of the option `limits`."""

import click

from transit_redis import LimitInfo
from transit_redis.core.wording import count, utc
from transit_worker.cli.common import (
    existing_app,
    json_option,
    print_json,
    print_table,
    print_text,
    reader_for,
    unless_absent,
    with_settings,
)

_HELD_KEYS_SHOWN = 2


@click.group()
def limits() -> None:
    """List, change and hold the limits on jobs."""


def _holds(limit: LimitInfo) -> str:
    holds = [f"until {utc(limit.held_until)}"] if limit.held_until else []
    keys = [f"{key!r} until {utc(until)}" for key, until in limit.held_keys.items()]
    holds += keys if len(keys) <= _HELD_KEYS_SHOWN else [count(len(keys), "key")]
    return ", ".join(holds) or "-"


@limits.command("list")
@json_option
@with_settings
def list_limits(as_json: bool, settings: dict[str, str]) -> None:
    """Show the limits that jobs have had in the last 30 days."""
    listed = unless_absent(reader_for(settings).limits.list) or []
    if as_json:
        print_json(listed)
    elif not listed:
        click.echo("No job has had a limit.")
    else:
        print_table(
            ["name", "kind", "value", "declared", "running", "held"],
            [
                [
                    *(each.name, each.kind, str(each.value), str(each.declared)),
                    each.running if each.kind == "concurrency" else "-",
                    _holds(each),
                ]
                for each in listed
            ],
        )


@limits.command("set")
@click.argument("name")
@click.argument("value")
@with_settings
def set_limit(name: str, value: str, settings: dict[str, str]) -> None:
    """Give a limit another value: a number of jobs, or a rate such as 20/s."""
    existing_app(settings).limits.set(name, int(value) if value.isdecimal() else value)
    print_text(f"The limit {name!r} is now {value}.")


@limits.command()
@click.argument("name")
@with_settings
def reset(name: str, settings: dict[str, str]) -> None:
    """Give a limit the value in the code again."""
    existing_app(settings).limits.set(name, None)
    print_text(f"The limit {name!r} has its declared value.")


@limits.command()
@click.argument("name")
@click.argument("seconds", type=float)
@click.option("--key", help="Hold only this key of the limit.")
@with_settings
def hold(name: str, seconds: float, key: str | None, settings: dict[str, str]) -> None:
    """Let no job under a limit start for SECONDS. 0 ends a hold."""
    existing_app(settings).limits.hold(name, seconds, key)
    subject = f"limit {name!r}" if key is None else f"key {key!r} of the limit {name!r}"
    print_text(f"The {subject} is held." if seconds else f"The hold on the {subject} has ended.")
