"""The worker's interface for the library's adapters.

`transit_redis` imports nothing else from `transit_worker`, and an import contract checks that.

- The Django adapter builds `manage.py transit_worker` on `worker_options` and `run_worker`, and
  its dashboard on `EmbeddedDashboard`.
- `transit_redis.web` exports `Web`, and `transit_redis.rq` exports `RQWorker`.
- `App.worker` returns an `InProcessWorker`.
- The Celery adapter imports nothing. It runs `python -m transit_worker.embedded` as a child
  process, and that module describes its input. `transit celery` gives the adapter the function
  `serve` of `runner/fork_server.py`.
"""

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from transit_worker import cli

if TYPE_CHECKING:
    from transit_worker.in_process.worker import InProcessWorker as InProcessWorker
    from transit_worker.rq.worker import Worker as RQWorker
    from transit_worker.web import Web as Web
    from transit_worker.web.embedded import EmbeddedDashboard
else:
    # Each of these is slow to import, or needs an extra which a project may not have installed.
    _OPTIONAL = {
        "EmbeddedDashboard": "transit_worker.web.embedded:EmbeddedDashboard",
        "InProcessWorker": "transit_worker.in_process.worker:InProcessWorker",
        "RQWorker": "transit_worker.rq.worker:Worker",
        "Web": "transit_worker.web:Web",
    }

    def __getattr__(name: str) -> object:
        if name not in _OPTIONAL:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_OPTIONAL[name])


__all__ = [
    "EmbeddedDashboard",
    "InProcessWorker",
    "RQWorker",
    "Web",
    "WorkerOption",
    "run_worker",
    "worker_options",
]


class WorkerOption(NamedTuple):
    """An option of `transit worker`, described so that another argument parser can offer it."""

    name: str
    flags: Sequence[str]
    """The option's spellings, with the long one last."""
    help: str
    metavar: str | None
    takes_value: bool
    is_repeatable: bool


def worker_options() -> list[WorkerOption]:
    """Lists the options of `transit worker`."""
    command = cli.main.commands["worker"]
    options = []
    for option in command.params:
        if isinstance(option, click.Option):
            _, text = option.get_help_record(click.Context(command)) or ("", "")
            options.append(
                WorkerOption(
                    name=str(option.name),
                    flags=option.opts,
                    help=text,
                    metavar=option.metavar,
                    takes_value=not option.is_flag,
                    is_repeatable=option.multiple,
                )
            )
    return options


def run_worker(app: str, arguments: Sequence[str]) -> None:
    """Runs `transit worker` in this process, until the worker stops.

    Args:
        app: Where runners find the app, as `MODULE:APP`.
        arguments: The command's options, as they would be typed.

    Raises:
        click.ClickException: An option is wrong, or the worker could not start.
    """
    cli.main.main(["worker", app, *arguments], standalone_mode=False)
