"""Tells the proxy which replies to lose, and a client how long to try."""

import contextlib
import dataclasses

from transit_redis.store import scripts

ALWAYS = 10**9


def reply_to(script):
    """Matches a reply that says the script has run, as opposed to an error."""
    sha = scripts.load(script, True).sha
    return lambda request, reply: sha in request and not reply.startswith(b"-")


@contextlib.contextmanager
def impatient(app, seconds=0.25):
    """Shortens the deadline for the calls that must fail, so that no other can miss it."""
    client, settings = app.client, app.client.settings
    client.settings = dataclasses.replace(settings, deadline=seconds)
    try:
        yield
    finally:
        client.settings = settings
