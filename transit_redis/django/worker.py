"""Sets up Django and the app in each runner of `manage.py transit_worker`."""

import importlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import django
from django import db
from django.apps import apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule

from transit_redis import App, Invalid
from transit_redis.api.app import runtime_of
from transit_redis.django import databases, framework, task_names
from transit_redis.django.backend import Backend
from transit_redis.django.connections import clean_up_connections
from transit_redis.django.outboxes import outbox_of

log = logging.getLogger("transit")

ALIAS_VARIABLE = "TRANSIT_DJANGO_BACKEND"


def backend_for(alias: str) -> Backend:
    """Returns the Transit backend that TASKS has under `alias`, or raises `Invalid`."""
    if alias not in framework.task_backends:
        known = ", ".join(map(repr, framework.task_backends))
        raise Invalid(f"TASKS has no backend {alias!r}. Give --backend one of {known}.")
    backend = framework.task_backends[alias]
    if not isinstance(backend, Backend):
        raise Invalid(
            f"TASKS[{alias!r}] is a {type(backend).__name__}, which sends nothing to Transit. "
            'Set its "BACKEND" to "transit_redis.django.Backend", or choose another with --backend.'
        )
    return backend


def load() -> App:
    """Sets up Django, and returns the backend's app with the project's tasks registered."""
    django.setup()
    backend = backend_for(os.environ.get(ALIAS_VARIABLE, "default"))
    _import_tasks()
    for path, task in list(task_names.known.items()):
        if task.backend == backend.alias:
            backend.define(task_names.job_name(backend.alias, path))
    app = backend.app
    app.middleware(clean_up_connections)
    middlewares = runtime_of(app).middlewares
    middlewares.insert(0, middlewares.pop())  # The app's middleware may use the database.
    app.lifespan(_runner_lifespan)
    for alias in filter(databases.may_have_table, db.connections):
        outbox_of(app, alias)
    return app


def _import_tasks() -> None:
    """Imports each application's `tasks` module, and the URLconf.

    A task in any other module is imported when its first job arrives.
    """
    for config in apps.get_app_configs():
        if module_has_submodule(config.module, "tasks"):
            try:
                importlib.import_module(f"{config.name}.tasks")
            except Exception as error:
                # A library's tasks are often for a queue that this project does not have.
                if not {"site-packages", "dist-packages"} & set(Path(config.path).parts):
                    raise
                log.warning("Skipping %s.tasks: %s.", config.name, error)
    if urls := getattr(settings, "ROOT_URLCONF", None):
        importlib.import_module(urls)


def _runner_lifespan() -> Iterator[None]:
    db.connections.close_all()
    # The framework would log two lines for every job. The worker logs a summary instead.
    tasks_log = logging.getLogger(framework.NAME)
    if tasks_log.level == logging.NOTSET:
        tasks_log.setLevel(logging.DEBUG if log.level == logging.DEBUG else logging.WARNING)
    yield
