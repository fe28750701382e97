"""Runs an activation: the turns that a process takes under one claim.

Each turn yields a proposal. The proposals go to Redis together, where the commit script accepts or
refuses them.
"""

import contextlib
import functools
import logging
import threading
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from transit_redis.api import hooks
from transit_redis.api.jobs.child_jobs import ChildJobs
from transit_redis.api.processes import outcome
from transit_redis.api.processes.middleware import step_name
from transit_redis.api.processes.outcome import Outcome
from transit_redis.api.processes.process_class import Method, ProcessClass, ProcessDefinition
from transit_redis.api.processes.turn import Turn, TurnContext
from transit_redis.api.processes.turn_resources import Rerun, ResourceCache, TurnResources
from transit_redis.api.runtime import Runtime
from transit_redis.client import operations
from transit_redis.client.clock import monotonic
from transit_redis.core import exception_reports, process_records
from transit_redis.core.errors import Invalid, Reject, Unavailable, Uncertain
from transit_redis.core.ids import EntryId
from transit_redis.core.job_records import Header
from transit_redis.core.process_records import ActivationPayload, Input, Requirement
from transit_redis.core.values.misfits import Decode
from transit_redis.execution import awaitables, interrupts, middleware, retries, unreadable
from transit_redis.execution.state import Execution, Plan, Target, activating
from transit_redis.store import exchange
from transit_redis.store.exchange import Disposition
from transit_redis.store.jobs.pins import Pin

log = logging.getLogger("transit")

T = TypeVar("T")

# An activation ends at these limits. The process then goes to the back of its queue, and the
# replies of its turns are not kept waiting.
_SECONDS_PER_ACTIVATION = 0.005
_BYTES_PER_ACTIVATION = 1024 * 1024
_MOST_INPUTS = 500


class ActivationPlan(Plan):
    """The plan for the processes of one class. It runs an activation for each claim."""

    def __init__(self, definition: ProcessDefinition, header: Header, runtime: Runtime) -> None:
        super().__init__(definition, header, runtime)
        self.process_class = definition.kind
        self.name = self.process_class.name
        self.final_failure = "blocked"

    def execute(self, execution: Execution) -> BaseException | None:
        # No method of this class is async, so the coroutine never suspends.
        try:
            _Activation(self.process_class, execution).take_turns(threading.get_ident()).send(None)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        raise AssertionError("a sync activation has suspended")

    async def aexecute(self, execution: Execution, task: Target | None) -> BaseException | None:
        return await _Activation(self.process_class, execution).take_turns(task)

    def disposition_if_killed(self, execution: Execution) -> Disposition:
        """Counts the kill as a timeout if the activation had one message, or else as a crash.

        With several messages it is unclear which one was slow. After a crash they are taken one at
        a time.
        """
        # For a process, this field of the claimed record holds the number of messages.
        is_alone = execution.admitted_at == b"1"
        return retries.after_failure(execution, "timeout") if is_alone else exchange.CRASHED


