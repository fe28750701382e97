"""Steps and undo steps: calls of a function whose outcome is recorded."""

import functools
import hashlib
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from transit_redis.client.clock import monotonic
from transit_redis.client.operations import Operation
from transit_redis.core import exception_reports, job_records
from transit_redis.core.errors import Invalid, StepFailed, StepLost
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.handler_exceptions import Abort, delay_of, instruction_in
from transit_redis.core.job_records import Failure
from transit_redis.core.options import Checked
from transit_redis.core.steps import events, identities, step_values
from transit_redis.core.steps.events import FAILED, FINAL, RETRYING, STARTED, SUCCEEDED, Event, Key
from transit_redis.core.values import codec
from transit_redis.core.values.sizes import short_repr
from transit_redis.execution import retries
from transit_redis.execution.steps.checkpoints import Checkpoints
from transit_redis.execution.steps.journal import Journal
from transit_redis.execution.steps.tries import StepTimedOut, Try
from transit_redis.execution.steps.waits import Waits
from transit_redis.store.steps import writing


class StepCalls:
    """What an execution remembers of its steps."""

    def __init__(self, journal: Journal) -> None:
        self.undos: dict[Key, StepCall] = {}
        """The undo steps that the handler has registered in this execution."""
        self.timed_out: tuple[StepCall, Try, Event] | None = None
        """The try for whose timeout the handler has been interrupted, with its event so far."""


def step_id(journal: Journal, key: Key) -> str:
    """Returns a step's id, which changes only if steps that had succeeded are to run again."""
    rewinds, replacements = journal.timeline.rewinds, journal.timeline.replacements.get(key, 0)
    text = repr((journal.id.local, rewinds, replacements, *key)).encode()
    return str(uuid.UUID(bytes=hashlib.blake2b(text, digest_size=16).digest(), version=4))


