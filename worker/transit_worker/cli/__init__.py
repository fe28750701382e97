"""The `transit` command."""

import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import click

from transit_redis import TransitError
from transit_worker.presentation.formatting import as_lines

# Each subcommand is defined under its own name, in the module of that name.
_NAMES = (
    "celery",
    "dev",
    "doctor",
    "enqueue",
    "health",
    "jobs",
    "limits",
    "mailbox",
    "principals",
    "processes",
    "queues",
    "realm",
    "rq",
    "schedules",
    "status",
    "top",
    "web",
    "worker",
)


class _Subcommands(Mapping[str, click.Command]):
    """Imports a subcommand when it is asked for, so that no command pays for another's imports."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in _NAMES:
            raise KeyError(name)
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


class _Transit(click.Group):
    """The top command. It prints a `TransitError` as a message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TransitError as error:
            text = "\n".join([str(error), *getattr(error, "__notes__", ())])
            raise click.ClickException(as_lines(text)) from None


@click.group(
    cls=_Transit, commands=_Subcommands(), context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="transit-redis")
def main() -> None:
    """Run and operate Transit's queues."""
