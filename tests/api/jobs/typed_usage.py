"""Input for mypy, never run. Strict mode reports an `ignore` that silences nothing."""

from collections.abc import Iterator
from typing import assert_type

from transit_redis import App, Depends, Failure, Job, Rate, Request, current_job

app = App("memory://")


@app.task
def resize(path: str, width: int = 640) -> str:
    return path


@app.task(retries=1)
async def fetch(url: str, *, limit: int = 1) -> bytes:
    return b""


@app.task
async def ping() -> bool:
    return True


@app.task(name="count", queue="bulk")
def count(text: str) -> int:
    return 0


@app.declare(name="images.crop")
def crop(path: str) -> float:
    raise NotImplementedError


def factor() -> Iterator[int]:
    yield 2


@app.task
def report(failure: Failure) -> None: ...


@app.task(limits=[Rate("1/s")], retry_on=OSError, on_failure=report)
def scale(number: int, by: int = Depends(factor)) -> int:
    return number * by


@app.batch(size=8)
def lengths(texts: list[str], by: int = Depends(factor)) -> list[int | ValueError]:
    return [by * len(text) for text in texts]


async def accepted() -> None:
    assert_type(scale.enqueue(1), Job[int])
    assert_type(lengths.enqueue("a"), Job[int])
    assert_type(Depends(factor), int)
    assert_type(resize("a"), str)
    assert_type(resize.enqueue("a", width=1), Job[str])
    assert_type(resize.enqueue("a").result(), str)
    assert_type(await (await resize.aenqueue("a")).aresult(), str)
    assert_type(resize.enqueue_many([("a",)]), list[Job[str]])
    assert_type(resize.using(delay=1).using(queue="bulk").enqueue("a"), Job[str])
    assert_type(resize.prepare("a"), Request[Job[str]])
    assert_type(await fetch("a"), bytes)
    assert_type(await fetch.using(delay=1)("a"), bytes)
    assert_type(await fetch.using(delay=1).aenqueue("a", limit=2), Job[bytes])
    assert_type(ping.enqueue(), Job[bool])
    assert_type(count.enqueue("a"), Job[int])
    assert_type(crop.enqueue("a"), Job[float])
    assert_type(current_job().enqueue(resize, "a", width=1), Job[str])
    assert_type(current_job().enqueue(fetch.using(key=lambda url: url), "a"), Job[bytes])
    assert_type(next(app.as_completed([count.enqueue("a")])), Job[int])
    resize.schedule(cron="@daily", tz="Europe/Berlin")("a", width=1)


async def rejected() -> None:
    lengths.enqueue(["a"])  # type: ignore[arg-type]
    resize(1)  # type: ignore[arg-type]
    resize.enqueue(1)  # type: ignore[arg-type]
    resize.enqueue()  # type: ignore[call-arg]
    resize.enqueue("a", height=1)  # type: ignore[call-arg]
    resize.prepare(1)  # type: ignore[arg-type]
    await resize.aenqueue("a", "wide")  # type: ignore[arg-type]
    await resize.aprepare(1)  # type: ignore[arg-type]
    resize.using(delay=1).enqueue(1)  # type: ignore[arg-type]
    resize.using(dleay=1)  # type: ignore[call-arg]
    resize.using(retries="3")  # type: ignore[arg-type]
    fetch.enqueue("a", limit="2")  # type: ignore[arg-type]
    await fetch(1)  # type: ignore[arg-type]
    ping.enqueue(1)  # type: ignore[call-arg]
    count.enqueue(1)  # type: ignore[arg-type]
    crop.enqueue(1)  # type: ignore[arg-type]
    app.task(retrys=1)  # type: ignore[call-overload]
    app.enqueue("task", priority="high")  # type: ignore[arg-type]
    resize.schedule(every=60)(1)  # type: ignore[arg-type]
    resize.schedule(every=60)()  # type: ignore[call-arg]
    resize.schedule(every="1h")  # type: ignore[arg-type]
    resize.using(rate=100)  # type: ignore[arg-type]
    current_job().enqueue(resize, 1)  # type: ignore[arg-type]
    current_job().enqueue(resize, "a", height=1)  # type: ignore[call-arg]
