"""Who is served, with whose authority, and within which limits."""

import asyncio

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.interfaces.web.client import (
    FROM_OWN_PAGE,
    LOCAL,
    REMOTE,
    STRANGER,
    Page,
    bearer,
    refusal,
)
from tests.interfaces.web.shop import Account, create_app
from tests.interfaces.web.test_api import ADD, deposit
from transit_redis import App, Invalid
from transit_redis.testing import drain
from transit_redis.web import Web
from transit_worker.web import request, routes


def mounted(web, prefix="/ops/transit"):
    return Starlette(routes=[Mount(prefix, web)])


def every_request(client, job="a.0.default", pid="00000000ax1.0.default", call="a-1-b-a.0.default"):
    """A sound request for each route that needs a token, and its response."""
    bodies = {"/api/jobs": ADD, "/api/messages": deposit(pid), "/api/calls": deposit(pid)}
    bodies["/api/signals"] = {"job": job, "name": "go"}
    cursor = "9999999999999.0."
    forms = {
        "/queue": {"action": "pause", "name": "default"},
        "/jobs/*": {"action": "cancel"},
        "/processes/*": {"action": "retire"},
        "/bulk": {"action": "cancel", "queue": "default", "cursor": cursor},
        "/enqueue": {"task": "add", "args": "[1, 2]"},
        "/schedule": {"name": "nightly", "edit": "1", "every": "60"},
        "/schedules": {"action": "pause", "name": "nightly"},
    }
    queries = {"/queue": "?name=default", "/bulk": "?action=cancel", "/find": f"?text={pid}"}
    queries["/api/streams/*"] = "?after=end"  # Any other stream lasts as long as its job.
    for method, route, _, is_public in routes.ROUTES:
        is_of_a_job = any(word in route for word in ("job", "result", "steps", "streams"))
        subject = call if "calls" in route else job if is_of_a_job else pid
        path = route.replace("*", subject)
        if is_public:
            continue
        if method == "GET":
            yield route, client.get(path + queries.get(route, ""))
        else:
            body = {"json": bodies[route]} if route in bodies else {"data": forms.get(route)}
            yield f"POST {route}", client.post(path, headers=FROM_OWN_PAGE, **body)


def statuses(client, **subjects):
    return {response.status_code for _, response in every_request(client, **subjects)}


def contents(server, realm):
    return server.dump(f"transit:{realm}:*")


def fill(app):
    account = app.spawn(Account(notes=["classified"]), name="classified-name")
    account.send(Account.audit, "classified")
    app.enqueue("fail", ["classified"])
    app.named("classified-task").schedule(every=3600)()
    drain(app)
    job = app.enqueue("classified-task", ["classified"])
    return {"job": job.id, "pid": account.pid, "call": account.call(Account.deposit, 1).id}


@pytest.mark.parametrize("is_mounted", [False, True], ids=["standalone", "mounted"])
def test_an_open_realm_is_not_served_off_loopback(connect, shop, server, realm, is_mounted):
    subjects = fill(shop)
    asgi, root = (mounted(Web(shop)), "/ops/transit") if is_mounted else (Web(shop), "")
    before = contents(server, realm)
    for headers in ({}, {"Host": "localhost"}, bearer("transit_" + "a" * 43), bearer("?")):
        remote = connect(asgi, REMOTE + root, STRANGER, headers=headers)
        assert statuses(remote, **subjects) == {401}
    assert contents(server, realm) == before
    assert connect(asgi, LOCAL + root).post("/api/jobs", json=ADD).status_code == 202


def test_a_proxy_on_loopback_is_no_local_caller(connect, shop):
    web = Web(shop)

    def changed(**changes):
        return lambda scope, receive, send: web(scope | changes, receive, send)

    for client in [
        connect(web, headers={"X-Forwarded-For": STRANGER}),
        connect(web, headers={"X-Forwarded-Proto": "https"}),
        connect(web, headers={"Forwarded": f"for={STRANGER}"}),
        connect(web, headers={"Via": "1.1 proxy"}),
        connect(web, headers={"Host": "192.0.2.10"}),
        connect(web, peer=STRANGER),
        connect(changed(http_version="1.0")),
        connect(changed(client=None)),
        connect(changed(server=("/run/app.sock", None))),
        connect(changed(server=("192.0.2.10", 8700))),
        connect(Web(shop, hosts=["ops.example.com"])),
        connect(Web(shop, secured_only=True)),
    ]:
        assert refusal(client.get("/metrics")) == (401, "BadToken")
    for url, peer in [("http://localhost", "::1"), ("http://[::1]:1", "::ffff:127.0.0.1")]:
        assert connect(web, url, peer).get("/metrics").status_code == 200


