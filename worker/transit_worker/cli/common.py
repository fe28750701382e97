"""What all commands share: where the realm is, and how errors and results are shown."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from click.core import ParameterSource

from transit_redis import App, Invalid, TransitError
from transit_redis.core.wording import age as age
from transit_redis.store.settings import DEFAULT_REALM
from transit_redis.store.urls import DEFAULT_URL
from transit_worker.showing import as_text
from transit_worker.showing import plain as plain

_SETTINGS = {
    "url": f"Redis's URL.  [default: {DEFAULT_URL}]",
    "realm": f"The realm.  [default: {DEFAULT_REALM}]",
    "token": "The token of a secured realm.",
}


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TransitError as error:
            text = "\n".join([str(error), *getattr(error, "__notes__", ())])
            raise click.ClickException(_as_lines(text)) from None


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --url, --realm and --token, and passes those that were typed as `settings`.

    An App reads the variables itself, and what it was given in code comes before them.
    """

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        source = click.get_current_context().get_parameter_source
        values = {name: options.pop(name) for name in _SETTINGS}
        typed = {name for name in values if source(name) is ParameterSource.COMMANDLINE}
        command(settings={name: values[name] for name in typed}, **options)

    decorated: Callable[..., None] = wrapper
    for name, text in reversed(_SETTINGS.items()):
        variable = f"TRANSIT_{name.upper()}"
        decorated = click.option(f"--{name}", envvar=variable, show_envvar=True, help=text)(
            decorated
        )
    return decorated


def app_for(settings: dict[str, str]) -> App:
    app = App(settings.get("url"), settings.get("realm"), settings.get("token"))
    if app.settings.in_memory:
        raise Invalid("memory:// lives inside one process, so no command can reach it.")
    return app


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(plain(value), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Integers are set to the right. No cell is cut, and none is read as markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column, heading in enumerate(headings):
        numeric = all(isinstance(row[column], int) for row in rows)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{x:,}" if isinstance(x, int) else as_text(str(x))) for x in row))
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)


def print_text(text: str, *, err: bool = False) -> None:
    click.echo(_as_lines(text), err=err)


def _as_lines(text: str) -> str:
    return "\n".join(map(as_text, text.split("\n")))
