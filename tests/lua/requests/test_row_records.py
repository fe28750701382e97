"""The scripts for the rows of a database's outbox table."""

import pytest

from tests.lua.authority_driver import Secured
from tests.lua.driver import FAIL, SUCCEED
from tests.lua.flow_driver import Flows, draft
from transit_redis import Conflict, NotGranted
from transit_redis.client.commands import Call, Plain
from transit_redis.client.operations import run
from transit_redis.store.exchange import Disposition

FORGET = Disposition("succeeded", "", 0)


def local(number):
    return b"row%05x" % number


def script(queue, name, rest, **args):
    return run(queue.client.execute(0, [Call(name, queue.location, args, rest)]))[0]


def admit(queue, *numbers, drafts=None, **changes):
    """Admits a row for each number. Returns the script's word, or None for a watermark."""
    args = dict.fromkeys(["earlier", "after", "key", "fingerprint"], "")
    args |= {"installation": queue.redis("HGET", "meta", "installation"), "horizon": queue.now}
    pairs = zip(numbers, drafts or [draft()] * len(numbers), strict=True)
    rest = [word for number, each in pairs for word in (local(number), *each)]
    reply = script(queue, "admit_rows", rest, **args | changes).decode()
    return None if " " in reply else reply


def fates(queue, *numbers):
    return b" ".join(script(queue, "check_rows", list(map(local, numbers)))).decode()


def seconds_kept(queue, number):
    now, _ = run(queue.client.execute(0, [Plain("TIME")]))[0]
    return float(queue.redis("ZSCORE", "guard_expiries", b"row:" + local(number))) / 1000 - int(now)


def target(queue, number):
    return queue.redis("HGET", "workflows", local(number) + b":target")


def admissions(queue):
    return int(queue.redis("HGET", "meta", "admissions"))


def test_a_row_is_admitted_once_though_its_job_is_forgotten(queue):
    assert admit(queue, 1, 2) is None
    queue.tell(FORGET, queue.claim(2))
    before = admissions(queue)
    assert admit(queue, 1, 2) is None
    assert admissions(queue) == before
    assert admit(queue, 2, 3) is None
    assert (queue.stored().ready, admissions(queue)) == ([local(3)], before + 1)


def test_a_record_has_no_time_limit_until_it_is_released(queue):
    admit(queue, 1, 2)
    script(queue, "release_rows", [local(1), local(3)])
    admit(queue, 1)
    assert 50 < seconds_kept(queue, 1) < 62
    assert seconds_kept(queue, 2) > 1000 * 365 * 86400
    assert queue.redis("ZSCORE", "guard_expiries", b"row:" + local(3)) is None


def test_rows_that_were_read_too_long_ago_or_before_a_loss_are_turned_away(queue):
    assert admit(queue, 1, horizon=queue.now - 1) == "stale"
    assert admit(queue, 1, horizon=queue.now + 40_001) == "stale"
    assert admit(queue, 1, installation="other") == "stale"
    assert queue.stored().ready == []
    assert admit(queue, 1, horizon=queue.now + 40_000) is None


def test_evicted_records_do_not_double_the_jobs_that_are_still_there(queue):
    admit(queue, 1, 2, 3, drafts=[draft(), *[draft(token="u")] * 2])
    queue.redis("DEL", "guards")
    assert admit(queue, 1) == "stale"
    assert fates(queue, 1) == "unfinished"
    assert admit(queue, 4, earlier=local(1)) is None
    assert admit(queue, 2, 3) is None
    assert queue.stored().ready == [local(1), local(2), local(4)]


def test_a_row_waits_for_the_earlier_ones(queue):
    admit(queue, 1)
    assert admit(queue, 3, earlier=local(1) + b" " + local(2)) == "behind"
    assert queue.stored().ready == [local(1)]


def test_jobs_keep_the_order_of_their_rows_and_their_own_headers(queue):
    flows, numbers = Flows(queue), [5, 6, 3, 4, 7, 1]
    admit(queue, *numbers, drafts=[draft(key="k", keep=1000 + (n == 7)) for n in numbers])
    assert [b"\t1001\t" in queue.stored().pacts[local(n)] for n in (4, 7)] == [False, True]
    for number in numbers:
        assert flows.claim() == [local(number)]
        flows.tell(SUCCEED, local(number))


def test_a_merged_row_ends_with_the_job_that_stands_in_for_it(queue):
    flows = Flows(queue)
    admit(queue, 1, 2, drafts=[draft(token="u")] * 2)
    assert target(queue, 2).decode() == flows.whole(local(1))
    assert (flows.claim(), fates(queue, 1, 2)) == ([local(1)], "unfinished unfinished")
    flows.tell(FAIL, local(1))
    assert fates(queue, 1, 2) == "ended ended"


def test_an_idempotency_key_forwards_a_row_to_the_first_job_in_any_queue(queue):
    flows, other = Flows(queue), queue.beside("other")
    once = {"key": "abc 0", "fingerprint": "f"}
    assert admit(queue, 1, **once) is admit(other, 2, **once) is None
    with pytest.raises(Conflict):
        admit(queue, 3, key="abc 0", fingerprint="other")
    assert (target(other, 2).decode(), other.stored().ready) == (flows.whole(local(1)), [])
    flows.carry()
    assert (fates(other, 2), flows.claim()) == ("unfinished", [local(1)])
    flows.tell(SUCCEED, local(1))
    flows.carry()
    assert fates(other, 2) == "ended"


def test_a_job_waits_for_its_dependencies_and_gives_up_its_pins(queue):
    flows = Flows(queue)
    first = flows.offer()
    flows.script("pin", [first, local(1)], remove=0)
    admit(queue, 1, drafts=[draft(inputs=1)], after=flows.sources([first]))
    flows.carry()
    assert (flows.claim(), queue.redis("EXISTS", "pins")) == ([first], 0)
    flows.tell(SUCCEED, first)
    flows.carry()
    assert flows.claim() == [local(1)]


def test_only_a_new_job_needs_rights(queue):
    admit(queue, 1)
    realm = Secured(queue)
    realm.add("reader", "read queue:q")
    realm.add("sender", "send queue:q")
    with realm.acting("reader"):
        assert admit(queue, 1) is None
        with pytest.raises(NotGranted, match="send"):
            admit(queue, 1, 2)
    with realm.acting("sender"):
        with pytest.raises(NotGranted, match="read"):
            admit(queue, 2, drafts=[draft(inputs=1)], after=".0.other\t0:a")
        assert admit(queue, 2) is None


def test_a_forgotten_job_is_told_from_one_that_is_lost_or_evicted(queue):
    once = {"key": "abc 0", "fingerprint": "f"}
    admit(queue, 1)
    queue.tell(FORGET, queue.claim())
    admit(queue, 2, **once)
    queue.call("reset_row", id=local(1))
    assert fates(queue, 1, 2, 3) == "ended unfinished lost"
    queue.redis("DEL", "pacts", queue.key("ready"))
    assert fates(queue, 2) == "unknown"
    queue.call("reset_row", id=local(2))
    assert admit(queue, 2, **once) is None
    assert queue.stored().ready == [local(2)]
