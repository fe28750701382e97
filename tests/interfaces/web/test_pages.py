"""What the dashboard's pages say, and what their forms do."""

from datetime import timedelta

import pytest

from tests.interfaces.web.client import FROM_OWN_PAGE, LOCAL, Page
from tests.interfaces.web.shop import Account, create_app
from tests.interfaces.web.test_auth_and_limits import mounted
from transit_redis import NotFound
from transit_redis.api.admin import bulk
from transit_redis.testing import clock, drain
from transit_redis.web import Web
from transit_worker.web.pages import jobs, processes

MARKUP = '"><blink onclick=x>{{7*7}}&amp;/../%41#?'


def crawl(client, root=""):
    """Every page that links lead to."""
    pages, waiting = {}, [f"{root}/"]
    while waiting:
        if (link := waiting.pop().partition("#")[0]) not in pages:
            assert link.startswith(f"{root}/"), link
            response = client.get(LOCAL + link)
            assert "script-src 'self'" in response.headers["content-security-policy"]
            pages[link] = page = Page(response)
            assert all(address.startswith(f"{root}/") for address, _ in page.forms)
            is_a_variant = link.startswith((f"{root}/jobs?", f"{root}/bulk?"))
            waiting += [each for each in page.links if not (is_a_variant and "?" in each)]
    return pages


def test_an_empty_realm_has_every_page(client):
    pages = crawl(client)
    assert "Nothing is stuck" in pages["/"].text
    assert {"/jobs", "/failures", "/workers", "/schedules", "/processes", "/doctor"} < pages.keys()


def test_users_text_stays_text_and_links_work_under_any_prefix(connect, shop, caplog):
    caplog.set_level("CRITICAL", "transit")  # pytest-xdist cannot report a lone surrogate.
    shop.task(lambda text: text, name=MARKUP, queue=MARKUP).schedule(every=60, name=MARKUP)(MARKUP)
    text = f"{MARKUP}\x1b[31m\u202e\udcff"
    failed = shop.enqueue("fail", [text], queue=MARKUP, key=MARKUP)
    echoed = shop.enqueue(MARKUP, [{text: text}])
    account = shop.spawn(Account(notes=[text]), name=MARKUP)
    account.send(Account.audit, text)
    drain(shop)
    shop.enqueue(f"missing {MARKUP}", queue=MARKUP)
    drain(shop)
    shop.pause(MARKUP)

    client = connect(mounted(Web(shop), "/a b"))
    pages = crawl(client, "/a%20b")
    for link, page in pages.items():
        if "/static/" not in link:
            assert not {"blink", "@onclick", "@style"} & page.tags, link
            assert page.text.isprintable(), link
    for start in (
        "",
        "queue?",
        "jobs",
        "jobs/",
        "failures",
        "schedules",
        "processes",
        "processes/",
    ):
        shown = [page.text for link, page in pages.items() if link.startswith(f"/a%20b/{start}")]
        assert any(MARKUP in each for each in shown), start
    for subject in (failed.id, echoed.id, MARKUP):
        found = Page(client.get("/a b/find", params={"text": subject}))
        assert f"{MARKUP}\\" in found.text
        assert "\\u202e" in found.text
    assert "blink" not in Page(client.get(f"/a b/jobs?status={MARKUP}"), 400).tags
    resumed = Page(client.get("/a b/queue", params={"name": MARKUP}))
    resumed.forms = resumed.forms[:1]
    assert "has resumed" in resumed.press(client, "resume").text
    assert not shop.resume(MARKUP)


def test_a_prefix_can_be_named_for_a_proxy_that_keeps_it_or_takes_it_off(connect, shop):
    client = connect(Web(shop, prefix="/ops/"))
    for path in ("/ops", "/ops/jobs", "/jobs"):
        assert all(link.startswith("/ops/") for link in Page(client.get(path)).links)
    assert client.get("/ops/api/openapi.json").json()["servers"] == [{"url": "/ops"}]


def test_the_overview_says_what_is_stuck_and_a_queue_is_paused_and_resumed(client, shop):
    time = clock(shop)
    shop.named("add").enqueue_many([(1, 2)] * 3)
    time.advance(300)
    page = Page(client.get("/"))
    assert "1 thing needs attention No worker serves the queue 'default'" in page.text
    assert "default 3 5 min 0 0 0 0" in page.text
    assert "is paused, with 3 jobs queued" in page.press(client, "pause").text
    assert shop.queues()[0].paused
    page = Page(client.get("/queue?name=default"))
    page.forms = page.forms[:1]
    assert "has resumed" in page.press(client, "resume").text
    assert not shop.queues()[0].paused
    assert "has resumed" not in Page(client.get("/")).text