class StepCall:
    """One step, or one undo step. Making it gives the call its key."""

    __slots__ = (
        "_args",
        "_branch",
        "_digest",
        "_function",
        "_journal",
        "_kwargs",
        "_module",
        "_options",
        "_so_far",
        "key",
    )

    def __init__(
        self,
        journal: Journal,
        kind: str,
        chosen: Checked,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        if not callable(function):
            raise Invalid(
                f"A step is a function and its arguments, as in job.step(charge, order), not "
                f"{short_repr(function)}."
            )
        self._journal, self._options = journal, chosen
        self._function, self._args, self._kwargs = function, args, kwargs
        name, self._module, self._digest = identities.identify(function, args, kwargs)
        self.key, self._branch = journal.next_key(kind, chosen.get("name") or name, self._digest)

    def _find(self) -> Event | None:
        event = self._journal.find(self.key, self._digest)
        if (
            event
            and event.detail != self._module
            and "name" not in self._options
            and identities.is_another_function(self._function, event.detail)
        ):
            self._journal.mismatch(self.key, f"the function of that name in {event.detail}")
        return event

    def _new_event(self, status: str) -> Event:
        return self._journal.new_event(self.key, status, self._digest, self._module)

    @property
    def _signature(self) -> Signature:
        refs = self._journal.runtime.catalog.make_ref
        return step_values.signature_of(self._function, self.key.name, refs)

    def step(self) -> Operation[Any]:
        """Returns the step's recorded value, after running the step if it has none."""
        journal, event = self._journal, self._find()
        is_new = not (event and event.status in FINAL)
        if is_new:
            waits = journal.part(Waits)
            yield from waits.before_new_work(self.key, self._branch)
            event, value = yield from self._run(waits, event)
        assert event is not None
        if journal.branches.tasks and (turn := journal.turn_of(self.key)):
            yield turn
        if not is_new:
            value = None
            if event.status == SUCCEEDED and event.value:
                signature, packed = self._signature, event.value
                decode = functools.partial(step_values.decode, signature, packed, event.shape)
                value = journal.decode(decode)
            journal.note_visit(self.key)
        if event.status == FAILED:
            raise journal.repeatable(failure_of(journal, event), self.key)
        return value

    def register(self) -> Operation[None]:
        """Records the call as an undo step."""
        journal, event = self._journal, self._find()
        journal.part(StepCalls).undos[self.key] = self
        journal.part(Checkpoints).note_undo(self.key)
        if event:
            journal.note_visit(self.key)
        elif not journal.only_replays:
            # The step that this undoes has been recorded, so even a full journal takes the event.
            event = self._new_event(events.REGISTERED)
            journal.add(event, self._branch, functools.partial(writing.append, adds_undo=True))
            yield from journal.commit(event)

    def undo(self) -> Operation[Event]:
        """Runs a registered undo step to its end in the handler's own branch."""
        journal, self._branch = self._journal, self._journal.branches.root
        event = journal.timeline.latest[self.key]
        if event.status != FAILED or event.run < journal.state.run:
            waits, is_new = journal.part(Waits), event.status == events.REGISTERED
            yield from waits.before_new_work(self.key, self._branch)
            event, _ = yield from self._run(waits, None if is_new else event)
        return event

    def _run(self, waits: Waits, event: Event | None) -> Operation[tuple[Event, Any]]:
        """Tries the function until the step has an outcome. `event` is the step's latest."""
        journal = self._journal
        if event and event.run < journal.state.run:
            event = None  # An operator has had the job run again.
        if event and event.status == STARTED:
            self._lose()
        while True:
            if event:
                yield from waits.until(event.until, "retry", self._branch)
            self._so_far = event = event or self._new_event(STARTED)
            waits.running_steps.add(self.key)
            try:
                if self._options.get("at_most_once"):
                    started = event._replace(status=STARTED, tries=event.tries + 1)
                    journal.add(started, self._branch)
                    yield from journal.commit(started)
                value, error = yield Try(
                    journal.execution,
                    self.key,
                    event.tries + 1,
                    self._function,
                    self._args,
                    self._kwargs,
                    self._options.get("timeout") or 0,
                    self._note_timeout,
                )
                if error is None:
                    event, value = self._after_return(event, value)
                else:
                    journal.check()  # The error may only come from the handler being stopped.
                    event = self.after_error(event, error)
                if journal.stop:
                    journal.unwind()
                journal.add(event, self._branch)
                yield from journal.commit(event)
            finally:
                waits.running_steps.discard(self.key)
                if not self._branch:
                    waits.thread_active_at = monotonic()
            if event.status != RETRYING:
                return event, value
            yield from journal.part(Checkpoints).condense_if_due()

    def _note_timeout(self, attempt: Try) -> None:
        self._journal.part(StepCalls).timed_out = self, attempt, self._so_far
        self._journal.has_step_timed_out = True

    def _ended(
        self,
        event: Event,
        status: str,
        value: bytes,
        shape: str = "",
        wait: int = 0,
        spent: int = 0,
    ) -> Event:
        journal, started_at = self._journal, event.started_at
        fields = (
            self.key,
            status,
            journal.state.run,
            journal.state.attempts,
            started_at,
            journal.now() + wait - started_at,
            event.tries + 1,
            event.failures + spent,
            self._digest,
            event.detail,
            value,
            shape,
        )
        return tuple.__new__(Event, fields)

    def _after_return(self, event: Event, value: Any) -> tuple[Event, Any]:
        """Returns the event for a value, and the value as a replay will see it."""
        journal = self._journal
        if value is None or self.key.kind == events.UNDO:
            return self._ended(event, SUCCEEDED, b""), None
        try:
            signature = self._signature
            packed = codec.encode(value, "Its result", signature.is_union_arm)
            if journal.size + len(packed) <= events.MOST_BYTES:
                shape = step_values.shape_of(value, signature)
                value = step_values.decode(signature, packed, shape, whole=True)
                return self._ended(event, SUCCEEDED, packed, shape), value
            failure = Failure("TooLarge", journal.full_message(self.key), "")
        except Exception as error:  # A value's own methods can raise anything.
            failure = exception_reports.describe(error, None)._replace(traceback="")
        # The function has done its work, so it must not be called again for this.
        return self._ended(event, FAILED, job_records.write_failure(0, 0, failure)), None

    def after_error(self, event: Event, error: Exception) -> Event:
        """Returns the event for a try that has raised."""
        journal, chosen, plan = self._journal, self._options, self._journal.execution.plan
        is_once, instruction = chosen.get("at_most_once"), instruction_in(error)
        if is_once and type(error) is StepTimedOut:
            self._lose()
        failure = retries.describe(error, instruction)
        if type(error) is StepTimedOut:
            failure = Failure("TimedOut", failure.message, "")
        report = job_records.write_failure(0, 0, failure)
        if instruction and not is_once and not exception_reports.is_a(instruction, Abort):
            return self._ended(event, RETRYING, report, wait=delay_of(instruction))  # type: ignore[arg-type]
        subject = (f"The {self.key.kind} {str(self.key)!r} of", journal.execution)
        cause = f"{failure.type}: {failure.message}"
        if (
            is_once
            or instruction
            or event.failures >= chosen.get("retries", 0 if journal.state.once else plan.retries)
            or not retries.is_retried(chosen.get("retry_on"), error, str(self.key))
        ):
            retries.log_line(
                logging.WARNING, "%s %s failed. %s", (*subject, cause), error, failure.traceback
            )
            return self._ended(event, FAILED, report, spent=1)
        wait = retries.backoff_millis(
            chosen.get("backoff", plan.backoff), event.failures + 1, self.key.name
        )
        text, details = "%s %s will be tried again in %.3g s. %s", (*subject, wait / 1000, cause)
        retries.log_line(logging.WARNING, text, details, error, failure.traceback)
        return self._ended(event, RETRYING, report, wait=wait, spent=1)

    def _lose(self) -> None:
        job_id = str(self._journal.id)
        error = StepLost(
            f"The at_most_once {self.key.kind} {str(self.key)!r} was cut short, so nobody knows "
            "what it did. Record what happened with resolve, or run it again with retry.",
            job_id=job_id,
            name=str(self.key),
        )
        self._journal.halt(error, "lost")


def failure_of(journal: Journal, event: Event) -> StepFailed:
    failure = event.failure or Failure("", "", "")
    cause = ": ".join(filter(None, (failure.type, failure.message)))
    error = StepFailed(
        f"The {event.key.kind} {str(event.key)!r} failed. {cause}",
        failure.type,
        failure.traceback or None,
        job_id=str(journal.id),
        name=str(event.key),
    )
    if failure.traceback:
        error.add_note(f"In that {event.key.kind}:\n{failure.traceback.rstrip()}")
    return error
