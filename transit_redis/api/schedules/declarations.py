"""The schedules that an app's code declares, and the checks that a worker will see them.

A worker has only the schedules that are declared while it loads the app. Redis cannot say whether
a declaration is one of those, because the worker that will have it may not have started yet. So a
declaration is judged by where it is made. That cannot show a module which only the web server
imports, so clients also report their schedules to Redis, for `transit status` to compare.
"""

import contextlib
import itertools
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from transit_redis.api.definitions.definition import Definition
from transit_redis.api.event_loops import calling_task, is_on_a_loop
from transit_redis.api.schedules.call_sites import CallSite, call_site_of, current_call_site
from transit_redis.client.client import Client
from transit_redis.client.operations import Operation, run
from transit_redis.core import job_records, options
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import checked_name
from transit_redis.core.options import Checked

if TYPE_CHECKING:
    from transit_redis.core.schedule_timing import Timing
    from transit_redis.store.schedules import Schedule

_ADVICE = (
    "A worker fires only the schedules that are declared while it loads the app. Declare this one "
    "in a module that the worker imports as it starts, or in the app's factory. To make a "
    "schedule at run time, use app.schedules.put."
)


class Schedules:
    """An app's declared schedules."""

    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client
        self._by_name: dict[str, Schedule] = {}
        self._incomplete: dict[object, str] = {}
        """Each result of `Task.schedule` that has not been called, and where it came from."""
        self._closings = 0
        """How many workers and drains have taken the schedules, and are still running."""
        self._app_made_at = current_call_site()
        self._app_made_in = _current_task_or_thread()
        self._loading_threads = {threading.main_thread(), threading.current_thread()}

    def __iter__(self) -> Iterator["Schedule"]:
        return iter(self._by_name.values())

    def begin(
        self,
        task: Definition,
        chosen: Checked,
        encode: Callable[[Sequence[Any], Mapping[str, Any]], bytes],
        timing: "Timing",
        overlap: bool,
        name: str | None,
    ) -> Callable[..., None]:
        """Checks a schedule's options, and returns the function that takes its jobs' arguments."""
        from transit_redis.store.schedules import Schedule

        options.checked_flag("overlap", overlap)
        if name is not None:
            checked_name("name", name)
        merged = {**task.options, **chosen}
        check_job_options(merged)
        queue = merged.get("queue", options.DEFAULT_QUEUE)
        header = job_records.write_header(task.name, task.options, {**chosen, "scheduled": True})

        def declare(*args: Any, **kwargs: Any) -> None:
            self._incomplete.pop(declare, None)
            payload = encode(args, kwargs)
            own = name or f"{task.name} {task.signature.fingerprint(args, kwargs)}"
            schedule = Schedule(own, task.name, timing, overlap, queue, header, payload)
            self._add(schedule, is_named=name is not None)

        caller = traceback.extract_stack(limit=3)[0]
        self._incomplete[declare] = f"{task.name} ({timing}), at {caller.filename}:{caller.lineno}"
        return declare

    def check(self) -> None:
        """Raises if a schedule lacks its second call, since it would never fire."""
        if self._incomplete:
            raise Invalid(
                "A schedule is declared only once it is called with its jobs' arguments, as in "
                "task.schedule(every=60)(). That call is missing for "
                f"{'; '.join(self._incomplete.values())}."
            )

    def report(self, client: Client, only: "Schedule | None" = None) -> Operation[None]:
        """Tells Redis of the schedules, or of `only` one, unless a worker here is firing them."""
        if self._by_name and not self._closings:
            from transit_redis.store import declared_schedules

            yield from declared_schedules.report(client, [only] if only else list(self))

    def close(self) -> list["Schedule"]:
        """Returns the schedules for a worker to fire, and refuses new ones from now on."""
        self.check()
        self._closings += 1
        return list(self)

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        """Refuses new schedules for the length of the block, as a running worker does."""
        self.close()
        try:
            yield
        finally:
            self.reopen()

    def reopen(self) -> None:
        """Undoes one call of `close`."""
        self._closings -= 1

    def _add(self, schedule: "Schedule", *, is_named: bool) -> None:
        """Records a declaration, unless it repeats one that the app already has.

        Unnamed schedules of the same task and arguments are told apart by their order.
        """
        for number in itertools.count(1):
            new = schedule if is_named else schedule._replace(name=f"{schedule.name} {number}")
            earlier = self._by_name.get(new.name)
            # A file that is both run and imported, or a factory that runs again, repeats itself.
            if earlier == new:
                return
            if earlier is None or is_named:
                break
        if self._admits(f"The schedule of {new.task} ({new.timing})"):
            if earlier:
                raise Invalid(f"Two schedules are named {new.name!r}.")
            self._by_name[new.name] = new
            # A web server may import a module after the client has made its report.
            if (client := self._client()).known_partitions:
                run(self.report(client, new))

    def _admits(self, subject: str) -> bool:
        """Raises if no worker can see a declaration made here, and warns if that is in doubt."""
        site = current_call_site()
        if self._closings:
            problem = f"{subject} would never fire: the worker has already started. {_ADVICE}"
            if site is not CallSite.IMPORT:
                raise Invalid(problem)
            # An error would also take away the module's tasks, which do work.
            _warn(problem)
            return False
        if site in (CallSite.IMPORT, CallSite.START_UP):
            return True
        # If the app was made there too, this may be a factory that the worker also calls.
        if site not in (CallSite.OTHER, self._app_made_at):
            raise Invalid(f"{subject} would never fire: it is declared in {site.value}. {_ADVICE}")
        if self._is_in_another_thread():
            # Code that loads the app may wait for a thread, as with `asyncio.to_thread`.
            loading_sites = set(map(call_site_of, self._loading_threads))
            if CallSite.START_UP in loading_sites:
                return True
            # An import leaves a doubt, since a server also imports modules between its requests.
            if CallSite.IMPORT not in loading_sites:
                raise Invalid(
                    f"{subject} would never fire: it is declared in a thread that did not load "
                    f"the app, such as a web request's. {_ADVICE}"
                )
        if not self._is_in_factory():
            _warn(f"{subject} is declared at run time, so it may never fire. {_ADVICE}")
        return True

    def _is_in_another_thread(self) -> bool:
        """Whether this is a thread that neither loaded the app nor runs an event loop.

        An ASGI server runs sync views in such threads, whose stacks show no sign of the request.
        """
        return threading.current_thread() not in self._loading_threads and not is_on_a_loop()

    def _is_in_factory(self) -> bool:
        """Whether a function or a script made the app, and has not yet put it to use."""
        if self._app_made_at is not CallSite.OTHER:
            return False
        # A test may declare a schedule at any point, for `drain` to fire.
        if "transit_redis.testing" in sys.modules:
            return True
        # An async server runs each handler in an asyncio task of its own.
        return _current_task_or_thread() is self._app_made_in and not self._client().opened


def _current_task_or_thread() -> object:
    return calling_task() or threading.current_thread()


def check_job_options(merged: Checked) -> None:
    """Raises `Invalid` for an option that a schedule's jobs cannot have."""
    for option in ("start", "after", "debounce", "idempotency_key"):
        if merged.get(option):
            what = "delay or at" if option == "start" else option
            raise Invalid(f"A schedule says when its jobs start, so they cannot have {what}.")
    if not (merged.get("expires") or "+").startswith("+"):
        raise Invalid("A schedule's jobs can expire after a duration, but not at an instant.")


def _warn(message: str) -> None:
    """Warns at the line of the user's declaration, which is four calls further out."""
    warnings.warn(message, RuntimeWarning, stacklevel=5)