def test_a_job_shows_each_attempt_and_is_retried_cancelled_and_deleted(client, shop):
    job = shop.enqueue("fail", ["no stock"], {"kind": "KeyError"}, retries=1, backoff=0)
    drain(shop)
    page = Page(client.get(f"/jobs/{job.id}"))
    assert page.text.count("Traceback (most recent call last)") == 2
    for words in ("Attempt 1 error", "Attempt 2 error", '[ "no stock" ]', '"kind": "KeyError"'):
        assert words in page.text
    assert page.actions == ["retry", "delete"]
    page = page.press(client, "retry")
    assert (job.status(), page.actions) == ("queued", ["signal", "cancel"])
    page = page.press(client, "cancel")
    assert job.status() == "cancelled"
    assert "The job is deleted" in page.press(client, "delete").text
    with pytest.raises(NotFound):
        job.status()
    assert "There is no job" in page.press(client, "retry", 404).text


def test_a_result_is_shown_and_a_long_value_is_cut(client, shop):
    job = shop.enqueue("add", ["x" * 30_000, "y"])
    drain(shop)
    assert "... and 10,003 more characters" in Page(client.get(f"/jobs/{job.id}")).text


def test_arguments_that_no_longer_fit_hide_nothing_else(client, real_app):
    job = real_app.enqueue("add", [1])
    assert "do not fit add" in Page(client.get(f"/jobs/{job.id}")).text


def test_jobs_are_filtered_and_paged(client, shop, monkeypatch):
    monkeypatch.setattr(jobs, "_PAGE", 2)
    wanted = {job.id for job in shop.named("add").enqueue_many([(1, 2)] * 5)}
    shop.enqueue("add", [1, 2], delay=60)
    shop.enqueue("fail")
    seen, links = [], ["/jobs?status=queued&task=add&queue=&key="]
    while links:
        page = Page(client.get(links[0]))
        seen += [link.removeprefix("/jobs/") for link in page.links if link.startswith("/jobs/")]
        links = [link for link in page.links if "cursor=" in link]
    assert sorted(seen) == sorted(wanted)
    assert "is not a cursor" in Page(client.get("/jobs?cursor=x"), 400).text


def test_failures_are_grouped_and_a_sample_says_so(client, shop, monkeypatch):
    shop.named("fail").enqueue_many([("old", "KeyError")] * 2)
    drain(shop)
    shop.named("fail").enqueue_many([(f"order {n}",) for n in range(3)])
    drain(shop)
    whole = Page(client.get("/failures")).text
    assert whole.index("3 ValueError in fail order") < whole.index("2 KeyError in fail 'old'")
    assert "sample" not in whole
    monkeypatch.setattr(jobs, "_FAILURES_READ", 3)
    page = Page(client.get("/failures"))
    assert "This is a sample: it groups the latest 3 of 5" in page.text
    (further,) = [link for link in page.links if "cursor=" in link]
    assert "2 KeyError" in Page(client.get(further)).text


def test_a_groups_button_acts_on_that_group_alone_in_steps(client, shop, monkeypatch):
    monkeypatch.setattr(bulk, "JOBS_PER_STEP", 2)
    group = shop.named("fail").enqueue_many([("a",)] * 5)
    others = [shop.enqueue("fail", ["ValueError", "KeyError"]), shop.enqueue("fail", queue="post")]
    drain(shop)
    links = Page(client.get("/failures")).links
    page = Page(
        client.get(next(each for each in links if "action=retry" in each and "task" in each))
    )
    assert "There are at most 6" in page.text
    assert {job.status() for job in group} == {"failed"}
    page = page.press(client, "retry")
    assert "2 jobs retried so far" in page.text
    while page.actions:
        page = page.press(client, "retry")
    assert "5 jobs retried" in page.text
    assert [job.status() for job in group + others] == ["queued"] * 5 + ["failed"] * 2


def test_jobs_that_raised_nothing_are_a_group_too(client, shop):
    raised, first = shop.enqueue("fail"), shop.enqueue("add", [1, 2])
    shop.enqueue("fail", after=first)
    first.cancel()
    drain(shop)
    page = Page(client.get("/failures"))
    assert "1 No exception in fail This job comes after job" in page.text
    (link,) = [each for each in page.links if "action=delete" in each and "ValueError" not in each]
    assert "1 job deleted" in Page(client.get(link)).press(client, "delete").text
    assert [job.id for job in shop.jobs("failed").jobs] == [raised.id]


def test_a_blocked_process_shows_why_and_is_retried_discarded_and_retired(client, shop):
    account = shop.spawn(Account(40), name="account:1")
    account.send_many(Account.audit, [("first",), ("second",)])
    account.send_many(Account.deposit, [(1,)] * 10)
    drain(shop)
    assert "blocked 12 0 RuntimeError: first" in Page(client.get("/processes?blocked=1")).text
    page = Page(client.get("/find?text=account:1"))
    for words in ("Why it is blocked At input 1, audit", "in audit", '"balance": 40', "10 of 12"):
        assert words in page.text
    page.press(client, "retry")
    assert drain(shop).failed == 1
    assert "Input 1 is discarded" in page.press(client, "discard").text
    drain(shop)
    assert "is not at input 1" in page.press(client, "discard", 400).text
    assert account.info().consumed == 1
    assert page.press(client, "retire").actions == []
    assert account.info().status == "retired"


