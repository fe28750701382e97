"""`transit rq worker`"""

import importlib
import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import click

from transit_redis import Invalid
from transit_redis.core.ids import checked_name
from transit_redis.rq import connections, execution
from transit_worker import logs
from transit_worker.cli import worker as native
from transit_worker.cli.common import seconds_option, with_settings
from transit_worker.config import Config
from transit_worker.loading import users_traceback

_DAY = 86400
_CONNECTION_SETTING = re.compile(r"REDIS_(URL|HOST|PORT|DB|USERNAME|PASSWORD|SSL\w*)")
_FLAGS = {
    **dict.fromkeys(("y", "yes", "t", "true"), True),
    **dict.fromkeys(("n", "no", "f", "false", ""), False),
}
_LOGGING = "Set logging up in a module that your jobs import."
_CLASSES = "Wrap your functions, or use callbacks."
_LEASE = "Leases take its place: see --lease."
_LEFT_OUT = {
    "-n --name": "A worker is named by its host and pid.",
    "-w --worker-class": "Use --runners for a pool, and --max-jobs 1 for a new process a job.",
    "-j --job-class": _CLASSES,
    "--queue-class": _CLASSES,
    "--connection-class": "Use --url, which also takes redis+sentinel:// and redis+cluster://.",
    "--exception-handler": "Use on_failure callbacks.",
    "--log-format": _LOGGING,
    "--date-format": _LOGGING,
    "--pid": "Have your init system track the process, and probe it with `transit health`.",
    "--max-idle-time": "Use --burst.",
    "--worker-ttl": _LEASE,
    "--job-monitoring-interval": _LEASE,
    "--maintenance-interval": _LEASE,
    "-d --disable-default-exception-handler": "Delete failed jobs from the FailedJobRegistry.",
}
_SETTINGS_LEFT_OUT = {
    "NAME": _LEFT_OUT["-n --name"],
    "DICT_CONFIG": _LOGGING,
    "SENTINEL": "Set REDIS_URL to redis+sentinel://host:port,host:port/service.",
}
_COMMANDS_LEFT_OUT = {
    "worker-pool": "transit rq worker --runners N",
    "info": "transit status",
    "suspend": "transit queues pause",
    "resume": "transit queues resume",
    "requeue": "FailedJobRegistry.requeue",
    "empty": "Queue.empty",
    "enqueue": "Queue.enqueue",
    "cron": "a schedule on a Transit task",
}


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS_LEFT_OUT:
            ctx.fail(f"There is no `transit rq {cmd_name}`. Use {_COMMANDS_LEFT_OUT[cmd_name]}.")
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Commands)
def rq() -> None:
    """Run the jobs of an application that was written for RQ."""


def _left_out(flags: str) -> click.Option:
    flag = flags.split()[-1]
    variable = f"RQ{flag[1:].replace('-', '_').upper()}" if flag.endswith("-class") else None

    def refuse(context: click.Context, _: object, value: object) -> None:
        if value is not None:
            names = f"{flag} or {variable}" if variable else flag
            context.fail(f"Transit does not take {names}. {_LEFT_OUT[flags]}")

    return click.Option(
        flags.split(),
        is_flag=False,
        flag_value="",
        default=None,
        envvar=variable,
        hidden=True,
        expose_value=False,
        callback=refuse,
    )


def _read_settings(module: str | None) -> dict[str, Any]:
    try:
        settings = vars(importlib.import_module(module)) if module else {}
    except Exception as error:
        raise Invalid(f"Importing {module} failed:\n{users_traceback(error)}") from None
    for name, advice in _SETTINGS_LEFT_OUT.items():
        if settings.get(name):
            raise Invalid(f"Transit does not take {name}, which {module} sets. {advice}")
    return settings


