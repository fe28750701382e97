"""`transit mailbox`: opens, lists and closes mailbox streams, and prints a producer's ACL rule."""

import secrets
from collections.abc import Sequence

import click

from transit_redis import MailboxInfo, NotFound
from transit_redis.api.app import runtime_of
from transit_redis.client.operations import run
from transit_redis.core.grants import checked_principal
from transit_redis.core.wording import age
from transit_redis.store import mailbox_streams
from transit_worker.cli.common import (
    app_for,
    existing_app,
    json_option,
    print_json,
    print_text,
    reader_for,
    table,
    unless_absent,
    with_settings,
)


def mailbox_lines(listed: Sequence[MailboxInfo]) -> list[str]:
    return table(
        ["mailbox stream", "backlog", "oldest", "key"],
        [
            [each.queue, each.backlog, age(each.oldest_seconds) if each.backlog else "-", each.key]
            for each in listed
        ],
    )


@click.group()
def mailbox() -> None:
    """Let programs in any language enqueue with XADD."""


@mailbox.command("open")
@click.argument("queue")
@with_settings
def open_mailbox(queue: str, settings: dict[str, str]) -> None:
    """Open a queue's mailbox stream, and print its key."""
    click.echo(app_for(settings).open_mailbox(queue))


@mailbox.command()
@click.argument("queue")
@with_settings
def close(queue: str, settings: dict[str, str]) -> None:
    """Close a queue's mailbox stream, if it is empty."""
    was_open = existing_app(settings).close_mailbox(queue)
    print_text(f"The mailbox stream of {queue!r} {'is closed' if was_open else 'was not open'}.")


@mailbox.command("list")
@json_option
@with_settings
def list_mailboxes(as_json: bool, settings: dict[str, str]) -> None:
    """Show the open mailbox streams, and their backlogs."""
    listed = unless_absent(reader_for(settings).mailboxes) or []
    if as_json:
        print_json(listed)
    else:
        click.echo("\n".join(mailbox_lines(listed)) if listed else "No mailbox stream is open.")


@mailbox.command()
@click.argument("queue")
@click.option("--user", default="transit-producer", show_default=True, help="The Redis user.")
@with_settings
def acl(queue: str, user: str, settings: dict[str, str]) -> None:
    """Print the command that makes a Redis user who can only add to a queue's mailbox stream.

    The command has a new password. Run it on every Redis server.
    """
    app = existing_app(settings)
    if queue not in [each.queue for each in app.mailboxes()]:
        raise NotFound(f"The mailbox stream of {queue!r} is not open. Open it first.", name=queue)
    words = map(_quoted, run(mailbox_streams.acl_rule(runtime_of(app).client, queue)))
    click.echo(
        f"ACL SETUSER {checked_principal(user)} reset on >{secrets.token_hex(24)} {' '.join(words)}"
    )


def _quoted(word: str) -> str:
    """Quotes a word for `redis-cli`, if it has a character that would need that."""
    if not {"'", '"', "\\"} & set(word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
