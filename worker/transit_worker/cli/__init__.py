"""The `transit` command."""

import click

from transit_worker.cli import (
    celery,
    dev,
    doctor,
    enqueue,
    handoff,
    health,
    jobs,
    principals,
    processes,
    queues,
    realm,
    rq,
    status,
    top,
    web,
    worker,
)
from transit_worker.cli.common import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="transit-redis")
def main() -> None:
    """Run and operate Transit's queues."""


main.add_command(worker.worker)
main.add_command(dev.dev)
main.add_command(enqueue.enqueue)
main.add_command(status.status)
main.add_command(top.top)
main.add_command(jobs.jobs)
main.add_command(doctor.doctor)
main.add_command(health.health)
main.add_command(web.web)
main.add_command(queues.queues)
main.add_command(processes.processes)
processes.processes.add_command(handoff.handoff)
main.add_command(realm.realm)
main.add_command(rq.rq)
main.add_command(celery.celery)
main.add_command(principals.principals)