def _url_in(settings: Mapping[str, Any]) -> str | None:
    given = {
        name.removeprefix("REDIS_").lower(): value
        for name, value in settings.items()
        if _CONNECTION_SETTING.fullmatch(name) and (value is not None or name.endswith("_REQS"))
    }
    if "url" in given or not given:
        return given.get("url")
    if isinstance(word := given.get("ssl"), str):
        if word.lower() not in _FLAGS:
            raise Invalid(f"REDIS_SSL must be true or false, not {word!r:.80}.")
        given["ssl"] = _FLAGS[word.lower()]
    return connections.server_url(given)


@rq.command(
    params=[
        *(
            each
            for each in native.worker.params
            if each.name in ("lease", "max_jobs", "max_memory")
        ),
        *map(_left_out, _LEFT_OUT),
    ]
)
@click.argument("queues", nargs=-1)
@click.option("-b", "--burst", is_flag=True, help="Stop once nothing is due.")
@click.option("-u", "short_url", envvar="RQ_REDIS_URL", show_envvar=True, help="As --url.")
@click.option("-c", "--config", envvar="RQ_CONFIG", help="A module with REDIS_URL and QUEUES.")
@click.option("-P", "--path", multiple=True, help="Import from this folder too.")
@click.option("-S", "--serializer", help="json, pickle or a dotted name.")
@click.option(
    "--results-ttl",
    type=click.IntRange(-1, 100 * 365 * _DAY),
    default=execution.DEFAULT_RESULT_TTL,
    show_default=True,
    help="Seconds to keep the result of a job that does not say.",
)
@click.option(
    "-ds",
    "--dequeue-strategy",
    type=click.Choice(["default", "round_robin", "random"]),
    default="default",
    help="default serves a queue only while those before it are empty. Others take turns.",
)
@click.option(
    "-r",
    "--runners",
    type=click.IntRange(1, 1024),
    default=1,
    show_default=True,
    help="OS processes, each of which runs one job at a time.",
)
@seconds_option("--grace", _DAY, 0, "Seconds that running jobs get after SIGTERM.")
@click.option("-v", "--verbose", is_flag=True, help="Log every job.")
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
@click.option(
    "--logging_level",
    "--log-level",
    "log_level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
)
# Scheduled jobs always run, and a job's arguments are never logged.
@click.option("-s", "--with-scheduler", is_flag=True, hidden=True, expose_value=False)
@click.option("--disable-job-desc-logging", is_flag=True, hidden=True, expose_value=False)
@with_settings
def worker(
    queues: tuple[str, ...],
    settings: dict[str, str],
    short_url: str | None,
    config: str | None,
    path: tuple[str, ...],
    serializer: str | None,
    results_ttl: int,
    dequeue_strategy: str,
    verbose: bool,
    quiet: bool,
    log_level: str | None,
    **options: Any,
) -> None:
    """Run the jobs that transit_redis.rq has enqueued on QUEUES, by default on `default`."""
    sys.path[:0] = [os.getcwd(), *map(os.path.abspath, path)]
    module = _read_settings(config)
    served = dict.fromkeys(queues or module.get("QUEUES") or ["default"])
    url = settings.get("url") or short_url or _url_in(module)
    if not (url or config or os.environ.get("TRANSIT_URL")):
        url = _url_in(os.environ)
    # Jobs that enqueue others find the same realm in these.
    chosen = {**settings, "url": url}
    os.environ.update({f"TRANSIT_{name.upper()}": text for name, text in chosen.items() if text})
    os.environ[execution.WORKER_VARIABLE] = json.dumps(
        {"serializer": serializer, "result_ttl": results_ttl}
    )
    level = log_level or ("debug" if verbose else "warning" if quiet else "info")
    logs.set_up(level, "worker")
    native.supervise(
        Config(
            f"{execution.__name__}:load",
            queues=[checked_name("A queue's name", name) for name in served],
            strict=dequeue_strategy == "default",
            claims_ahead=False,
            log_level=level,
            **options,
        )
    )
