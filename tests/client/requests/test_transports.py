"""Round trips on blocking and asyncio connections."""

import asyncio

import pytest
import redis
import uvloop

from tests.support.waiting import wait_for
from transit_redis import App
from transit_redis.api.app import runtime_of
from transit_redis.client.network.pools import Borrow, RoundTrip, pack_command
from transit_redis.client.operations import arun, run

PING = ("PING",)


def trips(app, *steps):
    """Each step is a timeout and some commands. All use one connection."""
    client, replies = runtime_of(app).client, []
    connection = yield Borrow(client.links, client.topology.known(0), 10)
    try:
        for timeout, *commands in steps:
            replies += yield RoundTrip(connection, list(map(pack_command, commands)), timeout)
    finally:
        connection.give_back(connection)
    return replies


@pytest.fixture(params=["sync", "asyncio", "uvloop"])
def drive(request):
    loop = {"asyncio": asyncio, "uvloop": uvloop}.get(request.param)
    return (lambda operation: loop.run(arun(operation))) if loop else run


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
def test_a_cancelled_call_leaves_no_connection(start_server, realm, loop):
    server = start_server()

    async def cancel_calls(app):
        await app.aqueues()
        for _ in range(5):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(arun(trips(app, (30, ("BLPOP", realm, 30)))), 0.02)
        wait_for(lambda: server.redis.info("clients")["blocked_clients"] == 0, 10)

    with App(server.url, realm) as app:
        loop.run(cancel_calls(app))


def test_large_replies_and_errors_come_whole_and_in_order(real_app, drive):
    large = bytes(range(256)) * 4000
    first, error, last = drive(trips(real_app, (30, ("ECHO", large), ("NOTHING",), PING)))
    assert (first, type(error), last) == (large, redis.ResponseError, b"PONG")


def test_an_earlier_short_timeout_does_not_end_a_later_call(real_app, realm, drive):
    steps = (0.5, PING), (30, ("BLPOP", realm, 0.7))
    assert drive(trips(real_app, *steps)) == [b"PONG", None]


@pytest.mark.parametrize("earlier", [0.5, 3600])
def test_a_call_ends_at_its_own_timeout(real_app, realm, drive, earlier):
    with pytest.raises(TimeoutError):
        drive(trips(real_app, (earlier, PING), (0.7, ("BLPOP", realm, 30))))


def test_a_server_that_hangs_up_is_a_broken_connection(real_app, drive):
    with pytest.raises((redis.ConnectionError, ConnectionError)):
        drive(trips(real_app, (30, ("QUIT",), PING)))
