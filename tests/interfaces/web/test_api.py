"""Jobs and processes over HTTP. Each reply is also checked against the OpenAPI document."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from openapi_spec_validator import validate

from tests.interfaces.web.client import bearer, refusal
from tests.interfaces.web.shop import Account
from tests.support.waiting import wait_for
from transit_redis import App
from transit_redis.core.options import Options
from transit_redis.testing import drain
from transit_redis.web import Web
from transit_worker.web import openapi, routes

ADD = {"task": "add", "args": [2], "kwargs": {"b": 3}}
JSON = {"Content-Type": "application/json"}


def deposit(process, amount=5, **more):
    return {"process": process, "method": "deposit", "args": [amount], **more}


def while_draining(app, request):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(request)
        wait_for(lambda: drain(app) and waiting.done())
    return waiting.result()


def test_a_job_is_enqueued_and_its_status_and_result_are_read(client, shop):
    admitted = client.post("/api/jobs", json=ADD)
    job, result = admitted.json()["id"], admitted.headers["location"]
    assert (admitted.status_code, admitted.json()) == (202, {"id": job, "status": "pending"})
    assert client.get(f"/api/jobs/{job}").json()["status"] == "queued"
    assert client.get(result, params={"wait": 0.05}).status_code == 202
    drain(shop)
    assert client.get(result).json() == {"id": job, "status": "succeeded", "result": 5}
    (attempt,) = client.get(f"/api/jobs/{job}").json()["attempts"]
    assert attempt["outcome"] == "succeeded"


def test_one_request_can_enqueue_and_wait(client, shop):
    done = while_draining(shop, lambda: client.post("/api/jobs?wait=30", json=ADD))
    assert (done.status_code, done.json()["result"]) == (200, 5)
    failed = while_draining(shop, lambda: client.post("/api/jobs?wait=30", json={"task": "fail"}))
    body = failed.json()
    assert (*refusal(failed), body["status"], body["type"]) == (
        *(424, "JobFailed"),
        *("failed", "ValueError"),
    )
    assert "the card was declined" in body["traceback"]
    assert refusal(client.get(f"/api/results/{body['id']}")) == (424, "JobFailed")


def test_options_travel_with_the_job(client, shop):
    first = client.post("/api/jobs", json=ADD | {"queue": None}).json()["id"]
    options = {"queue": "bulk", "priority": 9, "at": "2090-01-31T10:00:00+01:00", "key": 7}
    info = shop.job(client.post("/api/jobs", json=ADD | options).json()["id"]).info()
    assert (info.queue, info.priority, info.key) == ("bulk", 9, "7")
    assert info.scheduled_at.isoformat() == "2090-01-31T09:00:00+00:00"
    later = client.post("/api/jobs", json=ADD | {"after": [first]}).json()["id"]
    assert shop.job(later).status() == "waiting"


def test_the_api_has_every_option_of_the_library():
    own = {"task", "args", "kwargs"}
    # The first is a header. The others hold Python objects, which JSON cannot carry.
    absent = {"idempotency_key", "limits", "on_failure", "retry_on"}
    assert openapi.NEW_JOB["properties"].keys() - own == Options.__annotations__.keys() - absent


@pytest.mark.parametrize("has_code", [True, False])
def test_values_are_the_nearest_that_json_has(connect, shop, server, realm, has_code):
    client = connect(Web(shop if has_code else App(server.url, realm)))
    parcel = {"size": "large", "weight": "2.5"}
    job = client.post("/api/jobs", json={"task": "weigh", "args": [parcel]}).json()["id"]
    info = shop.job(job).info()
    assert (info.queue, info.priority) == (("post", 7) if has_code else ("default", 0))
    drain(shop)
    assert client.get(f"/api/results/{job}").json()["result"] == {
        "parcel": parcel,
        "at": "2030-01-31T09:00:00+00:00",
        "took": 1.5,
        "label": "/wA=",
        "odd": ["nan", "0x1" + "0" * 5000, "\udcff"],
        "[1, 2]": [3],
    }


@pytest.mark.parametrize("queue", ["a/b", "../x?y#z", "100% é", "%2F"])
def test_an_id_works_whatever_its_queue_is_called(client, queue):
    admitted = client.post("/api/jobs", json=ADD | {"queue": queue})
    assert client.get(admitted.headers["location"]).json()["id"] == admitted.json()["id"]


def test_bad_input_is_named_and_admits_nothing(client, shop):
    for body, words in [
        (b"", "not JSON"),
        (b'{"task": "add" 1}', "column 16"),
        (b'{"task": "\xff"}', "not JSON"),
        (b'{"task": "add", "args": [NaN, 1e999]}', "not a finite number"),
        (b"[" * 100_000, "nested too deeply"),
        ([ADD], "a JSON object"),
        ({}, "no 'task'"),
        ({"task": 5}, "printable text"),
        ({"task": "process:Account"}, "marks a process"),
        (ADD | {"args": "2"}, "args must be an array"),
        (ADD | {"kwargs": []}, "kwargs must be an object"),
        (ADD | {"args": []}, "do not fit add"),
        (ADD | {"countdown": 5}, "Did you mean 'delay'?"),
        (ADD | {"priority": 1000}, "from -100 to 100"),
        (ADD | {"at": "2090-01-31T10:00"}, "must be an instant"),
        (ADD | {"expires": "soon"}, "must be an instant"),
        (ADD | {"queue": "\udcff"}, "printable text"),
        (ADD | {"idempotency_key": "k"}, "in the header"),
    ]:
        content = body if isinstance(body, bytes) else json.dumps(body)
        response = client.post("/api/jobs", content=content, headers=JSON)
        assert refusal(response) == (400, "Invalid")
        assert words in response.json()["message"]
    for query in ("wait=31", "wait=-1", "wait=nan", "wait=", "timeout=5"):
        assert refusal(client.post(f"/api/jobs?{query}", json=ADD)) == (400, "Invalid")
    for key in ("", "k" * 256):
        response = client.post("/api/jobs", json=ADD, headers={"Idempotency-Key": key})
        assert refusal(response) == (400, "Invalid")
    deep = '{"task": "any", "args": %s}' % ("[" * 200 + "]" * 200)
    assert refusal(client.post("/api/jobs", content=deep, headers=JSON)) == (413, "TooLarge")
    assert refusal(client.post("/api/jobs", data={"task": "add"})) == (415, "NotJson")
    assert shop.queues() == []


def test_no_field_of_any_type_gets_a_server_error(client, shop):
    pid = shop.spawn(Account()).pid
    for path, sound, schema in [
        ("/api/jobs", ADD, openapi.NEW_JOB),
        ("/api/calls", deposit(pid), openapi.NEW_MESSAGE),
    ]:
        for field in schema["properties"]:
            for value in (True, -1, 10**400, 0.5, "", "\udcff", [[]], {"id": 1}):
                response = client.post(
                    path, content=json.dumps(sound | {field: value}), headers=JSON
                )
                assert response.status_code in (202, 400, 404), (field, value, response.text)


def test_a_body_as_windows_saves_it_is_read(client):
    for encoding in ("utf-8-sig", "utf-16"):
        content = json.dumps(ADD, indent=1).replace("\n", "\r\n").encode(encoding)
        assert client.post("/api/jobs", content=content, headers=JSON).status_code == 202


def test_what_is_not_there_is_not_found(client, shop):
    job = shop.enqueue("add", [1, 2]).id
    for path in ("jobs", "results", "calls", "processes", "states"):
        for subject in ("", "nonsense", f"0{job}", "abc.200.default", "a-1-b-abc.0.default"):
            assert client.get(f"/api/{path}/{subject}").status_code in (404, 410), (path, subject)
    assert refusal(client.post("/api/messages", json=deposit("nobody"))) == (404, "NotFound")
    assert refusal(client.get("/api/other")) == (404, "NoSuchPath")
    wrong = client.delete("/api/jobs")
    assert (*refusal(wrong), wrong.headers["allow"]) == (405, "BadMethod", "POST")


@pytest.mark.parametrize("has_code", [True, False])
def test_a_process_is_sent_to_called_and_read(connect, shop, server, realm, has_code):
    client = connect(Web(shop if has_code else App(server.url, realm)))
    pid = shop.spawn(Account(), name="account/1").pid
    sent = client.post("/api/messages", json=deposit("account/1"))
    assert (sent.status_code, sent.json()) == (202, {"pid": pid, "position": 1})
    assert client.post("/api/messages", json=deposit(pid, delay=60)).json()["position"] is None
    reply = client.post("/api/calls", json=deposit(pid, 2)).headers["location"]
    assert client.get(reply).status_code == 202
    answered = while_draining(shop, lambda: client.post("/api/calls?wait=30", json=deposit(pid, 1)))
    assert (client.get(reply).json()["result"], answered.json()["result"]) == (7, 8)
    state = {"balance": 8, "notes": []}
    assert client.get("/api/states/account/1").json() == {"pid": pid, "state": state}
    assert client.get(f"/api/processes/{pid}").json()["consumed"] == 3


def test_a_rejection_and_a_retirement_have_statuses_of_their_own(client, shop):
    account = shop.spawn(Account(3))
    body = deposit(account.pid, method="withdraw")
    rejected = while_draining(shop, lambda: client.post("/api/calls?wait=30", json=body))
    assert (*refusal(rejected), rejected.json()["type"]) == (422, "Reject", "Overdrawn")
    assert rejected.json()["args"] == ["not enough money", 3]
    unread = client.post("/api/calls", json=body).headers["location"]
    account.retire()
    drain(shop)
    assert refusal(client.get(unread)) == (410, "Retired")
    assert refusal(client.post("/api/messages", json=body)) == (410, "Retired")


@pytest.mark.parametrize("path", ["/api/jobs", "/api/messages", "/api/calls"])
def test_a_key_admits_once_and_each_principal_has_its_own(connect, shop, principal, path):
    account = shop.spawn(Account())
    body = ADD if path == "/api/jobs" else deposit(account.pid)
    other = body | {"args": [6]}
    ann, bob = (
        connect(
            Web(shop),
            headers={"Idempotency-Key": "k"} | bearer(principal(n, "send", queue="default")),
        )
        for n in ("ann", "bob")
    )
    first = ann.post(path, json=body)
    assert (first.status_code, ann.post(path, json=body).json()) == (202, first.json())
    assert refusal(ann.post(path, json=other)) == (409, "Conflict")
    second = bob.post(path, json=other)
    assert second.status_code == 202
    assert second.json() != first.json()
    drained = drain(shop)
    assert drained.succeeded + drained.turns == 2


def test_a_reply_is_not_for_another_sender(connect, shop, principal):
    account = shop.spawn(Account())
    ann, bob = (bearer(principal(name, "send", process=account)) for name in ("ann", "bob"))
    client = connect(Web(shop))
    reply = client.post("/api/calls", json=deposit(account.pid), headers=ann).headers["location"]
    drain(shop)
    assert client.get(reply, headers=ann).json()["result"] == 5
    assert refusal(client.get(reply, headers=bob)) == (403, "NotGranted")


def test_the_openapi_document_is_valid_and_has_every_operation(client):
    document = client.get("/api/openapi.json").json()
    validate(document)
    described = {
        (method.upper(), path.partition("{")[0])
        for path, operations in document["paths"].items()
        for method in operations
    }
    assert described == {
        (route.method, route.path.removesuffix("*"))
        for route in routes.ROUTES
        if route.path.startswith("/api/") and not route.is_public
    }
