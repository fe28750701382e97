"""An RQ job as a Transit job: its task is `rq:<function>`, and its one argument an envelope.

Success drops a job's arguments, which RQ's users can still read. So the result is the envelope
again, with the value in it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from transit_redis.rq.exceptions import DeserializationError
from transit_redis.rq.serializers import DefaultSerializer, Serializer

PREFIX = "rq:"
_ROOM = 15 * 1024 * 1024
"""For the meta, the call and the value, of the 16 MiB that a result may have."""


class Call(NamedTuple):
    instance: Any
    args: Any
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Envelope:
    description: str
    func_name: str
    call: bytes | str
    """A `Call`, serialized."""
    has_serializer: bool = False
    """Whether its caller chose one. Only a reader's own is ever used, never one named here."""
    job_id: str | None = None
    meta: bytes | str | None = None
    """As it was enqueued. What is saved later is the job's note."""
    timeout: float = -1
    result_ttl: float | None = None
    ttl: float | None = None
    retries: int | None = None
    retry_intervals: list[float] | None = None
    dependency_ids: list[str] | None = None
    callbacks: dict[str, tuple[str, float]] | None = None
    """The name and timeout of on_success, on_failure and on_stopped."""
    value: bytes | str | None = None
    """What the function returned, serialized."""
    refusal: str | None = None
    """Why that could not be stored."""

    def packed(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def serializer(self, own: Serializer) -> Serializer:
        if not self.has_serializer:
            return DefaultSerializer
        if own is DefaultSerializer:
            raise DeserializationError(
                f"{self.func_name} was enqueued with a serializer. Give the same one to "
                "`transit rq worker` as --serializer, and to Job.fetch as serializer=."
            )
        return own

    def with_value(self, own: Serializer, value: Any) -> "Envelope":
        """The work is done, so a value that cannot be stored is an error only for its reader."""
        try:
            data = self.serializer(own).dumps(value)
        except Exception as error:
            return replace(self, refusal=f"{type(error).__name__}: {error}"[:2000])
        spare = _ROOM - len(data) - len(self.meta or "")
        if spare < 0:
            return replace(self, refusal=f"With the job's meta, it is past {_ROOM // 2**20} MiB.")
        return replace(self, value=data, call=self.call if len(self.call) <= spare else b"")

    def load_call(self, own: Serializer) -> Call:
        if not self.call:
            raise DeserializationError(
                f"The arguments of {self.func_name} made way for its result."
            )
        return Call(*self.load(own, self.call))

    def load_value(self, own: Serializer) -> Any:
        if self.value is None:
            raise DeserializationError(
                f"{self.func_name} succeeded, but its result was not stored. {self.refusal}"
            )
        return self.load(own, self.value)

    def load(self, own: Serializer, data: bytes | str) -> Any:
        serializer = self.serializer(own)
        try:
            return serializer.loads(data)
        except Exception as error:
            raise DeserializationError(
                f"The data of {self.func_name} cannot be read ({error!r:.200}). "
                "Was it enqueued with another serializer?"
            ) from error
