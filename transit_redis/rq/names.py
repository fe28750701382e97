"""Functions to dotted names, and back."""

import importlib
import importlib.util
import inspect
from typing import Any

from transit_redis import Invalid


def name_of(function: object) -> tuple[Any, str]:
    """The instance that it is a method of, or None; and its name there."""
    if isinstance(function, str):
        return None, function
    if inspect.ismethod(function):
        if not inspect.isclass(function.__self__):
            return function.__self__, function.__name__
        return None, f"{_dotted(function.__self__)}.{function.__name__}"
    if inspect.isfunction(function) or inspect.isbuiltin(function):
        return None, _dotted(function)
    if callable(function) and not inspect.isclass(function):
        return function, "__call__"
    raise Invalid(f"A job is a function or its dotted name, not {function!r:.80}.")


def _dotted(thing: Any) -> str:
    name = f"{thing.__module__}.{thing.__qualname__}"
    if thing.__module__ in ("__main__", None) or "<" in name:
        raise Invalid(
            f"A worker could not import {name}. Define it at the top of a module "
            "other than the script that is run."
        )
    return name


def find(name: str) -> Any:
    """A name with no dot is a builtin. Unlike `pkgutil`, it hides no error in an import."""
    path, *parts, last = name.split(".") if "." in name else ("builtins", name)
    owner = importlib.import_module(path)
    for part in parts:
        path += f".{part}"
        is_module = hasattr(owner, "__path__") and importlib.util.find_spec(path)
        owner = importlib.import_module(path) if is_module else getattr(owner, part)
    return getattr(owner, last)