class _Activation:
    """The turns of one claim of a process, and the proposals that they have made so far."""

    def __init__(self, process_class: ProcessClass, execution: Execution) -> None:
        self._process_class = process_class
        self._execution = execution
        self._proposals: list[bytes] = []
        self._requirement = ""
        self._rerun: Rerun | None = None
        self._unreadable: unreadable.Unreadable | None = None
        self._child_job_ids: set[str] = set()
        self._pins: list[Pin] = []
        """The dependencies of the last turn's child jobs, to be pinned before that turn commits."""

    async def take_turns(self, target: Target | None) -> BaseException | None:
        """Takes the turns, and sets the execution's disposition and report.

        Returns the exception that ended the activation, if one did.
        """
        execution, error = self._execution, None
        activating.set(execution)
        try:
            try:
                execution.target = target
                await self._turns()
            finally:
                execution.target = None
                if execution.interruption:
                    interrupts.wait_for_delivery()
        except BaseException as raised:
            error = raised
        if self._pins:
            error = (await self._pin_dependencies()) or error
        if self._unreadable and not execution.interruption:
            unreadable.park(execution, self._unreadable)
            execution.duration = monotonic() - execution.started_at
            self._commit()
            return None
        disposition = exchange.YIELD
        if self._rerun and not execution.interruption:
            log.info("A turn of %s will be taken again. %s", execution.job_id, self._rerun)
            error, disposition = None, disposition._replace(number=self._rerun.delay_millis)
        if error is None:
            execution.disposition, execution.report, execution.duration = (
                disposition,
                b"",
                monotonic() - execution.started_at,
            )
        else:
            if self._proposals:
                # Earlier turns succeeded, so this is the first failure of a new message.
                state = execution.batch.state._replace(attempts=1, failures=0)
                execution.batch = execution.batch._replace(state=state)
            retries.fail(execution, error)
        self._commit()
        return error

    def _commit(self) -> None:
        """Turns the execution's disposition and report into a commit that ends with them."""
        execution = self._execution
        execution.turns = len(self._proposals)
        execution.is_parked = execution.disposition is exchange.UNREADABLE
        verb, cause, delay = execution.disposition
        revision = self._process_class.revision
        ending = f"{revision}\t{self._requirement}\t{verb}\t{cause}\t{delay}".encode()
        execution.disposition = exchange.COMMIT
        execution.report = b"".join(
            [process_records.join([ending, execution.report]), *self._proposals]
        )

    async def _turns(self) -> None:
        """Takes a turn for each claimed message, until a limit or a turn ends the activation."""
        execution, process_class, proposals = self._execution, self._process_class, self._proposals
        if not execution.payload:
            return  # The process's data was deleted before the claim's reply was read again.
        process, setting, writable, state, inputs = ActivationPayload.read(execution.payload)
        claimed_at = execution.batch.state.claimed_at
        pid = EntryId(execution.id.decode(), execution.batch.location)
        runtime = execution.plan.runtime
        resource_cache = ResourceCache(
            runtime.client, process_class, pid, process.resources, writable, self._read
        )
        turn_context = TurnContext(
            runtime, process_class, pid, str(pid), setting, claimed_at, resource_cache
        )
        stop_at = execution.started_at + _SECONDS_PER_ACTIVATION
        if process.cutoff:
            stop_at = min(
                stop_at, execution.batch.received_at + (process.cutoff - claimed_at) / 1000
            )
        revision, size, timers_are_stale = process.revision, 0, False
        now = execution.started_at
        for done, raw in enumerate(inputs):
            message = Input.read(raw)
            method = process_class.methods.get(message.method)
            if done and not _fits(method, message, stop_at - now, size, timers_are_stale):
                process_class.definition.inputs_wanted = 2 * done
                return
            sent_by = message.sent_by(process_class.name)
            if message.method and not (method and sent_by <= process_class.revision):
                self._require(message, revision)
                return
            turn = Turn(turn_context, process.turns + done + 1, message)
            try:
                new_state, reply = await self._turn(turn, method, message, revision, state)
            except unreadable.Unreadable as stop:
                self._unreadable = stop
            finally:
                pending = turn.close()
                if access := pending and pending.access:
                    self._rerun = access.rerun
                if self._unreadable:
                    # A worker that lacks the method must not take the process from the wait list.
                    self._require(message, revision)
            if self._unreadable:
                return
            child_jobs = pending.child_jobs if pending and reply[1] else None
            if child_jobs and not self._add_child_jobs(child_jobs):
                return
            outputs = (
                [text for make in pending.makers for text in make()] if pending and reply[1] else []
            )
            uses = await self._add_writes(access, turn.pid, reply[1], outputs) if access else b""
            head = b"%d %d %b %d%b" % (
                process.consumed + done + 1,
                process.turns + done,
                b"present" if method else b"withdrawn",
                len(outputs),
                uses,
            )
            proposals.append(
                process_records.join(
                    [head, b"" if new_state == state else new_state, reply[0], *outputs]
                )
            )
            self._pins = child_jobs.pins if child_jobs else []
            if not done and execution.batch.state.cause:
                # What the process waited for is over, and a later message gets a wait of its own.
                unwaiting = execution.batch.state._replace(cause="")
                execution.batch = execution.batch._replace(state=unwaiting)
            state, revision, size = new_state, process_class.revision, size + len(proposals[-1])
            started, now = now, monotonic()
            if method:
                cost = now - started
                method.cost = cost if method.cost is None else (method.cost + cost) / 2
            if pending and outputs:
                timers_are_stale |= pending.withdraws
                if pending.ends_activation or self._pins:
                    return
        if len(inputs) >= process_class.definition.inputs_wanted:
            process_class.definition.inputs_wanted = min(4 * len(inputs), _MOST_INPUTS)

    def _add_child_jobs(self, child_jobs: ChildJobs) -> bool:
        """Notes a turn's child jobs, or returns False if the turn must wait for the next claim.

        It must wait if one of its jobs depends on an earlier turn's job, which cannot be pinned
        until that turn has committed.
        """
        if any(str(pin.job) in self._child_job_ids for pin in child_jobs.pins):
            return False
        self._child_job_ids.update(child_jobs.children)
        return True

    async def _pin_dependencies(self) -> BaseException | None:
        """Pins the last turn's dependencies, or else drops that turn and returns any error.

        This comes after the turns, so that an outage does not use up a method's timeout.
        """
        try:
            await self._perform(self._execution.pin_dependencies(self._pins))
        except BaseException as error:
            self._proposals.pop()
            if not isinstance(error, Unavailable | Uncertain):
                return error
            self._rerun = Rerun(error)
        return None

    def _require(self, message: Input, revision: int) -> None:
        """Has the process wait for a worker with the code for its state and this message."""
        name = self._process_class.name
        self._requirement = str(Requirement(name, revision, message.method, message.sent_by(name)))

    async def _add_writes(
        self, access: TurnResources, pid: str, publishes: bool, outputs: list[bytes]
    ) -> bytes:
        """Adds the turn's writes to `outputs`. Returns its uses of resources, for the commit."""
        if access.rerun:
            raise access.rerun
        try:
            if publishes and access.needs_write_check:
                await self._perform(access.check_writable())
        finally:
            self._rerun = access.rerun
        uses, writes = access.conclude(pid, publishes)
        outputs += writes
        return uses

    async def _turn(
        self, turn: Turn, method: Method | None, message: Input, revision: int, state: bytes
    ) -> tuple[bytes, tuple[bytes, bool]]:
        """Calls the method for one message.

        Returns the new state, and a pair of the reply and whether to publish the turn's outputs.
        """
        process_class = self._process_class
        try:
            instance, foreign = process_class.load(revision, state)
        except Invalid:
            if revision != process_class.revision:
                raise  # The result of `upgrade` is at fault.
            instance, foreign = self._read(lambda whole: process_class.load(revision, state))
        if revision != process_class.revision:
            state = process_class.dump(instance, foreign)
        if method is None:
            return state, (b"", False)
        try:
            args, kwargs = self._arguments(method, message, whole=True)
        except Invalid as error:
            # A sender that lacks the class gives the revision 0.
            is_checked = bool(message.sent_by(process_class.name) or not process_class.revision)
            decode = functools.partial(self._arguments, method, message)
            args, kwargs = await self._perform(
                unreadable.read_again(self._execution, error, decode, is_checked=is_checked)
            )
        attributes = getattr(instance, "__dict__", None)
        before, runtime = frozenset(attributes or ()), self._execution.plan.runtime
        try:
            if runtime.middlewares or runtime.async_middlewares:
                async with self._middleware_around(_step_of(turn, message)):
                    value = method.function(instance, turn, *args, **kwargs)
                    value = await self._awaited(value)
            elif awaitables.is_awaitable(value := method.function(instance, turn, *args, **kwargs)):
                value = await self._awaited(value)
        except (Reject, BaseExceptionGroup) as error:
            if not exception_reports.consists_of(error, Reject):
                raise
            rejection = exception_reports.among(error, Reject)[0]
            if not message.reply:
                name, reason = method.signature.name, exception_reports.message_of(rejection)
                log.warning("%s of %s rejected a message: %s", name, turn.pid, reason)
            return state, (outcome.write_rejection(rejection) if message.reply else b"", False)
        if attributes is not None and len(attributes) > len(before):
            process_class.refuse_strays(instance, before)
        what = f"The result of {method.signature.name}"
        reply = outcome.write_success(value, what, method.signature) if message.reply else b""
        return process_class.dump(instance, foreign), (reply, True)

    @contextlib.asynccontextmanager
    async def _middleware_around(self, step: hooks.Step) -> AsyncIterator[None]:
        runtime = self._execution.plan.runtime
        if self._process_class.definition.is_async:
            async with middleware.aaround(runtime, step):
                yield
        else:
            with middleware.around(runtime, step):
                yield

    def _arguments(
        self, method: Method, message: Input, *, whole: bool
    ) -> tuple[list[Any], dict[str, Any]]:
        """Decodes a method's arguments. A message about a job or a call adds its `Outcome`."""
        if not message.about:
            return method.signature.decode(message.body, whole=whole)
        split = int(message.split)
        args, kwargs = method.continuation.decode(message.body[:split], whole=whole)
        outcome_id, task = process_records.read_about(message.about)
        source = self._execution.plan.runtime.catalog.signature_of(task)

        def decode(packed: bytes) -> Any:
            return self._read(functools.partial(source.decode_result, packed, method.outcome_hint))

        return [Outcome(outcome_id, message.body[split:], decode, task), *args], kwargs

    def _read(self, decode: Decode[T]) -> T:
        """Decodes a value for a turn. The turn is dropped if it must wait, whatever it catches."""
        try:
            return unreadable.read(self._execution, decode)
        except unreadable.Unreadable as stop:
            self._unreadable = stop
            raise

    async def _perform(self, operation: operations.Operation[T]) -> T:
        if self._process_class.definition.is_async:
            return await operations.arun(operation)
        return operations.run(operation)

    async def _awaited(self, value: Any) -> Any:
        if self._process_class.definition.is_async:
            return await awaitables.awaited(value)
        return awaitables.awaited_from_thread(self._execution, value)


def _fits(
    method: Method | None, message: Input, seconds: float, size: int, timers_are_stale: bool
) -> bool:
    """Whether another turn may join those that wait to be committed."""
    is_quick = method is None or (method.cost is not None and method.cost < seconds)
    return is_quick and size < _BYTES_PER_ACTIVATION and not (message.timer and timers_are_stale)


def _step_of(turn: Turn, message: process_records.Input) -> hooks.Step:
    process_class, queue = turn.turn_context.kind, turn.turn_context.pid.location.queue
    name, headers = (
        step_name(process_class.name, message.method),
        process_records.read_headers(message.headers),
    )
    return hooks.Step("turn", name, queue, headers, pid=turn.pid, turn=turn)
