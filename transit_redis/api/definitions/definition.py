"""A task's name, function, signature and options, as its decorator gave them."""

from collections.abc import Callable
from typing import Any

from transit_redis.api.definitions.redefinition import Origin
from transit_redis.api.injection.providers import Providers
from transit_redis.core.declarations import Level
from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.functions.depends import Injected, injected_parameters
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.options import Checked
from transit_redis.store.exchange import BatchTerms


class Definition:
    """What all the `using` variants of a task share. A declared task has no function yet."""

    def __init__(
        self,
        name: str,
        signature: Signature,
        declared: Checked,
        batch_terms: BatchTerms | None = None,
    ) -> None:
        self.name = name
        self.signature = signature
        self.options = declared
        self.level = Level.of(declared)
        """How much of the options a worker must apply to the task's jobs by name."""
        self.function: Callable[..., Any] | None = None
        self.injected: tuple[Injected, ...] = ()
        """The function's parameters that `Depends` fills."""
        self.batch_terms = batch_terms
        """None unless the function is a batch handler."""
        self.is_async = False
        """Whether the function runs on the runner's event loop. If not, it runs in a thread."""
        self.implemented_by: Origin | None = None
        """Where the function of a declared task came from."""
        self.inputs_wanted = 4
        """For a process class, how many inputs a claim should fetch."""

    def implement(self, function: Callable[..., Any]) -> None:
        if callables.is_generator(function) or callables.is_async_generator(function):
            raise Invalid(f"{self.name} is a generator, whose body would never run. Return a list.")
        injected = injected_parameters(function)
        Providers().in_order(injected)  # Refuses providers that no job could ever open.
        self.injected = injected
        self.function = function
        self.is_async = callables.is_async(function)
