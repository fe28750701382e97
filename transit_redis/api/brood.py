"""Jobs that are admitted by the step that ends a turn or a run, or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from transit_redis.core import control, mail
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import Location, PactId
from transit_redis.store import admission

if TYPE_CHECKING:
    from transit_redis.api.task import Task


@dataclass
class Child:
    id: PactId
    header: bytes
    payload: bytes
    after: str
    has_inputs: bool
    followers: list[bytes] = field(default_factory=list)

    def followed_by(self, kind: str, destination: str, detail: object, name: object) -> None:
        self.followers.append(f"{kind}\t{destination}\t{detail}\t{name}".encode())

    def output(self, source: str) -> bytes:
        body = mail.join([self.header, self.payload, self.after.encode(), *self.followers])
        detail = mail.HAS_INPUTS if self.has_inputs else ""
        return mail.output("job", str(self.id), detail, source, "", body)


class Brood:
    def __init__(self, partition: int) -> None:
        self._partition = partition
        self.size = 0
        self.children: dict[PactId, Child] = {}

    def draft(
        self, task: "Task[..., Any]", local: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Child:
        """It is not one of the brood until it is added."""
        if not hasattr(task, "definition"):
            raise Invalid(f"enqueue takes a task, not {task!r:.80}. Use app.named for a name.")
        if task.kind.idempotency_key is not None:
            raise Invalid("Such a job is admitted once already. Drop its idempotency_key.")
        payload = task.encode(args, kwargs)
        job = PactId(local, Location(self._home(task.kind), task.kind.queue))
        with task.enqueuing() as (kind, job_ids):
            job_ids.append(str(job))
        strangers = (each for each in enumerate(kind.after) if each[1] not in self.children)
        return Child(job, kind.header, payload, control.write_after(strangers), bool(kind.after))

    def _home(self, kind: admission.Kind) -> int:
        """A job goes where its keyed siblings go, so that it is not admitted before them."""
        first = admission.CONTROL_PARTITION
        follows = any(job.location.partition == first for job in kind.after if job in self.children)
        return first if kind.is_controlled or follows else self._partition

    def add(self, child: Child, after: Sequence[PactId]) -> None:
        # A sibling is followed from birth, or it could end and be forgotten before it is asked.
        for index, source in enumerate(after):
            if sibling := self.children.get(source):
                sibling.followed_by("arrive", str(child.id), len(after), index)
        self.children[child.id] = child
