"""The default name of a task, which must not depend on how its file was started."""

import inspect
import sys
from pathlib import Path
from typing import Any

from transit_redis.core.errors import Invalid

_SCRIPT_MODULES = ("__main__", "__mp_main__")


def name_as_script(definition: Any) -> str | None:
    """The name that it has when its file is run directly: by its file and enclosing packages."""
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    if file is None:
        return None
    path = Path(file).absolute()
    parts = [] if path.stem == "__init__" else [path.stem]
    while (path := path.parent).name and (path / "__init__.py").exists():
        parts.insert(0, path.name)
    return ".".join([*parts, definition.__name__])


def default_name(definition: Any) -> str:
    if not getattr(definition, "__name__", "").isidentifier():
        raise Invalid(f"{definition!r} has no name of its own. Give it one with name=.")
    module = definition.__module__
    if module in _SCRIPT_MODULES:
        spec = getattr(sys.modules.get(module), "__spec__", None)
        if spec is None:
            return name_as_script(definition) or f"__main__.{definition.__name__}"
        module = spec.name
    return f"{module}.{definition.__name__}"


def origin(definition: Any) -> object:
    """Equal for two runs of one `def` or `class` statement."""
    if isinstance(definition, type):
        return name_as_script(definition), definition.__qualname__
    code = getattr(inspect.unwrap(definition), "__code__", None)
    return (Path(code.co_filename).absolute(), code.co_qualname) if code else definition
