"""`Depends` and async middleware under `drain`. tests/worker/test_providers.py has the runners."""

import asyncio
import contextvars
from typing import Annotated

import fastapi
import pytest

from transit_redis import Depends, Invalid, JobFailed, current_job, testing
from transit_redis.testing import drain

KINDS = ["sync", "async"]


@pytest.fixture
def app(real_app):
    return real_app


@pytest.fixture
def log():
    return []


def provider_of(kind, log, name, inner=None):
    """A provider that yields its name after the inner one's, and logs what happens to it."""

    default = Depends(inner) if inner else ""

    def sync(before=default):
        log.append(f"open {name}")
        try:
            yield before + name
        except BaseException as error:
            log.append(f"{name} saw {type(error).__name__}")
            raise
        log.append(f"close {name}")

    async def asynchronous(before=default):
        log.append(f"open {name}")
        try:
            await asyncio.sleep(0)
            yield before + name
        except BaseException as error:
            log.append(f"{name} saw {type(error).__name__}")
            raise
        await asyncio.sleep(0)
        log.append(f"close {name}")

    return sync if kind == "sync" else asynchronous


def handler_of(app, kind, provider, body=lambda value: value, scope="job", **options):
    def sync(number: int, value=Depends(provider, scope=scope)):
        return body(value)

    async def asynchronous(number: int, value=Depends(provider, scope=scope)):
        return body(value)

    return app.task(name="handler", **options)(sync if kind == "sync" else asynchronous)


@pytest.mark.parametrize("handler", KINDS)
@pytest.mark.parametrize("outer", KINDS)
@pytest.mark.parametrize("inner", KINDS)
def test_providers_of_any_kind_open_in_order_and_see_the_exception(app, log, handler, outer, inner):
    def fail_once(value):
        if current_job().attempt == 1:
            raise KeyError
        return value

    provider = provider_of(outer, log, "b", provider_of(inner, log, "a"))
    job = handler_of(app, handler, provider, fail_once, backoff=0).enqueue(1)
    drain(app)
    assert job.result() == "ab"
    opening = ["open a", "open b"]
    assert log == [*opening, "b saw KeyError", "a saw KeyError", *opening, "close b", "close a"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_provider_is_closed_for_a_sleep_and_opened_again(app, log, kind):
    testing.clock(app)
    job = handler_of(app, "sync", provider_of(kind, log, "a"), lambda _: current_job().sleep(60))
    job = job.enqueue(1)
    drain(app, fast_forward=True)
    assert job.status() == "succeeded"
    assert [each.split()[0] for each in log] == ["open", "a", "open", "close"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_runners_provider_is_opened_once_and_only_if_needed(app, log, kind):
    task = handler_of(app, "sync", provider_of(kind, log, "a"), scope="runner", queue="model")
    app.task(name="other")(lambda: None).enqueue()
    drain(app, queues=["default"])
    assert log == []
    task.enqueue_many([(1,), (2,)])
    assert drain(app).succeeded == 2
    assert log == ["open a", "close a"]


def test_a_provider_that_several_parameters_name_is_called_once(app, log):
    shared = provider_of("sync", log, "a")

    @app.task
    def both(one: Annotated[str, Depends(shared)], number: int, other=Depends(shared)):
        return [one, number, other]

    job = both.enqueue(7)
    drain(app)
    assert (job.result(), log) == (["a", 7, "a"], ["open a", "close a"])


def test_fastapis_depends_works_in_a_task_and_in_a_provider(app):
    def outer(inner: Annotated[int, fastapi.Depends(lambda: 2)]):
        return 3 * inner

    @app.task
    def task(value: Annotated[int, fastapi.Depends(outer)], number):
        return value * number

    job = task.enqueue(7)
    drain(app)
    assert job.result() == 42


def test_callers_cannot_give_an_injected_argument_except_in_a_direct_call(app, log):
    task = handler_of(app, "sync", provider_of("sync", log, "a"))
    for args, kwargs in [((1, "mine"), {}), ((1,), {"value": "mine"})]:
        with pytest.raises(Invalid):
            task.enqueue(*args, **kwargs)
    assert (task(1, value="mine"), log) == ("mine", [])
    assert (task(1), log) == ("a", ["open a", "close a"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_clean_up_fails_the_attempt_and_no_exception_is_swallowed(app, kind):
    def commit():
        try:
            yield
        except KeyError:
            return
        raise OSError("commit")

    errors = iter([None, KeyError("handler")])

    def body(_):
        if error := next(errors):
            raise error

    jobs = handler_of(app, kind, commit, body, retries=0).enqueue_many([(1,), (2,)])
    drain(app)
    for job, name in zip(jobs, ["OSError", "KeyError"], strict=True):
        with pytest.raises(JobFailed, match=name):
            job.result()


def test_an_override_reaches_nested_providers_and_ends_with_its_block(app, log):
    inner = provider_of("async", log, "a")
    task = handler_of(app, "sync", provider_of("sync", log, "b", inner))
    with testing.override(app, inner, lambda: "fake "):
        first = task.enqueue(1)
        drain(app)
    second = task.enqueue(1)
    drain(app)
    assert (first.result(), second.result()) == ("fake b", "ab")


def test_a_provider_that_cannot_work_is_refused_at_the_definition(app):
    def per_job(): ...

    for provider, scope, words in [
        (lambda needed: 1, "job", "needed"),
        (lambda value=Depends(per_job): 1, "runner", "per_job"),
        (per_job, "worker", "scope"),
        (7, "job", "7"),
    ]:
        with pytest.raises(Invalid, match=words):
            handler_of(app, "sync", provider, scope=scope)


@pytest.mark.parametrize("kind", KINDS)
def test_async_middleware_is_inside_sync_middleware_and_outside_providers(app, log, kind):
    tenant = contextvars.ContextVar("tenant")

    @app.middleware
    async def inner(step):
        await asyncio.sleep(0)
        log.append(f"async {step.kind}")
        token = tenant.set("t")
        yield
        tenant.reset(token)
        log.append("async end")

    @app.middleware
    def outer(step):
        if step.kind == "run":
            log.append("sync run")
        yield

    job = handler_of(app, kind, provider_of("sync", log, "a"), lambda _: tenant.get()).enqueue(1)
    drain(app, raise_errors=True)
    assert (job.result(), log) == ("t", ["sync run", "async run", "open a", "close a", "async end"])
