"""The attributes of a `Job` that ask Redis nothing."""

import functools
from datetime import datetime
from typing import Any

from transit_redis import Attempt, JobInfo
from transit_redis.rq import connections, names, unsupported
from transit_redis.rq.connections import Connection
from transit_redis.rq.envelope import Call, Envelope
from transit_redis.rq.serializers import Serializer
from transit_redis.rq.stored import Native


def _from_envelope(name: str) -> Any:
    return property(lambda job: getattr(job._envelope, name))


class Snapshot(unsupported.Partial):
    native: Native
    """The same job, with Transit's own interface."""
    serializer: Serializer
    _connection: Connection
    _envelope: Envelope
    _enqueued_at: datetime
    _info: JobInfo | None

    description = _from_envelope("description")
    func_name = _from_envelope("func_name")
    timeout = _from_envelope("timeout")
    result_ttl = _from_envelope("result_ttl")
    ttl = _from_envelope("ttl")
    retry_intervals = _from_envelope("retry_intervals")

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.description}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        return self._envelope.job_id or self.native.id

    def get_id(self) -> str:
        return self.id

    @property
    def origin(self) -> str:
        return self.native.id.split(".", 2)[2]

    @property
    def connection(self) -> Any:
        return connections.client_for(self._connection)

    @functools.cached_property
    def _call(self) -> Call:
        return self._envelope.load_call(self.serializer)

    instance = property(lambda self: self._call.instance)
    args = property(lambda self: self._call.args)
    kwargs = property(lambda self: self._call.kwargs)

    @property
    def func(self) -> Any:
        if self.instance is None:
            return names.find(self.func_name)
        return getattr(self.instance, self.func_name)

    @property
    def _attempts(self) -> list[Attempt]:
        info = self._info
        return [each for each in info.attempts if each.run == info.run] if info else []

    created_at = enqueued_at = property(lambda self: self._enqueued_at)
    ended_at = property(lambda self: self._info and self._info.finished_at)

    @property
    def started_at(self) -> datetime | None:
        return self._attempts[-1].started_at if self._attempts else None

    @property
    def worker_name(self) -> str | None:
        return self._attempts[-1].worker if self._attempts else None

    @property
    def retries_left(self) -> int | None:
        if self._envelope.retries is None:
            return None
        # Only the latest attempts are listed, but each has its number.
        started = self._attempts[-1].number if self._attempts else 0
        others = sum(each.outcome not in ("error", "timeout") for each in self._attempts)
        return max(self._envelope.retries - (started - others), 0)

    @property
    def should_retry(self) -> bool:
        return bool(self.retries_left)

    @property
    def dependency_ids(self) -> list[str]:
        return self._envelope.dependency_ids or []
