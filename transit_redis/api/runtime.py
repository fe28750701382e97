"""What an `App` shares with its tasks, jobs and references, and with a worker that runs it."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

from transit_redis.api.definitions.catalog import Catalog
from transit_redis.api.hooks import FailureReporter, Hook
from transit_redis.api.injection.providers import Providers
from transit_redis.api.schedules.declarations import Schedules
from transit_redis.client.client import Client
from transit_redis.client.settings import Settings
from transit_redis.core import options
from transit_redis.core.units import Duration
from transit_redis.core.unreadable import Lacks
from transit_redis.core.values.codec import Reference


class Tuning(TypedDict, total=False):
    """The settings of `App` other than the URL, the realm and the access token."""

    partitions: int | None
    deadline: Duration | None
    retry_horizon: Duration | None
    create: bool | None


class Runtime:
    """An app's settings, client, catalog and hooks, without the public methods of `App`."""

    _client: Client | None = None
    settings: Settings

    def __init__(self, ref_class: Callable[["Runtime", str, str], Reference]) -> None:
        """`ref_class` is `Ref`, which needs a runtime itself. Call `configure` next."""
        self.catalog = Catalog(functools.partial(ref_class, self))
        self.schedules = Schedules(lambda: self.client)
        self.lifespans: list[Hook] = []
        self.middlewares: list[Hook] = []
        self.async_middlewares: list[Hook] = []
        self.providers = Providers()
        self.feeders: list[Callable[[], bool]] = []
        """Each admits jobs from outside Redis for `testing.drain`, and says if it had any."""
        self.failure_reporter: FailureReporter | None = None
        self.lacks = Lacks()
        self.is_stopping = False
        """Set by a runner that is stopping, so that jobs hand over between their steps."""
        self._given: dict[str, Any] = {}

    def configure(
        self,
        url: str | None = None,
        realm: str | None = None,
        token: str | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        """Changes the settings that are given, and keeps the rest."""
        options.refuse_unknown(tuning, ["url", "realm", "token", *Tuning.__annotations__])
        changes = {"url": url, "realm": realm, "token": token, **tuning}
        given = self._given | {name: value for name, value in changes.items() if value is not None}
        self.settings = Settings.of(**given)
        self.close()
        self._given = given
        vars(self).pop("_client", None)

    def adopt_token(self, token: str) -> None:
        """Uses this access token from the next call on, and keeps the open connections."""
        self.client.adopt(token)
        self._given["token"], self.settings = token, self.client.settings

    @property
    def client(self) -> Client:
        # Threads that race here get the same client. A lock could be held at the time of a fork.
        client: Client = self._client or vars(self).setdefault("_client", self._new_client())
        return client

    def _new_client(self) -> Client:
        client = Client(self.settings)
        client.after_opening = self.schedules.report
        return client

    def close(self) -> None:
        """Closes the client's connections. The client connects again if it is used again."""
        if self._client:
            self._client.close()

    async def aclose(self) -> None:
        """The async form of `close`."""
        if self._client:
            await self._client.aclose()
