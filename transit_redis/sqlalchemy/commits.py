"""Calls back when a connection's transaction has committed.

SQLAlchemy has no event for that. A connection's `commit` event comes before the commit, and a
session's `after_commit` also comes when the session has only joined another's transaction. So this
module wraps the `do_commit` method of the engine's dialect, which every real commit goes through.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from transit_redis.database.committing import Written

Send = Callable[[sa.Connection, list[Written]], None]

_lock = threading.Lock()
_watched: weakref.WeakSet[sa.Dialect] = weakref.WeakSet()


class _Pending:
    """The rows that one transaction has written, by the function that is to send them."""

    def __init__(self, transaction: sa.RootTransaction) -> None:
        # The pool keeps this object after a rollback, and must not keep the connection alive.
        self.transaction = weakref.ref(transaction)
        self.rows: dict[Send, list[Written]] = {}


def send_after_commit(connection: sa.Connection, send: Send, written: Written) -> None:
    """Has `send` called once with all that it is given for the connection's transaction."""
    _watch(connection.dialect)
    transaction, pending = connection.get_transaction(), connection.info.get(__name__)
    assert transaction is not None
    if pending is None or pending.transaction() is not transaction:
        pending = connection.info[__name__] = _Pending(transaction)
    pending.rows.setdefault(send, []).append(written)


def _watch(dialect: sa.Dialect) -> None:
    with _lock:
        if dialect in _watched:
            return
        _watched.add(dialect)
        commit = dialect.do_commit

        def commit_and_send(dbapi_connection: Any) -> None:
            commit(dbapi_connection)
            is_pooled = isinstance(dbapi_connection, sa.PoolProxiedConnection)
            pending = is_pooled and dbapi_connection.info.pop(__name__, None)
            if pending and (transaction := pending.transaction()) and transaction.is_active:
                for send, written in pending.rows.items():
                    send(transaction.connection, written)

        dialect.do_commit = commit_and_send  # type: ignore[method-assign]
