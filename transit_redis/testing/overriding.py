"""Replaces the providers of `Depends` in a test."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from transit_redis.api.app import App, runtime_of
from transit_redis.core.errors import Invalid
from transit_redis.core.values.sizes import short_repr


@contextlib.contextmanager
def override(
    app: App, provider: Callable[..., Any], replacement: Callable[..., Any]
) -> Iterator[None]:
    """Replaces a provider for the length of a `with` block, in all of an app's tasks and providers.

    Args:
        app: The app under test.
        provider: The function that was given to `Depends`.
        replacement: The provider to use in its place. It may be of another form, such as a sync
            function for an async generator.

    Raises:
        Invalid: `provider` or `replacement` is not a function.
    """
    for given in (provider, replacement):
        if not callable(given):
            raise Invalid(
                f"override takes two providers, and {short_repr(given)} is not one. For a value, "
                "give `lambda: value`."
            )
    providers = runtime_of(app).providers
    earlier, providers.overrides = (
        providers.overrides,
        {**providers.overrides, provider: replacement},
    )
    try:
        yield
    finally:
        providers.overrides = earlier
