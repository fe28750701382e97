"""The tasks of batch handlers, which are enqueued one item at a time and called with many."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Protocol, Self, TypeVar, Unpack, overload

from transit_redis.api.jobs.task import Task
from transit_redis.core import units
from transit_redis.core.errors import Invalid
from transit_redis.core.functions.callables import Interface
from transit_redis.core.options import DEFAULT_RETRIES, Options
from transit_redis.core.units import Duration
from transit_redis.core.values import hints
from transit_redis.store import exchange

T = TypeVar("T")
R = TypeVar("R")

_ITEM = inspect.Parameter("item", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class BatchTask(Task[[T], R]):
    """The task of a batch handler. `App.batch` makes one.

    `enqueue` takes one item, and the job's result is that item's. Calling the task runs its
    function at once, and takes a list.
    """

    if TYPE_CHECKING:

        def __call__(self, items: list[T], /, **injected: Any) -> Any: ...  # type: ignore[override]

    def using(self, **overrides: Unpack[Options]) -> Self:
        """Returns a copy of the task whose jobs have other options, as `Task.using` does.

        Args:
            **overrides: The options of `App.task`, except `name` and `timeout`.

        Raises:
            Invalid: An option cannot be used.
        """
        if "timeout" in overrides:
            raise Invalid("A batch handler's timeout is for a whole batch. Give it to app.batch.")
        return super().using(**overrides)


class BatchDecorator(Protocol):
    """What `app.batch(...)` returns. The overloads give a type checker the types of one item."""

    @overload
    def __call__(
        self, function: Callable[Concatenate[list[T], ...], Awaitable[Sequence[R | Exception]]], /
    ) -> BatchTask[T, R]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[list[T], ...], Sequence[R | Exception]], /
    ) -> BatchTask[T, R]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[list[T], ...], Awaitable[None] | None], /
    ) -> BatchTask[T, None]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[list[T], ...], Any], /
    ) -> BatchTask[T, Any]: ...


def checked_terms(size: object, wait: Duration, declared: Mapping[str, Any]) -> exchange.BatchTerms:
    """Checks the arguments of `App.batch`, and returns what a claim must know of them."""
    return exchange.BatchTerms(
        units.whole_number("size", size, 1, exchange.MAX_BATCH),
        units.millis("wait", wait),
        declared.get("retries", DEFAULT_RETRIES),
    )


def _element_of(hint: Any) -> Any:
    """Returns the type of a list's elements, without the exceptions that can stand in for one."""
    elements = [
        typing.get_args(option)[0] if _is_sequence(option) else Any
        for option in hints.alternatives(hint)
        if option is not type(None)
    ]
    return hints.any_of(
        option
        for element in elements
        for option in hints.alternatives(element)
        if not (isinstance(option, type) and issubclass(option, BaseException))
    )


def _is_sequence(hint: Any) -> bool:
    origin = typing.get_origin(hint)
    return isinstance(origin, type) and (issubclass(origin, Sequence) or issubclass(list, origin))


def interface_of_item(name: str, handler: Interface) -> Interface:
    """Returns what one job of a batch handler takes and gives."""
    try:
        (parameter,) = handler.signature.bind([]).arguments
    except TypeError:
        raise Invalid(
            f"{name} is a batch handler, so it takes one list of items, and not "
            f"{handler.signature}. To give a job several values, make its item a dataclass."
        ) from None

    def read_hints() -> dict[str, Any]:
        found = handler.read_hints()
        return {
            _ITEM.name: _element_of(found.get(parameter, Any)),
            "return": _element_of(hints.awaited(found.get("return", Any))),
        }

    return Interface(inspect.Signature([_ITEM]), read_hints)
