"""Encodes a step's value, and finds the type as which to decode it.

That is the return annotation of the step's function. Where the annotation names no class, the step
records the *shape* of its value: `<module> <class>` for an instance, with `[]` after it for a list.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from transit_redis.core.errors import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.values import codec

_REMEMBERED = 1024
_signatures: dict[object, Signature] = {}


def signature_of(function: Callable[..., Any], name: str, refs: codec.MakeReference) -> Signature:
    """Returns a function's signature. A closure is new in each attempt, but its code is not."""
    while isinstance(function, functools.partial):
        function = function.func
    plain = getattr(function, "__func__", function)
    has_own_code = hasattr(plain, "__code__") and not hasattr(plain, "__wrapped__")
    key = (plain.__code__ if has_own_code else plain, refs)
    try:
        return _signatures[key]
    except TypeError:  # The callable cannot be hashed.
        return Signature(name, function, refs=refs)
    except KeyError:
        if len(_signatures) >= _REMEMBERED:
            _signatures.clear()
        signature = _signatures[key] = Signature(name, function, refs=refs)
        return signature


def _find(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found


def shape_of(value: Any, signature: Signature) -> str:
    is_list = type(value) is list and bool(value)
    cls = type(value[0] if is_list else value)
    if not codec.needs_annotation(cls) or signature.returns_classes:
        return ""
    if is_list and any(type(each) is not cls for each in value):
        return ""
    is_importable = _find(cls.__module__, cls.__qualname__) is cls
    return f"{cls.__module__} {cls.__qualname__}{' []' * is_list}" if is_importable else ""


def decode(signature: Signature, packed: bytes, shape: str, *, whole: bool) -> Any:
    hint = None
    if shape and not signature.returns_classes:
        module, qualified_name, *brackets = shape.split(" ")
        if not isinstance(cls := _find(module, qualified_name), type):
            raise Invalid(
                f"The result of {signature.name} is a {module}.{qualified_name}, which this worker "
                "has not imported. Name the class in the function's return annotation."
            )
        hint = list[cls] if brackets else cls  # type: ignore[valid-type]
    return signature.decode_result(packed, hint, whole=whole)
