"""The option `retry_on` of a job or a step, which says which exceptions are worth a retry."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.values.sizes import short_repr

RetryOn: TypeAlias = (
    type[BaseException] | Sequence[type[BaseException]] | Callable[[Exception], bool]
)


def check_retry_on(name: str, value: Any) -> Any:
    """Returns a tuple of exception classes, or a function of an exception, or None."""
    classes = (value,) if isinstance(value, type) else value
    if isinstance(classes, tuple | list):
        if all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
            return tuple(classes)
    elif value is None or (callable(value) and _can_judge(value)):
        return value
    raise Invalid(
        f"{name} must be exception classes or a sync function of one exception, "
        f"not {short_repr(value)}."
    )


def _can_judge(function: Callable[..., Any]) -> bool:
    interface = callables.interface(function)
    try:
        if interface.certainty is callables.Certainty.EXACT:
            interface.signature.bind(None)
    except TypeError:
        return False
    return not callables.is_async(function)


def class_names(retry_on: Any) -> list[str]:
    """Returns `retry_on` as a job's header stores it. A worker imports nothing by these names."""
    if callable(retry_on):
        raise Invalid(
            "A function cannot be stored with a job. Give this retry_on to the task's decorator, "
            "or give using() exception classes."
        )
    return [each if isinstance(each, str) else _name_of(each) for each in retry_on]


def _name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def matches(retry_on: Any, error: BaseException) -> bool:
    """Whether a checked or a stored `retry_on` includes an exception that is no group."""
    if type(retry_on) is tuple:
        return issubclass(type(error), retry_on)
    if type(retry_on) is not list:
        return bool(retry_on(error))
    # A script's classes are in `__main__` for the caller, and in the script's module for a worker.
    return any(
        _name_of(cls) in retry_on or f"__main__:{cls.__qualname__}" in retry_on
        for cls in type(error).__mro__
    )
