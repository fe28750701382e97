"""`transit dev`"""

import contextlib
from pathlib import Path

import click

from transit_worker import logs
from transit_worker.cli.common import with_settings
from transit_worker.cli.worker import supervise
from transit_worker.config import Config
from transit_worker.loading import load_app
from transit_worker.local_server import server_for

_DATA_FOLDER = Path(".transit")


@click.command()
@click.argument("app", metavar="MODULE:APP")
@with_settings
def dev(app: str, settings: dict[str, str]) -> None:
    """Run a worker for development, and a local server if none answers at the app's URL.

    The server keeps its data in the folder .transit.
    """
    realm = load_app(app, settings).settings
    logs.set_up("info", "dev")
    with server_for(realm, _DATA_FOLDER) or contextlib.nullcontext():
        supervise(Config(app, settings, grace=2))
