"""Applies an app's task declarations to jobs by name. Workers and `testing.drain` share it."""

import logging
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from transit_redis.api.definitions.code_digest import code_digest
from transit_redis.api.definitions.definition import Definition
from transit_redis.api.runtime import Runtime
from transit_redis.client.client import Client
from transit_redis.client.operations import InThread, Operation, Pause
from transit_redis.core import declarations, exception_reports, flow_control, job_records
from transit_redis.core.declarations import Admission, JobByName, Level
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import Location
from transit_redis.core.job_records import Failure, Record
from transit_redis.core.options import DEFAULT_QUEUE
from transit_redis.store import outbox_relay
from transit_redis.store.jobs import by_name
from transit_redis.store.jobs.by_name import Action, WaitingJob

log = logging.getLogger("transit")

_PAUSE_FOR_ANOTHER_WORKER = 0.05


def known_task_line(runtime: Runtime, task: str, definition: Definition, queue: str) -> str:
    """Returns the line that keeps a claim from taking a task's jobs by name, if one is needed."""
    if definition.level.applies_in(queue):
        return by_name.known_task_line(task, code_digest(runtime.catalog))
    return ""


class Declarations:
    """Finds the jobs by name that are this worker's concern, and applies their declarations.

    Those are the jobs in the queues that the worker serves, and the jobs in the default queue whose
    tasks declare one of those queues. `served` is None for a worker that serves every queue.
    """

    def __init__(self, runtime: Runtime, served: Collection[str] | None) -> None:
        self._runtime = runtime
        self._served = served
        self._met: dict[str, Definition] = {}
        """The tasks of which this worker has seen jobs by name."""
        self._thread = ThreadPoolExecutor(1, "transit-declarations")

    def _serves(self, queue: str) -> bool:
        return self._served is None or queue in self._served

    def _is_concern(self, queue: str, definition: Definition) -> bool:
        return self._serves(queue) or (
            queue == DEFAULT_QUEUE and self._serves(declarations.queue_of(definition.options))
        )

    def _tasks(self) -> dict[str, Definition]:
        """Returns the tasks that declare anything, and the others that have had jobs by name."""
        catalog = self._runtime.catalog
        own = {name: catalog.definitions[name] for name in catalog.task_names()}
        return {
            name: each for name, each in own.items() if each.function and each.level
        } | self._met

    def levels(self) -> dict[str, Level]:
        """Returns the level of each task that this worker has."""
        catalog = self._runtime.catalog
        own = (name for name in catalog.task_names() if catalog.definitions[name].function)
        known = {name: definition.level for name, definition in self._tasks().items()}
        return dict.fromkeys(own, Level.UNMET) | known

    def meet(self, queue: str, task: str) -> Definition | None:
        """Returns the definition for a queue's jobs by name, if they are this worker's concern."""
        catalog = self._runtime.catalog
        # A resolver may import anything, so it is not offered the names in other workers' queues.
        definition = catalog.find(task) if self._serves(queue) else catalog.definitions.get(task)
        if not (definition and definition.function and self._is_concern(queue, definition)):
            return None
        self._met[task] = definition
        return definition

    def queues_to_apply_in(self, routes: Iterable[tuple[str, str]]) -> list[str]:
        """Returns the queues in which any of these jobs by name may need a declaration."""
        return sorted(
            {
                queue
                for queue, task in routes
                if (definition := self.meet(queue, task)) and definition.level.applies_in(queue)
            }
        )

    def trim(
        self, client: Client, partition: int, routes: Iterable[tuple[str, str]], *, others: bool
    ) -> Operation[None]:
        """Stops listing the jobs that need nothing. `others` includes the tasks of other apps."""
        for queue, task in routes:
            definition, location = self.meet(queue, task), Location(partition, queue)
            if definition and not definition.level.applies_in(queue):
                yield from by_name.trim(client, location, task, everything=True)
            elif others and not definition:
                yield from by_name.trim(client, location, task, everything=False)

    def apply_everywhere(self, client: Client, partition: int) -> Operation[bool]:
        """Applies the declarations to all of a partition's jobs. Returns whether it had any."""
        routes, found_any = (yield from by_name.list_routes(client, partition, {})), False
        for queue in self.queues_to_apply_in(routes):
            while (yield from self.apply_to_oldest(client, Location(partition, queue))):
                found_any = True
        yield from self.trim(client, partition, routes, others=False)
        return found_any

    def apply_to_oldest(self, client: Client, location: Location) -> Operation[bool]:
        """Applies the declarations to a queue's oldest jobs. Returns whether it had any."""
        tasks = {
            name: definition
            for name, definition in self._tasks().items()
            if definition.level.applies_in(location.queue)
            and self._is_concern(location.queue, definition)
        }
        needs_payloads = {n: declarations.needs_arguments(d.options) for n, d in tasks.items()}
        code = code_digest(self._runtime.catalog)
        page = yield from by_name.read(client, location, needs_payloads, code)
        if page is None:
            yield Pause(_PAUSE_FOR_ANOTHER_WORKER)
            return True
        if not page.members:
            return False
        # Redis rounds its clock down, and a delay must not end early. A test's clock is exact.
        margin = 0 if client.clock else 1

        def decide() -> list[Action]:
            return [_decide(job, location, tasks, code, margin) for job in page.jobs]

        actions = yield InThread(decide, self._thread)
        yield from by_name.apply(client, location, page, actions, code)
        # Delivering here keeps a long backlog out of the outbox.
        for target in {action.location or location for action in actions} - {location}:
            channel = target.suffix.encode()
            yield from outbox_relay.deliver_channel(client, location.partition, channel)
        return True


def _decide(
    job: WaitingJob, location: Location, tasks: dict[str, Definition], code: str, margin: int
) -> Action:
    stored = None
    try:
        record = Record.read(job.record)
        definition = tasks[job_records.task_of(record.header)]
        stored = JobByName(record, definition.options, is_first_run=job.run == 1)
        if job.has_failed:
            return Action("report", stored.header_for_failing())
        if stored.inherits_nothing:
            return Action("keep", stored.unchanged_header())
        try:
            args, kwargs = (
                definition.signature.decode(record.payload, whole=True)
                if stored.needs_arguments
                else ([], {})
            )
        except Invalid:
            return _readmit(stored.admission_unread(code, margin), location)
        return _readmit(stored.admission(definition.signature, args, kwargs, margin), location)
    except BaseException as error:  # Key functions and validators can raise anything.
        if isinstance(error, KeyboardInterrupt):
            raise
        failure = Failure("Invalid", exception_reports.message_of(error), "")
        log.error("Job %s%s failed: %s", job.id.decode(), location.suffix, failure.message)
        header = stored.header_for_failing() if stored else b""
        return Action("fail", header, report=job_records.write_failure(0, 0, failure))


def _readmit(admission: Admission, location: Location) -> Action:
    partition = flow_control.CONTROL_PARTITION if admission.is_controlled else location.partition
    return Action(
        "readmit",
        admission.header + b"\n" + admission.keys,
        Location(partition, admission.queue),
        admission.borrows_from,
    )
