"""The SQL for the outbox table. An adapter only has to run it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from transit_redis.client.operations import Operation
from transit_redis.core.errors import Unavailable
from transit_redis.database.rows import Row, State

NAME = "transit_outbox"
ROWS_PER_READ = 500

# A longer job is read by itself, so that one read takes little memory.
_LONGEST_IN_A_BATCH = 16 * 1024
_SMALL_COLUMNS = ", ".join(Row._fields[:-1])
_COLUMNS = f"{_SMALL_COLUMNS}, CASE WHEN length(job) <= {_LONGEST_IN_A_BATCH} THEN job END"


class Statement(NamedTuple):
    """SQL, with `%s` for each value."""

    sql: str
    values: Sequence[Any]


class Database(Protocol):
    """Runs each statement in a transaction of its own, in which it sees only committed rows.

    Both methods return the rows of a SELECT, or else the number of rows that were changed.
    """

    def execute(self, statement: Statement) -> Any: ...

    async def aexecute(self, statement: Statement) -> Any: ...


class DatabaseFailed(Unavailable):
    """The outbox table could not be read or written."""


class _Execute(NamedTuple):
    database: Database
    statement: Statement

    def perform(self) -> Any:
        return self.database.execute(self.statement)

    async def aperform(self) -> Any:
        return await self.database.aexecute(self.statement)


def insertion(quoted_name: str, realm: str, row: Row) -> Statement:
    """Returns the statement that an enqueue runs in its caller's transaction."""
    return Statement(
        f"INSERT INTO {quoted_name} (realm, state, error, {_SMALL_COLUMNS}, job) "
        f"VALUES (%s, '{State.NEW}', '', {_places(row)})",
        (realm, *row),
    )


def _places(values: Collection[object]) -> str:
    return ", ".join(["%s"] * len(values))


