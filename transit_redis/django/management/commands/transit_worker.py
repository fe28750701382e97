"""`manage.py transit_worker`: `transit worker`, for the project's tasks."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from django import db
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser

from transit_redis import Invalid
from transit_redis.django import worker
from transit_worker import cli

_WORKER = cli.main.commands["worker"]
_OPTIONS = [option for option in _WORKER.params if isinstance(option, click.Option)]


class Command(BaseCommand):
    help = "Runs the project's tasks. It takes the options of `transit worker`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--backend", default="default", help="The entry of TASKS.  [default: default]"
        )
        # They are only collected here. `transit worker` checks them.
        for option in _OPTIONS:
            _, text = option.get_help_record(click.Context(_WORKER)) or ("", "")
            shape: dict[str, Any] = {"action": "store_true"}
            if not option.is_flag:
                shape = {"action": "append" if option.multiple else "store"}
                shape["metavar"] = option.metavar
            parser.add_argument(
                *option.opts, dest=option.name, help=text.replace("%", "%%"), **shape
            )

    def handle(self, *, backend: str, **options: Any) -> None:
        try:
            worker.backend_for(backend).configuration  # noqa: B018
        except (Invalid, ImproperlyConfigured) as error:
            raise CommandError(error) from None
        if not settings.SETTINGS_MODULE:
            raise CommandError(
                "Runners are new interpreters, so settings.configure() does not reach them. "
                "Put the settings in a module, and name it in DJANGO_SETTINGS_MODULE."
            )
        os.environ["DJANGO_SETTINGS_MODULE"] = settings.SETTINGS_MODULE
        os.environ[worker.ALIAS_VARIABLE] = backend
        sys.path.append(os.getcwd())  # Or a runner would put it before the project's folder.
        db.connections.close_all()
        arguments = ["worker", f"{worker.__name__}:load", *_words(options)]
        try:
            cli.main.main(arguments, standalone_mode=False)
        except click.ClickException as error:
            raise CommandError(error.format_message(), returncode=error.exit_code) from None


def _words(options: dict[str, Any]) -> Iterator[str]:
    for option in _OPTIONS:
        flag, given = option.opts[-1], options[str(option.name)]
        if option.is_flag:
            yield from [flag] if given else []
        elif given is not None:
            for value in given if isinstance(given, list | tuple) else [given]:
                yield f"{flag}={value}"
