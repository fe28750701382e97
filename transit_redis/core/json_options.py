"""Reads options that were given as JSON, by the HTTP API or in a mailbox stream's entry."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from transit_redis.core.errors import Invalid

REALM_WIDE = ("unique", "rate", "rate_key")
"""The options by which a job can hold up the jobs of other queues."""


def read(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields that are not null, with each instant as a `datetime`."""
    fields = {name: value for name, value in given.items() if value is not None}
    for name in ("at", "expires"):
        if isinstance(fields.get(name), str):
            fields[name] = _instant(name, fields[name])
    return fields


def _instant(name: str, text: str) -> datetime:
    try:
        if (instant := datetime.fromisoformat(text)).tzinfo:
            return instant
    except ValueError:
        pass
    raise Invalid(f"{name} must be an instant such as 2030-01-31T09:00:00Z, not {text!r:.80}.")
