"""`Depends`, which marks the parameters that a worker fills, and finding those in a function."""

import contextlib
import inspect
import typing
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, overload

from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.values.sizes import short_repr

T = TypeVar("T")
Scope: TypeAlias = Literal["job", "runner"]


@dataclass(frozen=True, repr=False)
class Need:
    """What `Depends` returns: a provider, and for how long one of its values is used."""

    provider: Callable[..., Any]
    scope: Scope

    def __repr__(self) -> str:
        return f"Depends({name_of(self.provider)})"


class Injected(NamedTuple):
    """A parameter that a provider fills."""

    name: str
    position: int | None
    """The parameter's index among the positional ones, or None if it is keyword-only."""
    need: Need


@overload
def Depends(provider: Callable[..., AsyncIterator[T]], *, scope: Scope = ...) -> T: ...
@overload
def Depends(provider: Callable[..., Iterator[T]], *, scope: Scope = ...) -> T: ...
@overload
def Depends(provider: Callable[..., Awaitable[T]], *, scope: Scope = ...) -> T: ...
@overload
def Depends(provider: type[T], *, scope: Scope = ...) -> T: ...
@overload
def Depends(
    provider: Callable[..., AbstractAsyncContextManager[T]], *, scope: Scope = ...
) -> T: ...
@overload
def Depends(provider: Callable[..., AbstractContextManager[T]], *, scope: Scope = ...) -> T: ...
@overload
def Depends(provider: Callable[..., T], *, scope: Scope = ...) -> T: ...
def Depends(provider: Callable[..., Any], *, scope: Scope = "job") -> Any:
    """Marks a parameter that the worker fills, as in `db: Session = Depends(session)`.

    `enqueue` does not take such a parameter.

    Args:
        provider: A function that returns the value, or a generator function that yields it once and
            then cleans up. It may be sync or async. Its own parameters can have `Depends` too.
        scope: With `"job"`, each attempt gets a new value. With `"runner"`, all the jobs of a
            runner share one value, which is cleaned up when the runner stops.

    Returns:
        The mark, which is the parameter's default or a part of its `Annotated` type.

    Raises:
        Invalid: The provider is not callable, or the scope is unknown.
    """
    if not callable(provider):
        raise Invalid(
            f"Depends takes a function, not {short_repr(provider)}. Give it without calling it."
        )
    if scope not in ("job", "runner"):
        raise Invalid(f"scope must be 'job' or 'runner', not {short_repr(scope)}.")
    return Need(provider, scope)


def name_of(provider: object) -> str:
    return getattr(provider, "__qualname__", None) or short_repr(provider)


def _marks_of(parameter: Parameter, function: Any) -> list[Any]:
    """Returns a parameter's default, and what its `Annotated` type has after the type."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        with contextlib.suppress(Exception):  # Most such names need not exist yet.
            annotation = eval(annotation, inspect.unwrap(function).__globals__)
    with contextlib.suppress(Exception):  # The alias of a `type` statement.
        annotation = annotation.__value__
    is_annotated = typing.get_origin(annotation) is typing.Annotated
    return [parameter.default, *(annotation.__metadata__ if is_annotated else ())]


def _need_in(mark: Any) -> Need | None:
    if type(mark) is Need:
        return mark
    if type(mark).__module__ == "fastapi.params":
        provider = getattr(mark, "dependency", None)
        return provider and Need(provider, "job")
    return None


def injected_parameters(function: Any) -> tuple[Injected, ...]:
    """Returns the parameters that have Transit's `Depends`, or FastAPI's."""
    return _injected(function, callables.interface(function))


def _injected(function: Any, interface: callables.Interface) -> tuple[Injected, ...]:
    found = []
    for index, parameter in enumerate(interface.signature.parameters.values()):
        needs = map(_need_in, _marks_of(parameter, function))
        if need := next(filter(None, needs), None):
            if parameter.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                raise Invalid(
                    f"The parameter {parameter.name!r} of {name_of(function)} has Depends, so it "
                    "must be one that can be given by keyword."
                )
            position = None if parameter.kind is Parameter.KEYWORD_ONLY else index
            found.append(Injected(parameter.name, position, need))
    return tuple(found)


def callers_interface(function: Any) -> callables.Interface:
    """Returns the parameters of a task's function that `enqueue` takes."""
    interface = callables.interface(function)
    injected = _injected(function, interface)
    return interface.without([each.name for each in injected]) if injected else interface
