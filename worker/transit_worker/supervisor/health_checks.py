"""Checks once a second that the runners answer, and writes the worker's health file."""

import asyncio
import os
from collections.abc import Callable, Collection

from transit_worker import health_file
from transit_worker.logs import log
from transit_worker.supervisor.runner_process import RunnerProcess
from transit_worker.supervisor.services import Services

_INTERVAL = 1.0
# These limits count checks, not seconds, so that a pause of the whole worker blames no runner.
_UNANSWERED_UNTIL_STUCK = 5
_UNANSWERED_UNTIL_KILLED = 30
_CHECKS_TO_RESTART = 5
_CHECKS_TO_LOAD = 600


def _check(runner: RunnerProcess) -> str | None:
    """Pings a runner, and returns its problem, if it has one.

    A runner that runs no job must answer, or it is killed. One that is silent during a job is left
    to `stalls.py`.
    """
    runner.unanswered = (
        0 if runner.ledger_monitor and runner.ledger_monitor.running else runner.unanswered + 1
    )
    # Pings to a runner that is not reading would pile up in the supervisor's memory.
    if runner.unread_pings < _UNANSWERED_UNTIL_KILLED:
        runner.unread_pings += 1
        runner.channel.send("ping")
    if runner.unanswered > _UNANSWERED_UNTIL_KILLED:
        runner.kill("because it had stopped answering")
    if runner.unanswered > _UNANSWERED_UNTIL_STUCK:
        return f"its runner {runner.process.pid} runs no job and does not answer"
    return None


async def keep_asking(runners: Collection[RunnerProcess]) -> None:
    """Pings the runners, only so that they say which queues they serve."""
    while True:
        for runner in runners:
            runner.channel.send("ping")
        await asyncio.sleep(_INTERVAL)


async def run(
    runners: Collection[RunnerProcess],
    get_services: Callable[[], Services | None],
    has_failed_to_load: Callable[[], bool],
    stopping: asyncio.Event,
) -> None:
    checks_without_runner, can_write = 0.0, True
    try:
        while True:
            ready = [runner for runner in runners if runner.is_ready]
            problem = next(filter(None, [_check(runner) for runner in ready]), None)
            # Checks are more frequent at first, so that the file soon shows the start.
            share = 1 if (services := get_services()) else 1 / 20
            is_loading = not ready and not stopping.is_set()
            checks_without_runner = checks_without_runner + share if is_loading else 0
            # An app may be slow to load, at first and in each runner that replaces another.
            max_wait = _CHECKS_TO_RESTART if has_failed_to_load() else _CHECKS_TO_LOAD
            if checks_without_runner > max_wait:
                problem = "no runner has loaded the app"
            settings = services and services.redis.client.settings
            report = health_file.HealthReport.now(
                realm=settings and settings.realm,
                address=settings and settings.address,
                problem=problem,
                redis_problem=services and services.problem,
                is_loading=is_loading,
            )
            try:
                health_file.write(report)
            except OSError as error:
                if can_write:
                    log.warning(
                        "`transit health` will not see this worker: %s. Set %s to a folder that it "
                        "may write to.",
                        error,
                        health_file.FOLDER_VARIABLE,
                    )
                can_write = False
            await asyncio.sleep(_INTERVAL * share)
    finally:
        health_file.remove(os.getpid())