def test_a_list_of_processes_says_when_it_is_a_sample_and_shows_lost_outputs(
    client, shop, monkeypatch
):
    monkeypatch.setattr(processes, "_LISTED", 2)
    payer, gone, stuck = (shop.spawn(Account()) for _ in range(3))
    gone.retire()
    payer.send(Account.pay, gone.pid)
    stuck.send(Account.audit)
    drain(shop)
    text = Page(client.get("/processes")).text
    assert "This is a sample of 2" in text
    assert f"Why {stuck.pid}" in text
    assert f"retired deposit {payer.pid} {gone.pid}" in text


def test_schedules_show_their_next_tick_their_last_job_and_that_no_worker_has_them(client, shop):
    time = clock(shop)
    shop.named("fail").schedule(every=60)()
    shop.named("add").schedule(cron="0 0 29 2 *", tz="Europe/Berlin", name="leap")(1, 2)
    drain(shop)
    time.advance(60)
    drain(shop)
    text = Page(client.get("/schedules")).text
    assert "add leap default 0 0 29 2 * (Europe/Berlin) in " in text
    assert "none yet active fail default every 60 s" in text
    assert "failed just now active" in text
    time.advance(600)
    assert "- failed 10 min ago stopped A worker last had it" in Page(client.get("/schedules")).text
    time.advance(timedelta(days=7))
    assert "No schedule is declared" in Page(client.get("/schedules")).text


def test_a_job_is_enqueued_from_a_form_once(client, shop):
    form = Page(client.get("/enqueue"))
    typed = {"task": "add", "args": "[2]", "kwargs": '{"b": 3}', "priority": "4", "delay": "60"}
    wrong = form.press(client, status=400, **typed | {"args": "[2,"})
    assert "args must be an array, in JSON" in wrong.text
    assert '{"b": 3}' in wrong.text
    for _ in range(2):
        assert "The job is enqueued" in form.press(client, **typed).text
    (job,) = shop.jobs().jobs
    assert (job.status, job.priority) == ("scheduled", 4)
    assert shop.job(job.id).arguments() == ([2], {"b": 3})


def test_the_search_box_finds_aliases_queues_and_tasks_too(client, shop):
    job = shop.enqueue("add", [1, 2])
    job.set_alias("sum")
    assert client.get("/find?text=sum").url == f"{LOCAL}/jobs/{job.id}"
    for unknown in ("", "nothing", f"0{job.id}", "00000000ax1.0.default"):
        assert client.get("/find", params={"text": unknown}).is_error
    assert client.get("/find?text=default").url == f"{LOCAL}/queue?name=default"
    assert client.get("/find?text=+add+").url == f"{LOCAL}/jobs?task=add"


def test_nonsense_in_an_address_or_a_form_is_explained(client, shop):
    job, pid = shop.enqueue("add", [1, 2]).id, shop.spawn(Account()).pid
    for path in ("/?minutes=0", "/bulk", "/bulk?action=retry&status=queued", "/jobs?queue=%00"):
        Page(client.get(path), 400)
    for path in ("/queue", "/jobs/x", "/processes/x", "/static/../api.py", "/static/", "/nowhere"):
        Page(client.get(path), 404)
    for path, form in [
        ("/queue", {"action": "pause"}),
        (f"/jobs/{job}", {"action": "result"}),
        (f"/processes/{pid}", {"action": "discard"}),
        ("/bulk", {"action": "cancel"}),
        ("/bulk", {"action": "cancel", "cursor": "1.0.", "done": "many"}),
    ]:
        Page(client.post(path, data=form, headers=FROM_OWN_PAGE), 400)
    assert shop.job(job).status() == "queued"


def test_a_loss_of_data_is_shown_and_acknowledged(connect, start_server):
    server = start_server()
    with create_app(server.url) as app:
        client = connect(Web(app))
        assert client.get("/").is_success
        server.redis.flushall()
        assert "It lost data" in Page(client.get("/")).text
        after = Page(client.get("/doctor")).press(client)
        assert ("The loss is acknowledged" in after.text, "lost data" in after.text) == (
            True,
            False,
        )
        app.spawn(Account(), name="anew", exist_ok=True)


def test_a_queue_is_deleted_once_it_has_no_unfinished_job(client, shop):
    job = shop.enqueue("add", [1, 2], queue="mail")
    form = {"action": "delete", "name": "mail"}
    refused = client.post("/queue", data=form, headers=FROM_OWN_PAGE)
    assert refused.status_code == 409
    assert "because it has unfinished jobs" in refused.text
    job.cancel()
    assert "'mail' is deleted" in Page(client.get("/queue?name=mail")).press(client, "delete").text
    assert shop.queues() == []


def test_the_overview_leaves_out_most_of_many_empty_queues(client, shop):
    for number in range(25):
        shop.enqueue("add", [1, 2], queue=f"tenant{number}").cancel()
    page = Page(client.get("/"))
    assert "Show 5 more empty queues" in page.text
    assert [
        sum(link.startswith("/queue?") for link in set(each.links))
        for each in (page, Page(client.get("/?all=1")))
    ] == [20, 25]
