"""Database connections are looked after around each job and turn, as around a request."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from asgiref.sync import SyncToAsync
from django import db
from django.core.cache import close_caches

from transit_redis import Step

log = logging.getLogger("transit")


def _tidy() -> None:
    for connection in db.connections.all(initialized_only=True):
        # An interrupt can strand an atomic block, and Django would never reconnect inside one.
        if connection.in_atomic_block:
            del db.connections[connection.alias]
            connection.close()
    db.close_old_connections()
    db.reset_queries()
    close_caches()


def _drop_broken() -> None:
    for connection in db.connections.all(initialized_only=True):
        if connection.connection is not None and not connection.is_usable():
            connection.close()


def _safely(chore: Callable[[], None]) -> None:
    """A connection that will not close must not fail a job that has done its work."""
    try:
        chore()
    except Exception:
        log.exception("Cleaning up the database connections failed.")


def _in_orm_thread(chore: Callable[[], None]) -> None:
    """There is no need to wait: the thread takes its calls in order."""
    SyncToAsync.single_thread_executor.submit(_safely, chore)


def _is_on_a_loop() -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


class Cleaner:
    """Middleware. A runner's async jobs share a thread for the ORM, and so its connections."""

    def __init__(self) -> None:
        self._async_jobs = 0

    @contextlib.contextmanager
    def __call__(self, step: Step) -> Iterator[None]:
        if step.kind not in ("run", "turn"):
            yield
        elif _is_on_a_loop():
            yield from self._around_async_job()
        else:
            _safely(_tidy)
            try:
                yield
            finally:
                _safely(_tidy)

    def _around_async_job(self) -> Iterator[None]:
        # Another job may be part of the way through a cursor.
        _in_orm_thread(_drop_broken if self._async_jobs else _tidy)
        self._async_jobs += 1
        try:
            yield
        finally:
            self._async_jobs -= 1
            if not self._async_jobs:
                _in_orm_thread(_tidy)
