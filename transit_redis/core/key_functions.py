"""Keys, and the users' functions that compute a key or a cost from a job's arguments."""

import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from json.encoder import encode_basestring_ascii
from typing import Any, TypeAlias
from uuid import UUID

from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.values.sizes import short_repr

Key: TypeAlias = str | int | UUID | Callable[..., str | int | UUID]
"""A value for `key`, `rate_key` or `unique`, or a function of a job's arguments that gives one."""

KeyOf: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], str]

_MAX_KEY_LENGTH = 1024


def check_key(name: str, key: object) -> object:
    """Returns a constant key as text, and a key function as it is."""
    if callable(key) and callables.is_async(key):
        raise Invalid(f"{name} cannot be an async function: it is called as a job is enqueued.")
    return key if callable(key) else key_text(name, key)


def key_text(name: str, key: object) -> str:
    """Returns a key as text, or raises `Invalid` with `name` as its subject."""
    if isinstance(key, bool) or not isinstance(key, (str, int, UUID)):
        raise Invalid(f"{name} must be a string, an integer or a UUID, not {short_repr(key)}.")
    text = str.__str__(key) if isinstance(key, str) else str(key)
    if not 0 < len(text) <= _MAX_KEY_LENGTH:
        raise Invalid(f"{name} must have 1 to {_MAX_KEY_LENGTH} characters, not {len(text):,}.")
    return text


def key_of(option: str, key: Any, signature: Signature) -> KeyOf | None:
    """Returns a function from a job's arguments to its key, or None if the option gives no key.

    The key is encoded as JSON, which escapes the characters that separate a record's fields.
    """
    if key is None or isinstance(key, bool):
        return None
    if not callable(key):
        text = json.dumps(key)
        return lambda args, kwargs: text
    return computed(
        option, key, signature, lambda what, value: encode_basestring_ascii(key_text(what, value))
    )


def computed(
    option: str,
    function: Callable[..., Any],
    signature: Signature,
    encode: Callable[[str, Any], str],
) -> KeyOf:
    """Returns a function that calls the user's function with a job's arguments.

    `encode` checks and encodes the value. Its first argument names the value for an error.
    """
    call = _caller(option, function, signature)
    what = f"the {option} function of {signature.name}"
    its_value = f"The value of {what}"

    def compute(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        try:
            value = call(args, kwargs)
        except Exception as error:
            raise Invalid(f"Calling {what} failed: {type(error).__name__}: {error}.") from error
        return encode(its_value, value)

    return compute


def _caller(option: str, key: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """Returns a function that calls the user's key function with a job's arguments.

    A key function takes some of the task's parameters by name, or else all of them in order.
    """
    interface = callables.interface(key)
    own, is_exact = interface.signature, interface.certainty is callables.Certainty.EXACT
    kinds = {parameter.kind for parameter in own.parameters.values()}
    named = [
        p for p in own.parameters.values() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    task_parameters = signature.parameters
    wanted = [p.name for p in named if p.name in task_parameters]
    # Binding arguments to parameters is slow, and most calls give the wanted ones by position.
    positional = [
        p.name
        for p in task_parameters.values()
        if signature.is_exact and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    if (
        wanted
        and not kinds & {inspect.Parameter.POSITIONAL_ONLY}
        and (
            not is_exact
            or all(p.name in task_parameters or p.default is not p.empty for p in named)
        )
    ):
        takes_rest = inspect.Parameter.VAR_KEYWORD in kinds
        takes_dict = any(
            task_parameters[name].kind is inspect.Parameter.VAR_KEYWORD for name in wanted
        )

        positions = [(name, positional.index(name)) for name in wanted if name in positional]
        is_direct = not takes_rest and len(positions) == len(wanted)
        last = max(position for _, position in positions) if is_direct else math.inf

        def by_name(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            if last < len(args):
                return key(**{name: args[position] for name, position in positions})
            given = signature.by_name(args, kwargs, complete=True)
            if takes_dict:
                given = signature.bind(args, kwargs).arguments
            if not signature.is_exact and (unknown := set(wanted) - given.keys()):
                raise Invalid(
                    f"a decorator hides which argument is {min(unknown)!r}, so give it by keyword"
                )
            return key(**(given if takes_rest else {name: given[name] for name in wanted}))

        return by_name
    fixed = [p for p in task_parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if len(fixed) == len(task_parameters) and is_exact and signature.is_exact:
        try:
            by_keyword = {p.name: None for p in fixed if p.kind is p.KEYWORD_ONLY}
            own.bind(*[None] * (len(fixed) - len(by_keyword)), **by_keyword)
        except TypeError:
            raise Invalid(
                f"The {option} function takes {own}, which does not fit {signature.name}. Have it "
                f"take some of ({', '.join(task_parameters)}) by name."
            ) from None

    def in_order(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if signature.is_exact and len(args) == len(positional) == len(task_parameters):
            return key(*args)
        bound = signature.bind(args, kwargs)
        return key(*bound.args, **bound.kwargs)

    return in_order