@pytest.mark.parametrize("is_mounted", [False, True], ids=["standalone", "mounted"])
def test_a_flush_does_not_open_a_server(connect, start_server, is_mounted):
    server = start_server()
    with create_app(server.url) as owner, create_app(server.url) as app:
        token = owner.realm.secure()
        asgi, root = (mounted(Web(app)), "/ops/transit") if is_mounted else (Web(app), "")
        known = connect(asgi, REMOTE + root, STRANGER, headers=bearer(token))
        strangers = [connect(asgi, REMOTE + root, STRANGER), connect(asgi, LOCAL + root)]
        assert known.post("/api/jobs", json=ADD).status_code == 202

        server.redis.flushall()
        assert refusal(known.post("/api/jobs", json=ADD)) == (500, "HistoryLost")
        assert [statuses(client) for client in strangers] == [{401}, {401}]
        assert server.redis.dbsize() == 0

        with App(server.url) as anyone:
            job = anyone.enqueue("add", [1, 2]).id
            assert [statuses(client, job=job) for client in (known, *strangers)] == [{401}] * 3
            assert (anyone.job(job).status(), anyone.queues()[0].admitted) == ("queued", 1)


def test_a_token_makes_no_realm_and_a_local_caller_does(connect, shop, server, realm):
    web = Web(shop)
    assert refusal(connect(web, headers=bearer("any")).get("/metrics")) == (503, "NoRealm")
    assert contents(server, realm) == {}
    assert connect(web).post("/api/jobs", json=ADD).status_code == 202


def test_no_caller_borrows_the_servers_own_token(connect, shop, principal, server, realm):
    subjects, web = fill(shop), Web(shop)
    outsider = principal("outsider", "administer", queue="elsewhere")
    assert shop.principals.whoami() == "admin"
    before = contents(server, realm)
    for headers in ({}, bearer("wrong"), {"Authorization": "Bearer"}, {"Authorization": "Basic x"}):
        assert statuses(connect(web, headers=headers), **subjects) == {401}
    shown = set()
    for route, response in every_request(connect(web, headers=bearer(outsider)), **subjects):
        assert response.status_code in (200, 403, 404), route
        assert "classified" not in response.text, route
        shown |= {route} if response.status_code == 200 else set()
    lists = {"/", "/jobs", "/failures", "/schedules", "/processes", "/metrics"}
    assert shown == lists | {"/bulk", "/enqueue", "/schedule"}
    assert contents(server, realm) == before


def test_grants_decide_what_a_caller_may_do_and_which_buttons_they_get(connect, shop, principal):
    subjects, web = fill(shop), Web(shop)
    job, pid = subjects["job"], subjects["pid"]
    sender, reader, operator = (
        connect(web, REMOTE, STRANGER, headers=bearer(principal(right, right, queue="default")))
        for right in ("send", "read", "administer")
    )
    assert refusal(sender.post("/api/jobs", json=ADD | {"queue": "other"})) == (403, "NotGranted")
    unread = sender.post("/api/jobs?wait=30", json=ADD)
    assert (unread.status_code, "NotGranted" in unread.json()["note"]) == (202, True)
    assert refusal(sender.get(unread.headers["location"])) == (403, "NotGranted")
    assert sender.get(sender.post("/api/calls", json=deposit(pid)).headers["location"]).is_success
    assert refusal(sender.get(f"/api/states/{pid}")) == (403, "NotGranted")
    assert "is enqueued: " in Page(sender.get("/enqueue")).press(sender, task="any").text

    assert refusal(reader.post("/api/jobs", json=ADD)) == (403, "NotGranted")
    assert 'queue="default"' in reader.get("/metrics").text
    for path in ("/", f"/jobs/{job}", f"/processes/{pid}"):
        assert not Page(reader.get(path)).actions
        assert Page(operator.get(path)).actions
    assert (
        "lacks administer" in Page(operator.get(f"/jobs/{job}")).press(reader, "cancel", 403).text
    )

    shop.principals.remove("read")
    assert refusal(reader.get("/metrics")) == (401, "BadToken")


def test_a_grant_on_one_queue_cannot_hold_up_anothers_jobs(connect, shop, principal):
    billed = shop.task(lambda: None, name="bill", queue="billing", unique=True)
    narrow, clerk, wide = (
        connect(Web(shop), headers=bearer(principal(name, "send", **scope)))
        for name, scope in [
            ("narrow", {"queue": "default"}),
            ("clerk", {"queue": "billing"}),
            ("wide", {"everything": True}),
        ]
    )
    moved = {"task": "bill", "queue": "default"}
    for body in (moved, ADD | {"unique": "u"}, ADD | {"rate": "1/d"}):
        assert refusal(narrow.post("/api/jobs", json=body)) == (403, "NotGranted")
    Page(narrow.get("/enqueue")).press(narrow, status=403, **moved)
    assert shop.queues() == []
    assert clerk.post("/api/jobs", json={"task": "bill"}).json()["id"] == billed.enqueue().id
    assert wide.post("/api/jobs", json=ADD | {"unique": "u"}).status_code == 202


def test_a_read_only_server_changes_nothing(connect, shop, server, realm):
    subjects, client = fill(shop), connect(Web(shop, read_only=True))
    before = contents(server, realm)
    for route, response in every_request(client, **subjects):
        if route.startswith("POST"):
            assert (response.status_code, "read-only" in response.text) == (403, True), route
        else:
            assert response.is_success, route
            assert route.startswith("/bulk") or 'name="action"' not in response.text, route
    assert contents(server, realm) == before


