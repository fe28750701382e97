"""Opening and reserving mailbox streams, and admitting their entries."""

import pytest

from tests.lua.authority_driver import Secured
from tests.lua.flow_driver import Flows, draft
from tests.lua.process_driver import HEAD

STEM = "ab" * 10
HEADER = draft()[0]
MINUTE = 60_000

# Reservations go by Redis's own clock, which only a script can set.
_TAKE_OVER = """
require('base/partition').clock = tonumber(args.clock)
local mailbox_streams = require('jobs/mailbox_streams')
return mailbox_streams.reserve('q', '5000 2 holder', 'another', 2, 1000) and 1 or 0
"""


class Streams(Flows):
    def open(self, is_open=True):
        return self.script("open_mailbox", open=int(is_open)).decode()

    def add(self, *ids):
        for each in ids:
            self.queue.redis("XADD", "mailbox", each, "task", "t")

    def admit(self, first, last, *groups, stem=STEM):
        rest = [field for group in groups for field in group]
        return self.script("admit_mailbox_entries", rest, first=first, last=last, stem=stem)

    def reserve(self, runner, *served, others=0, millis=MINUTE):
        args = {"runner": runner, "others": others, "millis": millis}
        return self.script("reserve_mailboxes", served, **args) == [b"q"]

    def backlog(self):
        return self.script("mailbox_backlog")[1:]


def opened(queue, *entries):
    here = Streams(queue)
    assert here.open() == "done"
    here.add(*entries)
    return here


def job_id(number):
    return f"{STEM}{number:04x}".encode()


def test_a_stream_is_closed_only_when_it_is_empty(queue):
    here = opened(queue, "1-0")
    assert (here.open(), here.open(False)) == ("unchanged", "unread")
    assert (here.script("list_mailboxes"), here.backlog()) == ([b"q"], [1, b"1-0"])
    here.admit("1-0", "1-0")
    assert (here.open(False), here.open(False)) == ("done", "unchanged")
    assert (here.script("list_mailboxes"), queue.redis("EXISTS", "mailbox")) == ([], 0)


def test_a_realm_has_a_bounded_number_of_streams(queue):
    queue.redis("HSET", "mailbox_streams", *(word for n in range(999) for word in (n, "0 0 -")))
    opened(queue)
    assert Streams(queue.beside("other")).open() == "too_many"


def test_entries_become_jobs_once_and_are_found_by_their_ids(queue):
    here = opened(queue, "1-0", "2-0", "3-0")
    jobs = ("job", ".0.q", HEADER, "1-0 2-0", b"one", b"two")
    assert [here.admit("1-0", "2-0", jobs) for _ in range(2)] == [1, 0]
    assert queue.redis("HMGET", "notes", "=1-0", "=2-0") == [job_id(1), job_id(2)]
    assert (here.claim(), here.backlog()) == ([job_id(1), job_id(2)], [1, b"3-0"])


def test_an_entry_of_a_closed_stream_is_left_alone(queue):
    here = Streams(queue)
    here.add("1-0")
    assert (here.admit("1-0", "1-0"), here.backlog()) == (0, [1, b"1-0"])


def test_an_entry_may_be_for_another_queue_or_a_process(queue):
    here = opened(queue, "1-0", "2-0")
    pid = here.processes.spawn()
    groups = ("job", ".0.other", HEADER, "1-0", b"x"), ("message", pid, "K", "2-0", f"{HEAD}\nhi")
    here.admit("1-0", "2-0", *groups)
    here.carry()
    assert here.beside("other").claim() == [job_id(1)]
    assert here.processes.record(pid).admitted == 1


def test_a_malformed_entry_is_a_failed_job_that_cannot_be_retried(queue):
    here = opened(queue, "1-0")
    here.admit("1-0", "1-0", ("malformed", "why", HEADER, "1-0", b""))
    state = queue.pact(job_id(1))
    assert (state.status, state.cause, queue.retry(job_id(1))) == (
        "failed",
        "malformed",
        "malformed",
    )


def test_a_reservation_lasts_until_it_ends_or_is_given_up(queue):
    here = opened(queue)
    assert [here.reserve(runner, "q") for runner in "aba"] == [True, False, True]
    assert not here.reserve("b", "q", millis=0)
    here.reserve("a", "q", millis=0)
    assert not here.reserve("b", "q", millis=0)
    assert here.reserve("b", "q")


def test_a_runner_of_the_queue_takes_over_from_any_other(queue):
    here = opened(queue)
    assert (here.reserve("a"), here.reserve("a", others=1)) == (False, True)
    assert (here.reserve("b", "q"), here.reserve("a", others=1)) == (True, False)


def test_a_reservation_is_void_once_it_has_ended_or_if_the_clock_has_stepped_back(queue):
    clocks = [3999, 4000, 4999, 5000]
    assert [queue.evaluate(_TAKE_OVER, clock=clock) for clock in clocks] == [1, 0, 0, 1]


def test_a_caller_gets_only_the_streams_of_its_grants(queue):
    here, realm = opened(queue), Secured(queue)
    realm.add("worker", "execute queue:other")
    with realm.acting("worker"):
        assert (here.reserve("a", "q"), here.script("list_mailboxes")) == (False, [])


@pytest.mark.parametrize("has", ["an open stream", "an entry"])
def test_a_queue_with_a_stream_is_not_deleted(queue, has):
    here = Streams(queue)
    here.open() if has == "an open stream" else here.add("1-0")
    assert b"mailbox" in queue.call("delete_queue", stage="remove", cursor=0)