class Table:
    """One realm's rows in an outbox table."""

    def __init__(self, database: Database, quoted_name: str, realm: str) -> None:
        self._database = database
        self._name = quoted_name
        self._realm = realm

    def _execute(self, sql: str, *values: Any) -> Operation[Any]:
        try:
            return (yield _Execute(self._database, Statement(sql, values)))
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
            raise DatabaseFailed(
                f"The outbox table {self._name} is not available ({cause}). Check that the "
                "database is running, and that its migrations have made the table."
            ) from error

    def _those(self, state: State) -> str:
        return f"FROM {self._name} WHERE realm = %s AND state = '{state}'"

    def states(self) -> Operation[set[State]]:
        """Returns which of the states that a relay acts on any row has."""
        wanted = [State.NEW, State.KEPT, State.DONE]
        tests = ", ".join(f"EXISTS (SELECT 1 {self._those(state)})" for state in wanted)
        (found,) = yield from self._execute(f"SELECT {tests}", *[self._realm] * len(wanted))
        return {state for state, exists in zip(wanted, found, strict=True) if exists}

    def require_primary(self) -> Operation[None]:
        """Raises on a read replica, which may show a row long after it has been deleted."""
        yield from self._execute(f"UPDATE {self._name} SET error = error WHERE 1 = 0")

    def oldest_new(self, other_than: Collection[str] = ()) -> Operation[list[Row]]:
        """Reads new rows in order, always from the start, since rows can commit out of order.

        `other_than` has the queues to leave out.
        """
        queues = f"AND queue NOT IN ({_places(other_than)}) " if other_than else ""
        sql = (
            f"SELECT {_COLUMNS} {self._those(State.NEW)} {queues}"
            f"ORDER BY number LIMIT {ROWS_PER_READ}"
        )
        return list(map(Row._make, (yield from self._execute(sql, self._realm, *other_than))))

    def new_among(self, rows: Sequence[Row]) -> Operation[list[Row]]:
        """Reads those of `rows` that are committed and new, and the new rows of their keys."""
        condition, values = f"job_id IN ({_places(rows)})", [row.job_id for row in rows]
        if keys := {row.order_key for row in rows if row.order_key}:
            condition += f" OR order_key IN ({_places(keys)})"
        # `coalesce` and `+ 0` keep the planner off the indexes that would scan a whole backlog.
        sql = (
            f"SELECT {_COLUMNS} FROM {self._name} WHERE ({condition}) "
            f"AND coalesce(realm, '') = %s AND state = '{State.NEW}' "
            f"ORDER BY number + 0 LIMIT {ROWS_PER_READ}"
        )
        return list(map(Row._make, (yield from self._execute(sql, *values, *keys, self._realm))))

    def last_before(self, rows: Sequence[Row]) -> Operation[list[str]]:
        """Returns, for each key of `rows`, the last other row before them that is new or kept."""
        keys, job_ids = {row.order_key for row in rows}, [row.job_id for row in rows]
        sql = (
            f"SELECT job_id FROM {self._name} WHERE number IN ("
            f"SELECT max(number) FROM {self._name} WHERE order_key IN ({_places(keys)}) "
            f"AND coalesce(realm, '') = %s AND state IN ('{State.NEW}', '{State.KEPT}') "
            f"AND job_id NOT IN ({_places(rows)}) "
            f"AND number < (SELECT number FROM {self._name} WHERE job_id = %s) GROUP BY order_key)"
        )
        found = yield from self._execute(sql, *keys, self._realm, *job_ids, job_ids[-1])
        return [job_id for (job_id,) in found]

    def with_job(self, row: Row) -> Operation[Row | None]:
        """Reads a job that was left out for its length. Returns None if the row is gone."""
        sql = f"SELECT job FROM {self._name} WHERE job_id = %s"
        found = yield from self._execute(sql, row.job_id)
        return row._replace(job=found[0][0]) if found else None

    def find(self, job_id: str) -> Operation[tuple[Row, State, str] | None]:
        """Returns a row without its job, with its state and its error."""
        sql = (
            f"SELECT {_SMALL_COLUMNS}, NULL, state, error FROM {self._name} "
            "WHERE job_id = %s AND realm = %s"
        )
        for *columns, state, error in (yield from self._execute(sql, job_id, self._realm)):
            return Row._make(columns), State(state), error
        return None

    def page(self, state: State, after: int) -> Operation[tuple[list[Row], int]]:
        """Reads rows without their jobs. Also returns the next `after`, or 0 at the end."""
        sql = (
            f"SELECT {_SMALL_COLUMNS}, NULL, number {self._those(state)} "
            f"AND number > %s ORDER BY number LIMIT {ROWS_PER_READ}"
        )
        found = yield from self._execute(sql, self._realm, after)
        rows = [Row._make(each[:-1]) for each in found]
        return rows, found[-1][-1] if len(found) == ROWS_PER_READ else 0

    def with_errors(self) -> Operation[list[tuple[Row, str]]]:
        """Reads the rows that have an error, without their jobs, and those errors."""
        sql = (
            f"SELECT {_SMALL_COLUMNS}, NULL, error FROM {self._name} "
            "WHERE realm = %s AND error <> '' ORDER BY number"
        )
        found = yield from self._execute(sql, self._realm)
        return [(Row._make(each[:-1]), each[-1]) for each in found]

    def move(
        self, job_ids: Sequence[str], sources: Sequence[State], target: State, error: str = ""
    ) -> Operation[int]:
        """Changes the state of the rows that have one of `sources`. Returns how many did."""
        if not job_ids:
            return 0
        # `coalesce` leaves the planner only the index of ids. It would often scan another whole.
        sql = (
            f"UPDATE {self._name} SET state = '{target}', error = %s "
            f"WHERE job_id IN ({_places(job_ids)}) AND coalesce(state, '') IN ({_places(sources)})"
        )
        changed: int = yield from self._execute(sql, error, *job_ids, *map(str, sources))
        return changed

    def note_denial(self, queue: str, error: str) -> Operation[int]:
        """Gives a queue's new rows an error, unless they have one. Returns how many got it."""
        sql = (
            f"UPDATE {self._name} SET error = %s "
            f"WHERE realm = %s AND state = '{State.NEW}' AND queue = %s AND error = ''"
        )
        changed: int = yield from self._execute(sql, error, self._realm, queue)
        return changed

    def delete(self, job_ids: Sequence[str]) -> Operation[None]:
        sql = f"DELETE FROM {self._name} WHERE job_id IN ({_places(job_ids)})"
        yield from self._execute(sql, *job_ids)