def test_only_known_names_are_answered_to(connect, shop, principal):
    headers = bearer(principal("ann", "read", everything=True))
    client = connect(Web(shop, hosts=["Ops.example.com", "*.example.org"]), headers=headers)
    for host in (
        "ops.example.com",
        "OPS.example.com.:443",
        "a.example.org",
        "[::1]:80",
        "192.0.2.10",
    ):
        assert client.get("/metrics", headers={"Host": host}).status_code == 200, host
    for host in ("example.net", "ops.example.com.example.net", "localhost.example.net", "", "a@b"):
        for path in ("/metrics", "/health", "/"):
            assert client.get(path, headers={"Host": host}).status_code == 400, host


def test_a_write_from_another_site_is_refused(client, shop):
    pause = {"action": "pause", "name": "default"}
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:9000"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
    ):
        assert refusal(client.post("/api/jobs", json=ADD, headers=headers)) == (403, "CrossSite")
        assert client.post("/queue", data=pause, headers=headers).status_code == 403
        assert client.post("/sign-in", headers=headers).status_code == 403
    assert client.post("/queue", data=pause).status_code == 403
    assert client.get("/queue", params=pause).status_code == 404
    assert (shop.queues(), shop.resume("default")) == ([], False)
    client.post("/queue", data=pause, headers={"Origin": LOCAL})
    assert shop.resume("default")


def test_signing_in_keeps_the_token_for_pages_only(connect, shop, principal):
    token = principal("ann", "read", everything=True)
    client = connect(mounted(Web(shop)), f"{REMOTE}/ops/transit", STRANGER)
    form = Page(client.get("/jobs?status=failed"), 401).forms[0][1]

    def sign_in(token, **changes):
        data, headers = form | {"token": token} | changes, {"Origin": "https://192.0.2.10:8700"}
        return client.post("/sign-in", data=data, headers=headers, follow_redirects=False)

    assert "not a whole token" in Page(sign_in(token[:-1]), 401).text
    assert "does not know this token" in Page(sign_in("transit_" + "a" * 43), 401).text
    for elsewhere in ("//example.net", "/\\example.net", "https://example.net", "/a\r\nb"):
        assert sign_in(token, back=elsewhere).headers["location"] == "/ops/transit/"
    signed = sign_in(f" {token}\n")
    assert signed.headers["location"] == "/ops/transit/jobs?status=failed"
    cookie, *attributes = signed.headers["set-cookie"].split("; ")
    assert set(attributes) == {"HttpOnly", "Path=/ops/transit", "SameSite=lax", "Secure"}

    page = client.get("/", headers={"Cookie": cookie})
    assert ("ann Sign out" in Page(page).text, token in page.text) == (True, False)
    for path in ("/metrics", "/api/jobs/a.0.default"):
        assert refusal(client.get(path, headers={"Cookie": cookie})) == (401, "BadToken")
    shop.principals.rotate("ann")
    stale = client.get("/", headers={"Cookie": cookie})
    assert (stale.status_code, "Max-Age=0" in stale.headers["set-cookie"]) == (401, True)


def post_in_pieces(web, pieces, *headers):
    """Returns the status, and how many pieces were taken. After the last, nothing comes."""
    sent, taken = [], []
    scope = {"type": "http", "method": "POST", "path": "/api/jobs", "query_string": b""}
    scope |= {"client": ("127.0.0.1", 1), "server": ("127.0.0.1", 2)}

    async def receive():
        if len(taken) == len(pieces):
            await asyncio.Future()
        taken.append(pieces[len(taken)])
        return {"type": "http.request", "body": taken[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(web(scope | {"headers": [(b"host", b"localhost"), *headers]}, receive, send))
    return sent[0]["status"], len(taken)


def test_a_body_is_read_no_further_than_its_limits(connect, shop, monkeypatch):
    web, pieces = Web(shop, max_body=2000, max_wait=1), [b" " * 1000] * 100
    assert post_in_pieces(web, pieces) == (413, 3)
    assert post_in_pieces(web, pieces, (b"content-length", b"2001")) == (413, 0)
    assert post_in_pieces(Web(shop, secured_only=True), pieces) == (401, 0)
    client, json = connect(web), {"Content-Type": "application/json"}
    assert client.post("/api/jobs", content='{"task": "a"}'.ljust(2000), headers=json).is_success
    assert "from 0 to 1 seconds" in client.post("/api/jobs?wait=2", json=ADD).text
    monkeypatch.setattr(request, "_BODY_SECONDS", 0.05)
    assert post_in_pieces(web, pieces[:1]) == (408, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"hosts": ["https://ops.example.com"]},
        {"read_only": "no"},
        {"max_body": 0},
        {"max_wait": -1},
        {"prefix": "transit"},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused(shop, options):
    with pytest.raises(Invalid):
        Web(shop, **options)
