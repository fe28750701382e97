"""A function's arguments and result, to bytes and back."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from transit_redis.core import annotations, codec
from transit_redis.core.errors import Invalid

_SHAPES_REMEMBERED = 256


def _anything(*args: Any, **kwargs: Any) -> Any: ...


class Signature:
    """With no function, it accepts any arguments and revives no class."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any] | None = None,
        *,
        skip: int = 0,
        refs: codec.MakeReference = codec.Reference,
    ) -> None:
        self.name = name
        self._refs = refs
        self.function = function
        parameters = list(inspect.signature(function or _anything).parameters.values())
        self._signature = inspect.Signature(parameters[skip:])
        is_plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters[skip:])
        self._plain_length = len(parameters[skip:]) if is_plain else -1
        self._fitting_shapes: set[object] = set()

    # Annotations are read at first use, when the names that they mention exist.
    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        return annotations.hints(self.function) if self.function else {}

    @functools.cached_property
    def _takes_classes(self) -> bool:
        hints = (self._hints.get(name, Any) for name in self._signature.parameters)
        return any(map(annotations.names_a_class, hints))

    def _parameter(self, argument: int | str) -> inspect.Parameter:
        """The parameter that takes an argument of a call that fits."""
        parameters = list(self._signature.parameters.values())
        if isinstance(argument, int):
            positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
            return positional[min(argument, len(positional) - 1)]
        by_name = (p for p in parameters if p.name == argument and p.kind != p.POSITIONAL_ONLY)
        return next(by_name, parameters[-1])

    def _describe(self, argument: int | str) -> str:
        if isinstance(argument, int):
            parameter = self._parameter(argument)
            argument = (
                argument + 1 if parameter.kind == parameter.VAR_POSITIONAL else parameter.name
            )
        return f"Argument {argument!r} of {self.name}"

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        shape = (len(args), *kwargs) if kwargs else len(args)
        if shape in self._fitting_shapes:
            return
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Invalid(
                f"The arguments do not fit {self.name}{self._signature}: {error}."
            ) from None
        if len(self._fitting_shapes) < _SHAPES_REMEMBERED:
            self._fitting_shapes.add(shape)

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        self.check(args, kwargs)
        payload = codec.encode_call(args, kwargs, self._describe)
        if self.function and (self._takes_classes or codec.may_hold_instances(payload)):
            self.decode(payload, strict=True)
        return payload

    def decode(self, payload: bytes, *, strict: bool = False) -> tuple[list[Any], dict[str, Any]]:
        if not payload:
            raise Invalid("The payload cannot be decoded: it is gone. Is Redis evicting keys?")
        call = codec.decode(payload, self._refs)
        match call:
            case [list() as args, dict() as kwargs]:
                self.check(args, kwargs)
            case _:
                raise Invalid("The payload cannot be decoded: it does not hold a call's arguments.")
        if self._takes_classes or codec.may_hold_instances(payload):
            args = [self._revive(index, value, strict) for index, value in enumerate(args)]
            kwargs = {name: self._revive(name, value, strict) for name, value in kwargs.items()}
        return args, kwargs

    def _revive(self, argument: int | str, value: Any, strict: bool) -> Any:
        hint = self._hints.get(self._parameter(argument).name, Any)
        try:
            return annotations.revive(value, hint, strict=strict)
        except Exception as error:
            raise Invalid(f"{self._describe(argument)} does not fit: {error}.") from None

    @property
    def _result(self) -> str:
        """A signature with no name reads notes, progress, states and resources too."""
        return f"The result of {self.name}" if self.name else "The value"

    def decode_result(self, packed: bytes, hint: Any = None) -> Any:
        if packed == codec.UNSTORABLE:
            raise Invalid(f"{self._result} was of a type or a size that cannot be stored.")
        result = codec.decode(packed, self._refs) if packed else None
        if not codec.may_hold_instances(packed):
            return result
        try:
            return annotations.revive(result, hint or self._hints.get("return", Any))
        except Exception as error:
            raise Invalid(f"{self._result} does not fit: {error}.") from None

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return self._signature.parameters

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def fingerprint(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """The same whether an argument is given by position, by name, or as its default."""
        bound = self._signature.bind(*args, **kwargs)
        for name, value in list(bound.arguments.items()):
            default = self._signature.parameters[name].default
            if type(value) is type(default) and value == default:
                del bound.arguments[name]
        return codec.fingerprint("", [codec.encode_call(bound.args, bound.kwargs, str)])

    def by_name(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, complete: bool
    ) -> dict[str, Any]:
        """Arguments by their parameters' names, with the defaults if `complete`."""
        if not kwargs and len(args) == self._plain_length:
            return dict(zip(self._signature.parameters, args, strict=True))
        bound = self._signature.bind_partial(*args, **kwargs)
        if complete:
            bound.apply_defaults()
        named = dict(bound.arguments)
        for parameter in self._signature.parameters.values():
            if parameter.kind == parameter.VAR_KEYWORD:
                named |= named.pop(parameter.name, {})
        return named
