"""The dashboard's pages for the schedules that are made at run time."""

from tests.interfaces.web.client import Page, bearer
from transit_redis.testing import drain
from transit_redis.web import Web

NAME = "<b>sums</b> & 7"
NEW = {"name": NAME, "task": "add", "args": "[1, 2]", "every": "3600", "overlap": ""}


def test_a_schedule_is_made_edited_paused_run_and_deleted(client, shop):
    page = Page(client.get("/schedule")).press(client, **NEW)
    assert (NAME in page.text, "b" in page.tags) == (True, False)
    assert (shop.schedules.get(NAME).args, shop.schedules.get(NAME).overlap) == ((1, 2), False)

    form = Page(client.get("/schedule", params={"name": NAME}))
    page = form.press(client, name=NAME, cron="0 9 * * *", tz="Asia/Tokyo", overlap="1")
    stored = shop.schedules.get(NAME)
    assert (stored.args, stored.tz, stored.every, stored.overlap) == (
        (1, 2),
        "Asia/Tokyo",
        None,
        True,
    )

    page = page.press(client, "pause")
    assert shop.schedules.get(NAME).paused
    for _ in range(2):  # A form that is sent twice enqueues one job.
        page.press(client, "trigger")
    assert drain(shop).succeeded == 1
    page.press(client, "delete")
    assert len(shop.schedules.list()) == 0


def test_a_form_that_cannot_be_saved_says_why_and_replaces_nothing(client, shop):
    form = Page(client.get("/schedule"))
    for typed, words in [({"every": "soon"}, "seconds"), ({"args": "[1]"}, "argument")]:
        assert words in form.press(client, status=400, **NEW | typed).text
    form.press(client, **NEW)
    assert "exists" in form.press(client, status=409, **NEW | {"args": "[3, 4]"}).text
    assert [each.args for each in shop.schedules.list()] == [(1, 2)]


def test_a_reader_sees_schedules_and_has_no_buttons(connect, shop, principal):
    shop.schedules.put("sums", "add", [1, 2], every=60)
    reader = connect(Web(shop), headers=bearer(principal("reader", "read", queue="default")))
    page = Page(reader.get("/schedules"))
    assert ("sums" in page.text, page.actions) == (True, [])
