"""Where a realm is, and how patient a client is with it."""

import inspect
import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import redis.connection

from transit_redis.core import units
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import MAX_PARTITIONS

DEFAULT_URL = "redis://localhost:6379/0"
DEFAULT_REALM = "default"
MEMORY_URL = "memory://"

_SCHEMES = ("redis", "rediss", "unix", "memory")
_REALM = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_URL_OPTIONS = {"host", "port", "path", "db", "username", "password", "client_name"}
_TLS_OPTIONS = {
    name for name in inspect.signature(redis.SSLConnection).parameters if name.startswith("ssl_")
}


@dataclass(frozen=True)
class Settings:
    url: str = field(default=DEFAULT_URL, repr=False)
    realm: str = DEFAULT_REALM
    token: str | None = field(default=None, repr=False)
    partitions: int = 1
    """For a realm that does not exist yet."""
    deadline: float = 5.0
    retry_horizon: float = 3600.0
    create: bool = True
    """Whether a realm that is not there may be created."""

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Settings from what was given, and from the environment for the rest."""
        values = {name: value for name, value in given.items() if value is not None}
        for name in ("url", "realm", "token"):
            if name not in values and (value := os.environ.get(f"TRANSIT_{name.upper()}")):
                values[name] = value
        for name in ("deadline", "retry_horizon"):
            if name in values:
                values[name] = units.positive_millis(name, values[name]) / 1000
        return cls(**values)

    def __post_init__(self) -> None:
        if not isinstance(self.realm, str) or not _REALM.fullmatch(self.realm):
            raise Invalid(
                "A realm's name is 1 to 64 letters, digits, dots, dashes and underscores, "
                f"not {self.realm!r:.80}."
            )
        units.whole_number("partitions", self.partitions, 1, MAX_PARTITIONS)
        self.connection_options()

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    @property
    def address(self) -> str:
        """The URL without its credentials."""
        options = self.connection_options()
        if self.scheme in ("memory", "unix"):
            return f"{self.scheme}://{options.get('path', '')}"
        host = f"[{options['host']}]" if ":" in options["host"] else options["host"]
        return f"{self.scheme}://{host}:{options.get('port', 6379)}/{options.get('db', 0)}"

    def connection_options(self) -> dict[str, Any]:
        """Keywords for a redis-py connection. No error repeats the URL: it may hold a password."""
        if not isinstance(self.url, str) or "://" not in self.url or self.scheme not in _SCHEMES:
            raise Invalid(
                "The Redis URL must start with redis://, rediss://, unix:// or memory://, "
                f"as in {DEFAULT_URL}."
            )
        if self.scheme == "memory":
            return {}
        try:
            parts = urlsplit(self.url)
            options: dict[str, Any] = redis.connection.parse_url(self.url)  # type: ignore[no-untyped-call]
        except ValueError:
            raise _bad_url("its host, its port or the value of an option is not valid") from None
        options.pop("connection_class", None)
        # Such an @ follows part of a password, which would be shown as a host or an option.
        if "@" in parts.query + parts.fragment or ("@" in parts.path and self.scheme != "unix"):
            raise _bad_url("it has an @ after its host")
        if not options.get("path" if self.scheme == "unix" else "host"):
            raise _bad_url("it names no host or socket")
        if self.scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", parts.path):
            raise _bad_url("its path must be a database number")
        allowed = _URL_OPTIONS | (_TLS_OPTIONS if self.scheme == "rediss" else set())
        if unknown := sorted(options.keys() - allowed):
            raise _bad_url(f"Transit does not take the option {unknown[0]!r:.40}")
        return options


def _bad_url(problem: str) -> Invalid:
    return Invalid(
        f"The Redis URL cannot be used: {problem}. Its form is redis://user:password@host:port/db, "
        "with any special characters in the password percent-encoded."
    )
