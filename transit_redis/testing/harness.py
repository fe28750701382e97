"""The test helpers bound to one app, which the pytest fixture `transit` gives."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from transit_redis.api.app import App, runtime_of
from transit_redis.api.jobs.task import Task
from transit_redis.client.settings import MEMORY_URL
from transit_redis.testing import assertions, clocks, draining, overriding


class Harness:
    """The helpers of `transit_redis.testing`, bound to one app.

    The pytest fixture `transit` is a `Harness`. Without pytest, use `Harness.around`.

    Args:
        app: The app under test.

    Attributes:
        app: The app under test.
        clock: The app's test `Clock`.
    """

    assert_enqueued = staticmethod(assertions.assert_enqueued)
    assert_not_enqueued = staticmethod(assertions.assert_not_enqueued)

    def __init__(self, app: App) -> None:
        self.app = app
        self.clock = clocks.clock(app)
        self._overrides = contextlib.ExitStack()

    @classmethod
    @contextlib.contextmanager
    def around(cls, app: App) -> Iterator["Harness"]:
        """Points an app at an empty in-memory realm for the length of a `with` block.

        Args:
            app: The app under test. Its URL is restored when the block ends.

        Yields:
            A harness for the app.
        """
        url = runtime_of(app).settings.url
        app.configure(url=MEMORY_URL)
        try:
            harness = cls(app)
            with harness._overrides:
                yield harness
        finally:
            app.configure(url=url)

    def drain(self, queues: Sequence[str] | None = None, **options: Any) -> draining.Drained:
        """Runs the app's due work, as `transit_redis.testing.drain` does."""
        return draining.drain(self.app, queues, **options)

    async def adrain(self, queues: Sequence[str] | None = None, **options: Any) -> draining.Drained:
        """The async form of `drain`."""
        return await draining.adrain(self.app, queues, **options)

    def override(self, provider: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        """Replaces a provider until the test ends, as `transit_redis.testing.override` does.

        Args:
            provider: The function that was given to `Depends`.
            replacement: The provider to use in its place.
        """
        self._overrides.enter_context(overriding.override(self.app, provider, replacement))

    def enqueued(self, task: Task[..., Any] | str | None = None) -> list[assertions.Enqueued]:
        """Lists the app's unfinished jobs, oldest first: those of `task`, or else all of them."""
        return assertions.enqueued(self.app, task)
