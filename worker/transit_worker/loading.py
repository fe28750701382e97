"""Imports the user's app, given as `MODULE:APP`."""

import contextlib
import functools
import importlib
import itertools
import os
import re
import sys
import traceback
from collections.abc import Mapping

import transit_redis
from transit_redis import App, Invalid, Task, TransitError
from transit_redis.api import hooks, injection

_HIDDEN_FILES = (importlib.__file__, contextlib.__file__, hooks.__file__)
_WORKER = os.path.join(os.path.dirname(__file__), "")
_INJECTION = os.path.join(os.path.dirname(injection.__file__), "")
_LIBRARY = os.path.join(os.path.dirname(transit_redis.__file__), "")
# A traceback quotes the user's source, where a URL or a token may be written out.
_SECRET = re.compile(r"""(?<=://)(?!user:password@)\S+(?=@)|(?<=password=|..token=['"])[^\s&'"]+""")


def load_app(spec: str, settings: Mapping[str, str]) -> App:
    """Imports the app that `spec` names, and overrides its settings with `settings`.

    In `MODULE:APP`, `APP` is an `App` or a function that returns one. Any failure raises `Invalid`.
    """
    module_name, _, attribute = spec.partition(":")
    attribute = attribute.removesuffix("()") or "app"
    if module_name.endswith(".py"):
        module_name = os.path.normpath(module_name.removesuffix(".py")).replace(os.sep, ".")
    if not all(part.isidentifier() for part in attribute.split(".")) or module_name[:1] in (
        "",
        ".",
    ):
        raise Invalid(f"{spec!r} is not MODULE:APP, as in tasks:app or myproject.queue:create_app.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except BaseException as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise Invalid(
                f"There is no module {missing!r} in {os.getcwd()} or on Python's path. "
                "Run transit from the folder that holds your code."
            ) from None
        raise Invalid(f"Importing {module_name} failed:\n{users_traceback(error)}") from None
    try:
        found = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        apps = [name for name, value in vars(module).items() if isinstance(value, App)]
        advice = f" Did you mean {module_name}:{apps[0]}?" if apps else ""
        raise Invalid(f"The module {module_name} has no {attribute!r}.{advice}") from None
    app: object = found
    if callable(found) and not isinstance(found, Task):
        try:
            app = found()
        except BaseException as error:
            raise Invalid(f"Calling {spec} failed:\n{users_traceback(error)}") from None
    if not isinstance(app, App):
        raise Invalid(f"{spec} gives a {type(app).__name__}, not a transit_redis.App.")
    if settings:
        app.configure(settings.get("url"), settings.get("realm"), settings.get("token"))
    return app


def users_traceback(error: BaseException) -> str:
    """Formats an error's traceback with only the user's frames, and with secrets masked."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if frame.filename not in _HIDDEN_FILES
        and not frame.filename.startswith(("<frozen", _WORKER, _INJECTION))
    ]
    if isinstance(error, TransitError):
        summary.stack[:] = itertools.takewhile(
            lambda frame: not frame.filename.startswith(_LIBRARY), list(summary.stack)
        )
    return _SECRET.sub("***", "".join(summary.format()).rstrip())
