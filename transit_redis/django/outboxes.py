"""The outbox table of an app in one of Django's databases."""

import logging
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django import db
from django.conf import settings

from transit_redis import App, Invalid, Job, Task
from transit_redis.api.app import runtime_of
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import run
from transit_redis.core.values.sizes import short_repr
from transit_redis.database import table
from transit_redis.database.committing import Written
from transit_redis.database.outbox import BaseOutbox
from transit_redis.database.polling import NotReady, Poller
from transit_redis.django import databases, framework
from transit_redis.django.backend import Backend

log = logging.getLogger("transit")

R = TypeVar("R")

_lock = threading.RLock()
# The app's hooks keep each outbox alive, for as long as the app is.
_outboxes: "weakref.WeakValueDictionary[tuple[int, str], Outbox]" = weakref.WeakValueDictionary()


class Outbox(BaseOutbox):
    """An app's outbox table in one database. Get one from `outbox_of`."""

    def __init__(self, runtime: Runtime, alias: str) -> None:
        super().__init__(runtime, databases.OutsideTransactions(alias), table.NAME)
        self._alias = alias
        self._on_this_thread = databases.OnThisThread(alias)
        self._is_in_use = False
        self._has_checked_backends = False
        self._written: weakref.WeakKeyDictionary[Any, list[Written]] = weakref.WeakKeyDictionary()
        Poller(
            runtime,
            self._table_if_in_use,
            close=lambda: databases.close(alias),
            # A pooled connection costs nothing to take again, and a handler may be waiting for it.
            closes_each_round=bool(db.connections.settings[alias]["OPTIONS"].get("pool")),
        )

    def _table_if_in_use(self) -> table.Table:
        """A project that does not use the table may lack it, or lack a database altogether."""
        own = self._table(self._on_this_thread)
        if not self._is_in_use:
            try:
                if not databases.has_table(self._alias):
                    raise LookupError("it has no outbox table")
                run(own.require_primary())
            except Exception as error:
                log.debug("Not relaying the database %r for now: %s", self._alias, error)
                raise NotReady(is_brief=isinstance(error, db.OperationalError)) from None
            self._is_in_use = True
        return own

    def _enqueue(
        self, task: Task[..., R], args: Sequence[Any], kwargs: Mapping[str, Any], keeps: bool
    ) -> Job[R]:
        if not self._has_checked_backends:
            _check_backends(self._runtime)
            self._has_checked_backends = True
        with self._writing(task, args, kwargs, keep_until_ended=keeps) as (insert, written):
            try:
                # As the ORM does, so that a caught error cannot hide a transaction's failure.
                with db.transaction.mark_for_rollback_on_error(self._alias):
                    databases.execute(self._alias, insert)
            except db.DatabaseError as error:
                error.add_note(
                    'in_transaction needs its table. Put "transit_redis.django" in INSTALLED_APPS, '
                    f"and run `manage.py migrate --database {self._alias}`."
                )
                raise
        self._send_on_commit(written)
        return written.handle

    def _send_on_commit(self, written: Written) -> None:
        connection = db.connections[self._alias]
        if not connection.in_atomic_block and not connection.get_autocommit():
            return  # Django does not say when such a transaction commits, so a worker sends it.
        if not connection.run_on_commit:
            self._written.pop(connection, None)  # These rows were rolled back.
        self._written.setdefault(connection, []).append(written)

        # Each row has a callback, since rolling a savepoint back drops some. The first sends all.
        def send_outbox_rows() -> None:
            if rows := self._written.pop(connection, None):
                run(self._send_committed(self._on_this_thread, rows))

        connection.on_commit(send_outbox_rows)


def _check_backends(runtime: Runtime) -> None:
    """Raises if another backend's workers would take the app's rows for their own."""
    own = runtime.settings
    for alias, entry in getattr(settings, "TASKS", {}).items():
        if "transit_redis" in entry.get("BACKEND", ""):
            backend = framework.task_backends[alias]
            other = runtime_of(backend.app).settings if isinstance(backend, Backend) else own
            is_elsewhere = other.url != own.url and not (own.in_memory or other.in_memory)
            if other.realm == own.realm and is_elsewhere:
                raise Invalid(
                    f"The outbox table tells apps apart by their realms, and TASKS[{alias!r}] has "
                    f"the realm {own.realm!r} too, at another URL. Give each app its own realm."
                )


def outbox_for(runtime: Runtime, using: str | None) -> Outbox:
    alias = using or db.DEFAULT_DB_ALIAS
    if alias not in db.connections:
        raise Invalid(f"DATABASES has no {short_repr(alias)}. Give using= one of its keys.")
    with _lock:
        outbox = _outboxes.get((id(runtime), alias))
        if outbox is None:
            outbox = _outboxes[id(runtime), alias] = Outbox(runtime, alias)
    return outbox


def outbox_of(app: App, using: str | None = None) -> Outbox:
    """Returns an app's outbox table in one database, and has the app's workers relay it.

    `manage.py transit_worker` relays every database's table by itself.

    Args:
        app: The app whose tasks are enqueued.
        using: The alias of the database. The default is `"default"`.

    Raises:
        Invalid: If `app` is not an `App`, or there is no such database.
    """
    if not isinstance(app, App):
        raise Invalid(f"outbox_of takes a transit_redis.App, not {short_repr(app)}.")
    return outbox_for(runtime_of(app), using)
