"""What a callable takes and gives, be it a function, a wrapper, a partial, an object or a class."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import IntEnum
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from transit_redis.core.functions import wrappers
from transit_redis.core.values import hints
from transit_redis.core.values.stored_types import is_validated

_ARGS = Parameter("args", Parameter.VAR_POSITIONAL)
_KWARGS = Parameter("kwargs", Parameter.VAR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_MOST_LAYERS = 50


class Certainty(IntEnum):
    """How far a signature can be trusted to say what a callable takes."""

    NONE = 0
    """A wrapper may supply or take any argument."""
    POSITIONS = 1
    """Each positional argument goes to the parameter in its position. Others may be supplied."""
    EXACT = 2


# Well-known wrappers whose source does not show how they call: the name of an object's class, or
# the package of a function.
_KNOWN_WRAPPERS = {
    "_lru_cache_wrapper": Certainty.EXACT,
    "staticmethod": Certainty.EXACT,
    "backoff": Certainty.EXACT,
    "pydantic": Certainty.POSITIONS,
    "tenacity": Certainty.EXACT,
    "unittest": Certainty.POSITIONS,
}


class Interface(NamedTuple):
    """The parameters of a callable, their types, and how sure they are."""

    signature: inspect.Signature
    read_hints: Callable[[], dict[str, Any]]
    """Gives the types of the parameters and of "return". The names in them must exist by then."""
    certainty: Certainty = Certainty.EXACT
    is_wrapper: bool = False

    def given(self, count: int, keywords: Iterable[str] = ()) -> "Interface":
        """Returns the interface that is left after `count` arguments and these keywords."""
        parameters = list(self.signature.parameters.values())
        fixed = sum(each.kind <= Parameter.POSITIONAL_OR_KEYWORD for each in parameters)
        keywords, left, by_keyword = set(keywords), [], False
        for each in parameters[min(count, fixed) :]:
            if each.name in keywords and each.kind not in (Parameter.POSITIONAL_ONLY, *_VARIADIC):
                # A positional argument could not get past this parameter.
                by_keyword = by_keyword or each.kind is Parameter.POSITIONAL_OR_KEYWORD
                left.append(each.replace(kind=Parameter.KEYWORD_ONLY))
            elif by_keyword and each.kind is Parameter.POSITIONAL_OR_KEYWORD:
                left.append(each.replace(kind=Parameter.KEYWORD_ONLY))
            elif not (by_keyword and each.kind is Parameter.VAR_POSITIONAL):
                left.append(each)
        return self._replace(signature=inspect.Signature(left))

    def without(self, names: Collection[str]) -> "Interface":
        """Returns the interface without some parameters, which something else supplies."""
        left = [each for each in self.signature.parameters.values() if each.name not in names]
        return self._replace(
            signature=inspect.Signature(left),
            read_hints=lambda: {k: v for k, v in self.read_hints().items() if k not in names},
        )


ANYTHING = Interface(inspect.Signature([_ARGS, _KWARGS]), dict)


def partial_method(function: object) -> Any:
    """The `functools.partialmethod` that this function was read from its class as, if any."""
    attributes = vars(function) if type(function) is FunctionType else {}
    return attributes.get("__partialmethod__") or attributes.get("_partialmethod")


def interface(function: Any, depth: int = 0) -> Interface:
    """The arguments that a call of `function` takes, as far as they can be known."""
    # `type` sees through the proxies of wrapt, which claim the class of what they wrap.
    kind = type(function)
    if depth > _MOST_LAYERS:
        return ANYTHING
    if kind is MethodType:
        return interface(function.__func__, depth + 1).given(1)
    if issubclass(kind, functools.partial):
        return _of_partial(interface(function.func, depth + 1), function, kept=0)
    if method := partial_method(function):
        return _of_partial(interface(method.func, depth + 1), method, kept=1)
    if issubclass(kind, type):
        return _of_class(function, depth + 1)
    if kind is FunctionType and (forwarding := wrappers.forwarding(function)):
        found = _of_wrapper(function, forwarding, interface(forwarding.function, depth + 1))
        return _as_declared(function, found)
    if wrapped := getattr(function, "__wrapped__", None):
        found = _of_opaque_wrapper(function, interface(wrapped, depth + 1))
        return _as_declared(function, found)
    if type(kind.__call__) is FunctionType and not hasattr(function, "__signature__"):
        return interface(kind.__call__, depth + 1).given(1)
    return _declared(function, lambda: hints.of_function(function))


def _declared(function: Any, read_hints: Callable[[], dict[str, Any]]) -> Interface:
    try:
        return Interface(hints.signature(function), read_hints)
    except (TypeError, ValueError):  # Many builtins declare nothing.
        return ANYTHING._replace(read_hints=read_hints)


def _as_declared(wrapper: Any, found: Interface) -> Interface:
    """A wrapper that has set a `__signature__` of its own is taken at its word."""
    declared = getattr(wrapper, "__signature__", None)
    inherited = getattr(getattr(wrapper, "__wrapped__", None), "__signature__", None)
    if isinstance(declared, inspect.Signature) and declared is not inherited:
        return found._replace(signature=declared, certainty=Certainty.EXACT)
    return found


def _of_partial(inner: Interface, partial: Any, kept: int) -> Interface:
    """Returns the interface of a partial.

    `kept` parameters come before those that the partial fills, as `self` does in a method.
    """
    first = [each for each in inner.signature.parameters.values() if each.kind not in _VARIADIC]
    left = inner.given(kept + len(partial.args), partial.keywords).signature.parameters.values()
    # From Python 3.14, a placeholder leaves a positional argument for the caller to give.
    placeholder = getattr(functools, "Placeholder", object())
    values = [placeholder] * kept + list(partial.args)
    open_ones = [each for each, value in zip(first, values, strict=False) if value is placeholder]
    parameters = [
        *(each.replace(kind=Parameter.POSITIONAL_ONLY) for each in open_ones),
        *(
            each.replace(default=partial.keywords.get(each.name, each.default))
            if each.kind is Parameter.KEYWORD_ONLY
            else each
            for each in left
        ),
    ]
    return inner._replace(signature=inspect.Signature(parameters))


def _of_class(cls: Any, depth: int) -> Interface:
    if is_validated(cls):

        def read_hints() -> dict[str, Any]:
            types = hints.of_fields(cls)
            fields = cls.__pydantic_fields__.items()
            by_alias = {field.alias: types[name] for name, field in fields if field.alias}
            return {**types, **by_alias, "return": cls}

        # Aliases and validators let it take other keywords than its signature says.
        return _declared(cls, read_hints)._replace(certainty=Certainty.POSITIONS)
    if hasattr(cls, "__dataclass_fields__"):
        return _declared(cls, lambda: {**hints.of_fields(cls), "return": cls})
    if type(cls.__init__) is FunctionType and type(cls).__call__ is type.__call__:
        found = interface(cls.__init__, depth).given(1)
        return found._replace(read_hints=lambda: {**found.read_hints(), "return": cls})
    return _declared(cls, lambda: {**hints.of_function(cls.__new__), "return": cls})


def _own_signature(function: FunctionType) -> inspect.Signature:
    """Returns a wrapper's own signature, without the annotations that `functools.wraps` copied."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def _package_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__", "")).partition(".")[0]


