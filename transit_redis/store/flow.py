"""Operations without I/O, and the two drivers that run them.

An operation is a generator, a `Flow`. It yields each effect that it needs, and is sent the effect's
result or has its error thrown in. `run` performs effects by blocking, and `arun` on asyncio.
"""

import asyncio
import concurrent.futures
import time
from collections.abc import Awaitable, Generator
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Effect(Protocol):
    def perform(self) -> Any: ...

    def aperform(self) -> Awaitable[Any]: ...


Flow: TypeAlias = Generator[Effect, Any, T]


def run(flow: Flow[T]) -> T:
    try:
        effect = next(flow)
        while True:
            try:
                result = effect.perform()
            except Exception as error:
                effect = flow.throw(error)
            else:
                effect = flow.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        flow.close()


async def arun(flow: Flow[T]) -> T:
    try:
        effect = next(flow)
        while True:
            try:
                result = await effect.aperform()
            except Exception as error:
                effect = flow.throw(error)
            else:
                effect = flow.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        flow.close()


class Pause(NamedTuple):
    seconds: float

    def perform(self) -> None:
        time.sleep(self.seconds)

    async def aperform(self) -> None:
        await asyncio.sleep(self.seconds)


class Wait(NamedTuple):
    """Until another thread completes `signal`, or for `seconds` at most."""

    signal: "concurrent.futures.Future[None]"
    seconds: float

    def perform(self) -> None:
        concurrent.futures.wait([self.signal], self.seconds)

    async def aperform(self) -> None:
        await asyncio.wait([asyncio.wrap_future(self.signal)], timeout=self.seconds)
