"""From a Django task to the name that its jobs have, and back."""

import importlib

from transit_redis.django.framework import AnyTask, InvalidTask, Task

known: dict[str, AnyTask] = {}
"""The tasks that have been declared for a Transit backend, by their dotted paths."""


def remember(task: AnyTask) -> None:
    earlier = known.get(task.module_path)
    if earlier is None or earlier.func is not task.func:
        known[task.module_path] = task


def job_name(alias: str, path: str) -> str:
    """The prefix keeps a backend from importing, running or reading what is not its own."""
    return f"django:{path}" if alias == "default" else f"django:{alias}:{path}"


def path_in(alias: str, name: str) -> str | None:
    path = name.rpartition(":")[2]
    return path if name == job_name(alias, path) else None


def _is_importable(path: str) -> bool:
    return all(part.isidentifier() and part != "__main__" for part in path.split("."))


def checked_path(task: AnyTask) -> str:
    if not _is_importable(task.module_path):
        raise InvalidTask(
            f"A worker could not import {task.module_path}. Define it with def, in a module."
        )
    return task.module_path


def find(path: str) -> "AnyTask | None":
    """Imports the task's module if need be, and raises what that raises."""
    if path in known or not _is_importable(path):
        return known.get(path)
    found = _imported(path)  # One that was declared for another backend is not known even now.
    return known.get(path) or (found if isinstance(found, Task) else None)


def _imported(path: str) -> object:
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
    parent, _, name = path.rpartition(".")
    return getattr(_imported(parent), name, None) if parent else None
