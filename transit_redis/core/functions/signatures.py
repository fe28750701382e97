"""Checks a function's arguments, and encodes and decodes them and its result."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NoReturn

from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.functions.callables import Certainty
from transit_redis.core.values import class_lookup, codec, hints, instances, misfits, packing
from transit_redis.core.values.annotations import Mode, Readers, Reading, ValueReader
from transit_redis.core.values.flattening import Flattener
from transit_redis.core.values.union_arms import UnionArms

FAILURE_MARK = 0xC1
"""The first byte of the payload of a job that `on_failure` has enqueued. msgpack never uses it."""

_SHAPES_REMEMBERED = 256
_ARGUMENTS_REMEMBERED = 1024
_SURPLUS_ARGS = Parameter("_surplus_args", Parameter.VAR_POSITIONAL)
_SURPLUS_KWARGS = Parameter("_surplus_kwargs", Parameter.VAR_KEYWORD)

_Call = tuple[list[Any], dict[str, Any]]
_ArgumentKey = tuple[int | str, bool, bool, bool, bool]
"""A position or a keyword, whether a wrapper moves it, and `strict`, `whole` and `is_flat`."""


class Signature:
    """Checks, encodes and decodes the calls of one callable.

    With no function, it accepts any arguments and revives no class. `skip` leaves out the first
    parameters, which Transit itself fills. `interface` takes the place of the function's own.
    `read_failure` decodes the payload of a job that `on_failure` has enqueued.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any] | None = None,
        *,
        skip: int = 0,
        refs: codec.MakeReference = codec.Reference,
        interface: callables.Interface | None = None,
        read_failure: Callable[[bytes], Any] | None = None,
    ) -> None:
        self.name = name
        self._refs = refs
        self._read_failure = read_failure
        self.function = function
        self._interface = callables.ANYTHING
        if function is not None:
            self._interface = (interface or callables.interface(function)).given(skip)
        self.is_exact = self._interface.certainty is Certainty.EXACT
        """False if a decorator may supply or take arguments, so that any call may be right."""
        self._declared = self._interface.signature
        self._signature = self._declared if self.is_exact else _open_ended(self._declared)
        kinds = [parameter.kind for parameter in self._declared.parameters.values()]
        is_plain = all(kind <= Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        self._plain_length = len(kinds) if is_plain else -1
        self._fitting_shapes: set[object] = set()
        self._readers = Readers()
        self._argument_readers: dict[_ArgumentKey, ValueReader] = {}
        self._result_readers: dict[tuple[bool, bool], ValueReader] = {}
        self._well_placed: set[tuple[int | str, str]] = set()

    # Annotations are read at first use, when the names that they mention exist.
    @functools.cached_property
    def parameter_hints(self) -> dict[str, Any]:
        """The types of the parameters, by their names."""
        return self._interface.read_hints()

    @functools.cached_property
    def _result_hint(self) -> Any:
        return hints.awaited(self.parameter_hints.get("return", Any))

    @functools.cached_property
    def returns_classes(self) -> bool:
        return self.function is not None and hints.names_a_class(self._result_hint)

    @functools.cached_property
    def _takes_classes(self) -> bool:
        return any(
            hints.names_a_class(self.parameter_hints.get(name, Any)) for name in self.parameters
        )

    @functools.cached_property
    def _union_arms(self) -> UnionArms:
        return UnionArms(self.parameter_hints.values())

    def is_union_arm(self, cls: type) -> bool:
        """Whether a class is one of several that an annotation of this callable allows."""
        return cls in self._union_arms

    def _parameter(self, argument: int | str) -> Parameter:
        """The parameter that takes an argument of a call that fits."""
        parameters = list(self._signature.parameters.values())
        if isinstance(argument, int):
            positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
            return positional[min(argument, len(positional) - 1)]
        by_name = (p for p in parameters if p.name == argument and p.kind != p.POSITIONAL_ONLY)
        return next(by_name, parameters[-1])

    def _knows_positions(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """False if the call shows that a decorator adds or removes arguments, at unknown places."""
        if self._interface.certainty is not Certainty.NONE or not args:
            return True
        try:
            given = self._declared.bind_partial(*args).arguments.keys() | kwargs.keys()
        except TypeError:
            return False
        return all(
            name in given or each.default is not each.empty
            for name, each in self.parameters.items()
            if each.kind <= each.POSITIONAL_OR_KEYWORD
        )

    def _describe(self, argument: int | str) -> str:
        if isinstance(argument, int):
            parameter = self._parameter(argument)
            argument = (
                argument + 1 if parameter.kind == parameter.VAR_POSITIONAL else parameter.name
            )
        return f"Argument {argument!r} of {self.name}"

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raises `Invalid` if the function cannot be called with these arguments."""
        shape = (len(args), *kwargs) if kwargs else len(args)
        if shape in self._fitting_shapes:
            return
        try:
            if self.is_exact:
                self._declared.bind(*args, **kwargs)
            elif self._interface.certainty is Certainty.POSITIONS:
                self._declared.bind_partial(*args)
        except TypeError as error:
            lack = misfits.lack_of_call(self._declared, args, kwargs, error)
            raise Invalid(
                f"The arguments do not fit {self.name}{self._declared}: {error}."
            ) from misfits.Misfit(str(error), lack)
        if len(self._fitting_shapes) < _SHAPES_REMEMBERED:
            self._fitting_shapes.add(shape)

    def misfit_behind(
        self, error: BaseException, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> misfits.Misfit | None:
        """Returns the misfit if `error` is the function's own refusal of a surplus argument.

        Under a decorator that may take arguments, `check` cannot tell that an argument is surplus.
        """
        name = getattr(inspect.unwrap(self.function), "__qualname__", "") if self.function else ""
        refusals = (f"{name}() got an unexpected keyword argument ", f"{name}() takes ")
        message = error.args[0] if type(error) is TypeError and error.args else None
        if type(message) is str and message.startswith(refusals):
            try:
                self._declared.bind_partial(*args, **kwargs)
            except TypeError as refusal:
                lack = misfits.lack_of_call(self._declared, args, kwargs, refusal)
                return misfits.Misfit(message, lack)
        return None

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        """Returns a call's payload. Raises `Invalid` if a worker could not rebuild the call."""
        self.check(args, kwargs)
        flattener = Flattener(self.is_union_arm)
        payload, flat = flattener.encode_call(args, kwargs, self._describe)
        if self.function and (flattener.has_instances or self._takes_classes):
            self._read_call(
                payload, *flat, strict=True, whole=False, is_flat=True, only_checks=True
            )
        return payload

    def decode(self, payload: bytes, *, strict: bool = False, whole: bool = False) -> _Call:
        """Returns a payload's arguments. For `strict` and `whole`, see `Mode`."""
        if not payload:
            raise Invalid(
                "The payload cannot be decoded: it is gone from Redis. Is Redis evicting keys?"
            )
        if payload[0] == FAILURE_MARK and self._read_failure:
            self.check([None], {})
            return [self._read_failure(payload[1:])], {}
        if self._takes_classes and (flat := packing.unpack_call(payload)):
            return self._read_call(payload, *flat, strict, whole, is_flat=True)
        call, has_instances = packing.decode_and_detect(payload, self._refs)
        args, kwargs = call if type(call) in (list, tuple) and len(call) == 2 else (None, None)
        if type(args) is not list or type(kwargs) is not dict:
            raise Invalid("The payload cannot be decoded: it does not hold a call's arguments.")
        if has_instances or self._takes_classes:
            return self._read_call(payload, args, kwargs, strict, whole, is_flat=False)
        self.check(args, kwargs)
        return args, kwargs

    def _read_call(
        self,
        payload: bytes,
        args: list[Any],
        kwargs: dict[str, Any],
        strict: bool,
        whole: bool,
        is_flat: bool,
        only_checks: bool = False,
    ) -> _Call:
        """Builds the instances in a call's flat or decoded arguments, which came from `payload`.

        If `only_checks`, an argument that could surely be built is left as it is.
        """
        try:
            self.check(args, kwargs)
            moved = self._moved(args, kwargs) if self._interface.is_wrapper else ()
            reading, read_args, read_kwargs = Reading(self._refs), [], {}
            key: _ArgumentKey
            for argument, value in enumerate(args):
                key = argument, argument in moved, strict, whole, is_flat
                read_args.append(self._read_argument(key, value, reading, only_checks))
            for keyword, value in kwargs.items():
                key = keyword, keyword in moved, strict, whole, is_flat
                read_kwargs[keyword] = self._read_argument(key, value, reading, only_checks)
        except Exception:
            if is_flat:
                codec.decode(payload, self._refs)  # Damage must not pass for a misfit.
            raise
        return read_args, read_kwargs

    def _read_argument(
        self, key: _ArgumentKey, value: Any, reading: Reading, only_checks: bool
    ) -> Any:
        try:
            reader = self._argument_readers.get(key) or self._plan_argument(key)
            if type(value) in reader.kept or (only_checks and reader.is_sure_to_read((value,))):
                return value
            return reader.read(value, reading)
        except Exception as error:
            _refuse(self._describe(key[0]), error)

    def _plan_argument(self, key: _ArgumentKey) -> ValueReader:
        argument, is_moved, strict, whole, is_flat = key
        hint = self._any_hint if is_moved else self._hint_of(argument)
        reader = self._readers.get(hint, Mode(strict, whole, is_flat, not is_moved))
        if len(self._argument_readers) < _ARGUMENTS_REMEMBERED:
            self._argument_readers[key] = reader
        return reader

    def _hint_of(self, argument: int | str) -> Any:
        return self.parameter_hints.get(self._parameter(argument).name, Any)

    def _moved(self, args: list[Any], kwargs: dict[str, Any]) -> set[int | str]:
        """The arguments that a wrapper seems to pass to other parameters than they stand for.

        Plain data among them is left as it is, and an instance is known by its class's name.
        """
        arguments: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        moved = {each for each, value in arguments if self._is_misplaced(each, value)}
        if self._interface.certainty is Certainty.NONE and (
            any(isinstance(each, int) for each in moved) or not self._knows_positions(args, kwargs)
        ):
            moved.update(range(len(args)))
        return moved

    @functools.cached_property
    def _any_hint(self) -> Any:
        return hints.any_of(hint for name, hint in self.parameter_hints.items() if name != "return")

    def _is_misplaced(self, argument: int | str, value: Any) -> bool:
        """Whether it holds an instance that only the annotation of another parameter names."""
        name = class_lookup.first_class_name(value)
        if not name or (argument, name) in self._well_placed:
            return False
        if not class_lookup.mentions(self._hint_of(argument), name):
            return class_lookup.mentions(self._any_hint, name)
        if len(self._well_placed) < _ARGUMENTS_REMEMBERED:
            self._well_placed.add((argument, name))
        return False

    @property
    def _result(self) -> str:
        """The words for a result in an error. A nameless signature also reads notes and states."""
        return f"The result of {self.name}" if self.name else "The value"

    def decode_result(self, packed: bytes, hint: Any = None, *, whole: bool = False) -> Any:
        """Returns a result, as `hint` or else as the annotated type. `whole` is as for `decode`."""
        if packed == codec.UNSTORABLE:
            raise Invalid(f"{self._result} was of a type or a size that cannot be stored.")
        if not packed:
            return None
        is_flat = bool(hint or self.returns_classes) and codec.may_hold_instances(packed)
        if is_flat:
            result = packing.unpack(packed)
        else:
            result, has_instances = packing.decode_and_detect(packed, self._refs)
            if not has_instances:
                return result
        try:
            return self._result_reader(hint, whole, is_flat).read(result, Reading(self._refs))
        except Exception as error:
            if is_flat:
                codec.decode(packed, self._refs)  # Damage must not pass for a misfit.
            _refuse(self._result, error)

    def build(self, value: Any, hint: Any) -> Any:
        """Returns plain data, such as that of JSON, as `hint`. Any error means a misfit."""
        built = self._readers.get(hint, Mode(builds_plain_data=True)).read(
            value, Reading(self._refs)
        )
        is_plain = hint in (bool, int, float, str, list, dict)
        if is_plain and not isinstance(built, int | float if hint is float else hint):
            raise TypeError(f"it is of type {type(built).__name__}")
        return built

    def _result_reader(self, hint: Any, whole: bool, is_flat: bool) -> ValueReader:
        if hint:
            return self._readers.get(hint, Mode(False, whole, is_flat))
        if (whole, is_flat) not in self._result_readers:
            reader = self._readers.get(self._result_hint, Mode(False, whole, is_flat))
            self._result_readers[whole, is_flat] = reader
        return self._result_readers[whole, is_flat]

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self._declared.parameters

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        """Binds the arguments and fills in the defaults, but not what a decorator may supply."""
        bound = self._bind(args, kwargs)
        bound.apply_defaults()
        for surplus in () if self.is_exact else (_SURPLUS_ARGS, _SURPLUS_KWARGS):
            if not bound.arguments.get(surplus.name):
                bound.arguments.pop(surplus.name, None)
        return bound

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        # A call that shows a decorator moving its arguments fits no parameters.
        if self.is_exact or self._knows_positions(args, kwargs):
            try:
                return self._signature.bind_partial(*args, **kwargs)
            except TypeError:
                if self.is_exact:
                    raise
        return callables.ANYTHING.signature.bind(*args, **kwargs)

    def fingerprint(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """Returns a digest of the arguments.

        The digest is the same whether an argument is given by position, by name or as its default.
        """
        bound = self._bind(args, kwargs)
        for name, value in list(bound.arguments.items()):
            default = bound.signature.parameters[name].default
            if type(value) is type(default) and instances.is_equal(value, default):
                del bound.arguments[name]
        return codec.fingerprint("", [codec.encode_call(bound.args, bound.kwargs, str)])

    def by_name(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, complete: bool
    ) -> dict[str, Any]:
        """Arguments by their parameters' names, with the defaults if `complete`."""
        if not kwargs and len(args) == self._plain_length:
            return dict(zip(self.parameters, args, strict=True))
        bound = self.bind(args, kwargs) if complete else self._bind(args, kwargs)
        named = dict(bound.arguments)
        for parameter in bound.signature.parameters.values():
            if parameter.kind == parameter.VAR_KEYWORD:
                named |= named.pop(parameter.name, {})
        return named


def _refuse(subject: str, error: Exception) -> NoReturn:
    raise Invalid(f"{subject} does not fit: {error}.") from misfits.as_cause(error, subject)


def _open_ended(signature: inspect.Signature) -> inspect.Signature:
    """The signature with room for further arguments, which a decorator may take."""
    parameters = list(signature.parameters.values())
    kinds = {each.kind for each in parameters}
    parameters += [each for each in (_SURPLUS_ARGS, _SURPLUS_KWARGS) if each.kind not in kinds]
    return inspect.Signature(sorted(parameters, key=lambda each: each.kind))
