"""`transit dev`"""

import asyncio
import contextlib
from pathlib import Path

import click

from transit_worker import logs, reloading
from transit_worker.cli.common import with_settings
from transit_worker.cli.worker import log_options, supervise
from transit_worker.config import Config
from transit_worker.loading import load_app
from transit_worker.local_server import server_for

_DATA_FOLDER = Path(".transit")


@click.command()
@click.argument("app", metavar="MODULE:APP")
@click.option(
    "--reload/--no-reload",
    default=True,
    show_default=True,
    help="Start the worker again when a Python file in this folder changes.",
)
@click.option(
    "--watch",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Also reload for this file, or this folder's Python files; repeat for more.",
)
@log_options
@with_settings
def dev(
    app: str,
    reload: bool,
    watch: tuple[Path, ...],
    log_level: str,
    log_format: str,
    settings: dict[str, str],
) -> None:
    """Run a worker that reloads, and a local server if none answers at the app's URL.

    The server keeps its data in the folder .transit.
    """
    realm = load_app(app, settings).settings
    config = Config(app, settings, grace=2, log_level=log_level, log_format=log_format)
    logs.set_up(log_level, "dev", log_format)
    with server_for(realm, _DATA_FOLDER) or contextlib.nullcontext():
        if reload:
            asyncio.run(reloading.serve(config, reloading.Watcher([Path(), *watch])))
        else:
            supervise(config)
