"""`transit status`"""

import dataclasses

import click

from transit_redis.core.units import to_datetime
from transit_redis.store import presence, processes
from transit_redis.store.flow import run
from transit_worker.cli.common import (
    age,
    app_for,
    json_option,
    print_json,
    print_table,
    with_settings,
)
from transit_worker.cli.queues import print_queues
from transit_worker.logs import count


@click.command()
@json_option
@with_settings
def status(as_json: bool, settings: dict[str, str]) -> None:
    """Show the queues and the live workers."""
    app = app_for(settings)
    queues, workers = app.queues(), run(presence.workers(app.client))
    blocked = run(processes.count_stopped(app.client))
    noticed = [opened.lost_at for opened in app.client.opened.values() if opened.lost_at]
    lost_at = to_datetime(min(noticed)) if noticed else None
    if as_json:
        listed = list(map(dataclasses.asdict, queues))
        print_json(
            {
                "realm": app.settings.realm,
                "queues": listed,
                "workers": workers,
                "blocked_processes": blocked,
                "lost_data_at": lost_at,
            }
        )
        return
    click.echo(f"Realm {app.settings.realm!r} at {app.settings.address}\n")
    print_queues(queues)
    if blocked:
        click.echo(f"{count(blocked, 'process')} blocked. See: transit processes list --blocked")
    if lost_at:
        click.echo(
            f"The realm lost data, as noticed at {lost_at:%Y-%m-%d %H:%M:%S} UTC. "
            "Acknowledge it with: transit realm init"
        )
    click.echo()
    if workers:
        print_table(
            ["worker", "app", "queues", "runners", "up"],
            [
                [
                    w["name"],
                    w["app"],
                    ", ".join(w["queues"]),
                    w["runners"],
                    age(w["uptime_seconds"]),
                ]
                for w in workers
            ],
        )
    else:
        click.echo("No worker is running. Start one with: transit worker MODULE:APP")