def _of_opaque_wrapper(wrapper: Any, inner: Interface) -> Interface:
    """Returns the interface of a wrapper whose way of calling cannot be read from its source."""
    inner, maker = inner._replace(is_wrapper=True), type(wrapper).__name__
    if type(wrapper) is FunctionType:
        own, maker = _own_signature(wrapper), _package_of(wrapper)
        if not any(each.kind in _VARIADIC for each in own.parameters.values()):
            return inner._replace(signature=own, certainty=Certainty.EXACT)
    certainty = _KNOWN_WRAPPERS.get(maker, Certainty.NONE)
    return inner._replace(certainty=min(certainty, inner.certainty))


def _of_wrapper(wrapper: FunctionType, call: wrappers.Forwarding, inner: Interface) -> Interface:
    """The wrapper's own parameters, with the inner function's in place of what it passes on."""
    own = _own_signature(wrapper).parameters
    theirs = inner.signature.parameters
    positional = [name for name, each in theirs.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    # The inner parameter that each of the wrapper's is passed to.
    passed_to = dict(zip(call.leading, positional, strict=False))
    passed_to |= {variable: keyword for keyword, variable in call.keywords.items()}
    left = inner.given(len(call.leading), call.keywords).signature.parameters.values()
    parameters = [
        each
        for each in own.values()
        if not (each.kind is each.VAR_POSITIONAL and call.passes_args)
        and not (each.kind is each.VAR_KEYWORD and call.passes_kwargs)
    ]
    parameters += _reachable([each for each in left if each.name not in call.keywords], call)

    def read_hints() -> dict[str, Any]:
        found = inner.read_hints()
        by_call = {name: found[passed_to[name]] for name in own if passed_to.get(name) in found}
        annotated = {
            name: hint
            for name, text in wrappers.own_annotations(wrapper).items()
            if own[name].kind not in _VARIADIC
            and name not in by_call
            and (hint := hints.resolve(text, wrapper.__globals__)) is not Any
        }
        return found | annotated | by_call

    is_exact = call.is_complete or _KNOWN_WRAPPERS.get(_package_of(wrapper)) is Certainty.EXACT
    certainty = min(inner.certainty, Certainty.EXACT if is_exact else Certainty.POSITIONS)
    try:
        signature = inspect.Signature(sorted(parameters, key=lambda each: each.kind))
    except ValueError:  # The two lists cannot be joined: they share a name, for one.
        return _of_opaque_wrapper(wrapper, inner)
    return Interface(signature, read_hints, certainty, is_wrapper=True)


def _reachable(parameters: list[Parameter], call: wrappers.Forwarding) -> Iterator[Parameter]:
    """The inner parameters that a caller can reach through the wrapper's `*args` and `**kwargs`."""
    for each in parameters:
        by_position = call.passes_args and each.kind <= Parameter.VAR_POSITIONAL
        by_keyword = call.passes_kwargs and each.kind not in (each.POSITIONAL_ONLY, _ARGS.kind)
        if each.kind is Parameter.POSITIONAL_OR_KEYWORD and by_position != by_keyword:
            yield each.replace(kind=each.POSITIONAL_ONLY if by_position else each.KEYWORD_ONLY)
        elif by_position or by_keyword:
            yield each


def _called(function: Any) -> Iterator[Any]:
    """The callable, and each that a call of it goes straight to, with no other code between."""
    for _ in range(_MOST_LAYERS):
        yield function
        if isinstance(function, functools.partial) and (
            type(function).__call__ is functools.partial.__call__
        ):
            function = function.func
        elif method := partial_method(function):
            function = method.func
        elif isinstance(function, MethodType | staticmethod):
            function = function.__func__
        elif type(type(function).__call__) is FunctionType:
            function = type(function).__call__
        else:
            return


def is_async(function: Any) -> bool:
    """Whether a call gives a coroutine at once. A sync wrapper does not: it might block."""
    return any(map(inspect.iscoroutinefunction, _called(function)))


def is_generator(function: Any) -> bool:
    return any(map(inspect.isgeneratorfunction, _called(function)))


def is_async_generator(function: Any) -> bool:
    return any(map(inspect.isasyncgenfunction, _called(function)))
