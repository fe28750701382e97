"""`transit realm`"""

import click

from transit_redis.core.ids import MAX_PARTITIONS
from transit_redis.core.units import to_datetime
from transit_redis.store import realm as store
from transit_redis.store.flow import run
from transit_worker.cli.common import app_for, with_settings
from transit_worker.logs import count


@click.group()
def realm() -> None:
    """Set up a realm."""


@realm.command()
@click.option("--partitions", type=click.IntRange(1, MAX_PARTITIONS), help="For a new realm.")
@click.option(
    "--replicas",
    type=click.IntRange(0, 64),
    help="How many must confirm a write.  [default for a new realm: 1 if there is one]",
)
@click.option(
    "--fsync/--no-fsync", default=None, help="Whether they and the primary must fsync it."
)
@with_settings
def init(
    partitions: int | None, replicas: int | None, fsync: bool | None, settings: dict[str, str]
) -> None:
    """Create the realm, set its durability, or acknowledge a loss. It deletes nothing."""
    app = app_for(settings)
    app.configure(partitions=partitions, create=True)
    size = run(app.client.partitions())
    if partitions not in (None, size):
        raise click.ClickException(
            f"The realm has {count(size, 'partition')} already, and that cannot be changed."
        )
    if replicas is not None or fsync is not None:
        # Lowering the setting in an emergency is not an acceptance of any loss.
        run(store.require(app.client, replicas, fsync))
    elif lost_at := run(store.initialise(app.client)):
        click.echo(
            f"Acknowledged the loss noticed at {to_datetime(lost_at):%Y-%m-%d %H:%M:%S} UTC."
        )
    click.echo(
        f"The realm {app.settings.realm!r} at {app.settings.address} is ready, "
        f"with {count(size, 'partition')}."
    )
    for wanted in sorted(
        {opened.durability for opened in app.client.opened.values()} - {(0, False)}
    ):
        click.echo(
            f"A write is confirmed by {count(wanted.replicas, 'replica')}"
            f"{', and is on disk' * wanted.fsync}."
        )
