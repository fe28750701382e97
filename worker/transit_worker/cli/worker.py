"""`transit worker`: reads the worker's options, and runs its supervisor."""

import asyncio
from typing import Any

import click

from transit_redis import TransitError
from transit_redis.core.ids import checked_name
from transit_worker import logs
from transit_worker.cli.common import F, seconds_option, with_settings
from transit_worker.config import SHORTEST_LEASE, Config
from transit_worker.cpus import usable_cpus
from transit_worker.supervisor.supervisor import Supervisor


def log_options(command: F) -> F:
    level = click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default=Config.log_level,
        show_default=True,
    )
    form = click.option(
        "--log-format",
        type=click.Choice(list(logs.FORMATS), case_sensitive=False),
        default="text",
        show_default=True,
        envvar=logs.FORMAT_VARIABLE,
        show_envvar=True,
    )
    return level(form(command))


def _weight(text: str, served: list[str]) -> tuple[str, int]:
    queue, _, number = text.rpartition("=")
    if not (queue and number.isdecimal() and 1 <= int(number) <= 1000):
        raise click.BadParameter(
            f"{text!r} is not QUEUE=N, with N from 1 to 1000.", param_hint="--weight"
        )
    if served and queue not in served:
        raise click.BadParameter(f"no -q names the queue {queue!r}.", param_hint="--weight")
    return checked_name("A queue's name", queue), int(number)


@click.command()
@click.argument("app", metavar="MODULE:APP")
@click.option(
    "-q",
    "--queue",
    "queues",
    multiple=True,
    help="Serve this queue; repeat for more.  [default: all that the app's tasks are enqueued on]",
)
@click.option(
    "--weight",
    "weights",
    multiple=True,
    metavar="QUEUE=N",
    help="Give this queue N shares of the jobs, where the others have 1; repeat for more.",
)
@click.option("--strict", is_flag=True, help="Serve each -q only while those before it are empty.")
@click.option(
    "-r",
    "--runners",
    type=click.IntRange(1, 1024),
    default=usable_cpus,
    help="OS processes that run jobs.  [default: one for each usable CPU]",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1000),
    default=Config.threads,
    show_default=True,
    help="Sync handlers at a time in each runner.",
)
@click.option(
    "--async-slots",
    type=click.IntRange(1, 10_000),
    default=Config.async_slots,
    show_default=True,
    help="Async handlers at a time in each runner.",
)
@seconds_option(
    "--lease", Config.lease, SHORTEST_LEASE, "Seconds until a dead worker's jobs can run elsewhere."
)
@seconds_option("--grace", Config.grace, 0, "Seconds that running jobs get after SIGTERM.")
@click.option("--burst", is_flag=True, help="Stop once nothing is due.")
@click.option(
    "--preload", is_flag=True, help="Import the app once, and fork each runner from that process."
)
@click.option("--max-jobs", type=click.IntRange(1), help="Replace a runner after so many jobs.")
@click.option(
    "--max-memory",
    type=click.IntRange(1),
    metavar="MB",
    help="Replace a runner, between jobs, once it uses more than this.",
)
@log_options
@with_settings
def worker(queues: tuple[str, ...], weights: tuple[str, ...], **options: Any) -> None:
    """Run the jobs of an app. APP is an App, or a function that returns one."""
    names = [checked_name("A queue's name", queue) for queue in dict.fromkeys(queues)]
    config = Config(queues=names, weights=dict(_weight(text, names) for text in weights), **options)
    if config.strict and (config.weights or not names):
        raise click.UsageError(
            "--strict takes its order from -q, and cannot be given with --weight."
        )
    logs.set_up(config.log_level, "worker", config.log_format)
    supervise(config)


def supervise(config: Config) -> None:
    """Runs a supervisor until it stops. With JSON logs, a failure to start is logged as JSON."""

    async def run() -> None:
        await Supervisor(config).run()

    try:
        asyncio.run(run())
    except TransitError as error:
        if config.log_format == "text":
            raise
        logs.log.critical("%s", error)
        raise SystemExit(1) from None
