"""Says what this code lacks when a stored value does not fit its parameters, fields or types.

Another version of the application may have what is lacking, so a worker can leave the work to that
version. An exception from a class's own code, such as a validator, is never a misfit.
"""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Protocol, TypeVar

from transit_redis.core.errors import Invalid
from transit_redis.core.values.sizes import short_repr
from transit_redis.core.values.stored_types import is_validated

UNKNOWN_FIELD_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")
"""The types of Pydantic's errors for a field that a model or a dataclass does not have."""
_VALIDATOR_ERRORS = ("value_error", "assertion_error")

T_co = TypeVar("T_co", covariant=True)


class Decode(Protocol[T_co]):
    """Decodes a stored value. For `whole`, see `builders.Mode`."""

    def __call__(self, *, whole: bool) -> T_co: ...


class Misfit(Invalid):
    """A stored value needs a parameter, a field, a member or a class that this code lacks.

    Users never get one. They get an `Invalid` with the misfit as its cause: see `misfit_in`.

    Attributes:
        lack: What is lacking, in words that can follow "code with". Code that has this lack for one
            value must have it for every value with the same `lack` and `subject`.
        subject: The argument, the state or the result that has the value.
    """

    def __init__(self, message: str, lack: str) -> None:
        super().__init__(message)
        self.lack = lack
        self.subject = ""


def misfit_in(error: BaseException) -> Misfit | None:
    """Returns the misfit that caused an error in decoding, if a misfit did."""
    cause = error.__cause__ if type(error) is Invalid else None
    return cause if isinstance(cause, Misfit) else None


def as_cause(error: Exception, subject: str) -> Misfit | None:
    """Returns the cause for the `Invalid` that reports `error` about `subject`."""
    if not isinstance(error, Misfit):
        return None
    error.subject = subject
    return error


def unknown_class(name: str) -> str:
    return f"the class {name}"


def unknown_field(cls: type, name: object) -> Misfit:
    return Misfit(f"{cls.__name__} has no field {name!r}", f"the field {cls.__name__}.{name}")


def missing_field(cls: type, name: str) -> Misfit:
    return Misfit(f"{cls.__name__} needs the field {name!r}", _no_default(cls, name))


def wrong_form(cls: type, data: object) -> Misfit:
    """Returns the misfit for data that is not a dict, in the place of a class with fields."""
    given, name = type(data).__name__, cls.__name__
    return Misfit(f"a {name} cannot be made from a {given}", f"{given} allowed in place of {name}")


def lack_of_call(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any], error: TypeError
) -> str:
    """Returns what a function lacks, given the error with which its signature refused a call."""
    parameters = signature.parameters
    kinds = [each.kind for each in parameters.values()]
    positions = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    if len(args) > positions and inspect.Parameter.VAR_POSITIONAL not in kinds:
        return f"a parameter for positional argument {positions + 1}"
    if inspect.Parameter.VAR_KEYWORD not in kinds and (unknown := kwargs.keys() - parameters):
        return f"the parameter {min(unknown, key=str)!r}"
    return f"parameters that do not give the error: {error}"


def fields_not_taken(cls: Any, data: Mapping[Any, Any]) -> set[Any]:
    """Returns the keys that are neither fields of a dataclass nor parameters of its `__init__`."""
    unknown: set[Any] = data.keys() - cls.__dataclass_fields__
    return unknown and unknown - inspect.signature(cls.__init__).parameters.keys()


def lack_of_class(cls: Any, data: Any, error: Exception) -> str | None:
    """Returns what a class lacks, given the error in building it from `data`.

    Returns None if the data has the form that the class declares, so that its own code refused it.
    """
    if issubclass(cls, Enum):
        return f"the value {short_repr(data, 40)} in {cls.__name__}"
    if is_validated(cls) and type(error).__name__ == "ValidationError":
        return _lack_of_model(cls, error.errors())  # type: ignore[attr-defined]
    if not isinstance(data, Mapping):
        return wrong_form(cls, data).lack
    if is_validated(cls):
        return None
    if unknown := fields_not_taken(cls, data):
        return unknown_field(cls, min(unknown, key=str)).lack
    for field in dataclasses.fields(cls):
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if field.init and not has_default and field.name not in data:
            return _no_default(cls, field.name)
    return None


def _no_default(cls: type, name: object) -> str:
    return f"no need for the field {cls.__name__}.{name}"


def _lack_of_model(cls: type, errors: list[dict[str, Any]]) -> str | None:
    for error in errors:
        kind, path = error["type"], error["loc"]
        if kind in _VALIDATOR_ERRORS:
            continue
        if len(path) == 1 and kind in UNKNOWN_FIELD_ERRORS:
            return unknown_field(cls, path[0]).lack
        if len(path) == 1 and kind == "missing":
            return _no_default(cls, path[0])
        where = ".".join([cls.__name__, *map(str, path[:1])])
        given = type(error["input"]).__name__
        return f"this {given} allowed in {where} ({error['msg']})"
    return None
