"""Every script checks the caller. A new one fails here until the table says what it needs."""

import itertools

import pytest

from tests.lua.authority_driver import Secured, grant
from tests.lua.driver import Queue
from transit_redis import BadToken, Denied, NotGranted, TransitError
from transit_redis.client import scripts
from transit_redis.client.operations import run
from transit_redis.core.grants import Right
from transit_redis.store.access import principals

PID = "00000000ax1.0.q"
SCOPES = ["*", "queue:q", f"process:{PID}", "queue:other", "process:00000000ax2.0.other"]
GRANTS = [f"{right} {scope}" for right in Right for scope in SCOPES if right != Right.WRITE]
GRANTS += [f"{right} {scope}" for right in ("read", "write") for scope in ("resource:r",)]
GRANTS += ["write *", "administer resource:r"]


def giving(*needs):
    return {held for held in GRANTS if any(grant(need).is_among([grant(held)]) for need in needs)}


ANY_GRANT = set(GRANTS)
NO_GRANT = {*GRANTS, None}
SERVE = giving("execute queue:q", f"execute process:{PID}")
WORKER = giving(*(f"execute {scope}" for scope in SCOPES))
SEND, READ, RUN_IT = (giving(f"{right} queue:q") for right in ("send", "read", "administer"))
ADMINISTER = giving("administer *")

# For each script, the arguments that decide what it needs, and each grant that is enough alone.
NEEDS = [
    ("admit_rows", {}, ANY_GRANT),
    ("check_rows", {}, ANY_GRANT),
    ("release_rows", {}, ANY_GRANT),
    ("reset_row", {}, SEND),
    ("acknowledge_loss", {}, ADMINISTER),
    ("set_note", {}, SEND),
    ("which_answered", {}, NO_GRANT),
    ("count_overdue", {}, READ),
    ("audit", {}, giving("read *")),
    ("scan_index", {}, READ),
    ("scan_ready", {}, READ),
    ("cancel", {}, RUN_IT),
    ("list_processes", {}, ANY_GRANT),
    ("set_durability", {"wanted": "0 0"}, ADMINISTER),
    ("delete", {}, RUN_IT),
    ("deliver", {}, ANY_GRANT),
    ("enqueue", {}, SEND),
    ("enqueue_coalesced", {}, SEND),
    ("enqueue_large", {}, SEND),
    ("enqueue_one", {}, SEND),
    ("enqueue_ruled", {}, SEND),
    ("enqueue_ruled", {"after": ".0.other\t0:a"}, SEND & giving("read queue:other")),
    ("list_by_name", {}, WORKER),
    ("get_declaration_level", {}, ANY_GRANT),
    ("read_by_name", {}, giving("execute queue:q")),
    ("trim_by_name", {}, giving("execute queue:q")),
    ("apply_declarations", {}, giving("execute queue:q")),
    ("move_idempotency_key", {}, SEND),
    ("add_idempotency_record", {}, SEND),
    ("read_format_1_key", {}, ANY_GRANT),
    ("poll_outbox", {}, ANY_GRANT),
    ("get_process", {"want": "state"}, giving(f"read process:{PID}")),
    ("get_process", {"want": "detail"}, giving(f"read process:{PID}")),
    ("get_process", {"want": "call"}, giving(f"read process:{PID}", f"send process:{PID}")),
    ("exchange", {}, SERVE),
    ("find_alias", {}, READ),
    ("which_finished", {}, READ),
    ("fire_timers", {}, ANY_GRANT),
    ("get_dependency_results", {}, READ),
    ("edit_principal", {}, ADMINISTER),
    ("declare_schedules", {}, ANY_GRANT),
    ("list_unfired_schedules", {}, giving("read *")),
    ("find_stale_grants", {"cursor": 0}, WORKER),
    ("drop_stale_grants", {}, WORKER),
    ("handoff", {}, ADMINISTER),
    ("list_running", {}, READ),
    ("get_job", {}, READ),
    ("lookup", {"name": "free"}, ANY_GRANT),
    ("list_queues", {"right": "read"}, ANY_GRANT),
    ("list_due_queues", {}, ANY_GRANT),
    ("read_inactive", {}, ANY_GRANT),
    ("sweep", {"queue": ""}, ANY_GRANT),
    ("delete_queue", {}, RUN_IT),
    ("migrate", {}, ANY_GRANT),
    ("write_barrier", {}, NO_GRANT),
    ("queue_counters", {}, READ),
    ("name", {"pid": PID}, giving(f"administer process:{PID}")),
    ("get_note", {}, READ),
    ("find_jobs", {}, READ),
    ("find_in_outbox", {}, READ),
    ("pin", {}, READ),
    ("open", {"server": "", "known": ""}, NO_GRANT),
    ("operate", {}, giving(f"administer process:{PID}")),
    ("partition_stats", {}, giving("read *")),
    ("pause", {}, RUN_IT),
    ("next_due", {}, SERVE),
    ("check_grants", {"name": ""}, NO_GRANT),
    ("check_grants", {"name": "admin"}, ADMINISTER),
    ("presence", {"name": ""}, giving("read *")),
    ("presence", {}, WORKER),
    ("presence", {"name": "", "served": "queue:q"}, WORKER),
    ("set_progress", {}, giving("execute queue:q")),
    ("start", {}, giving("execute queue:q")),
    ("recover_claim", {}, SERVE),
    ("reconcile", {"about": ""}, READ),
    ("reconcile", {"about": PID.partition(".")[0]}, giving(f"read process:{PID}")),
    ("read_resource", {"name": "r", "right": "read"}, giving("read resource:r")),
    ("read_resource", {"name": "r", "right": "write"}, giving("write resource:r")),
    ("retry", {}, RUN_IT),
    ("list_principals", {}, ADMINISTER),
    ("routes", {"right": "read"}, ANY_GRANT),
    ("list_schedules", {}, ANY_GRANT),
    ("send", {}, giving(f"send process:{PID}")),
    ("spawn", {"name": ""}, SEND),
    ("queue_stats", {}, READ),
    ("find_stalls", {}, READ),
    ("list_still_channels", {}, ANY_GRANT),
    ("read_held_back", {}, ANY_GRANT),
    ("exempt_process", {}, giving("execute queue:q", f"execute process:{PID}")),
    ("summarize", {}, READ),
    ("sweep", {}, SERVE),
    ("fire_schedule", {}, SEND),
    ("record_schedules", {}, SEND),
    ("keep_schedules", {}, ANY_GRANT),
    ("read_samples", {}, READ),
    ("list_undelivered", {}, ANY_GRANT),
    ("write_journal", {}, giving("execute queue:q")),
    ("read_journal", {}, READ),
    ("list_journals", {}, READ),
    ("signal", {}, SEND),
    ("retry_from", {}, RUN_IT),
    ("resolve", {}, RUN_IT),
    ("change_limit", {"action": "set"}, ADMINISTER),
    ("change_limit", {"action": "hold"}, WORKER),
    ("list_limits", {}, giving("read *")),
    ("put_schedule", {}, SEND),
    ("change_schedule", {}, ANY_GRANT),
    ("read_schedules", {}, ANY_GRANT),
    ("list_due_schedules", {}, ANY_GRANT),
    ("fire_stored_schedules", {}, ANY_GRANT),
    ("open_mailbox", {}, RUN_IT),
    ("list_mailboxes", {}, ANY_GRANT),
    ("mailbox_backlog", {}, READ),
    ("reserve_mailboxes", {}, WORKER),
    ("admit_mailbox_entries", {}, giving("execute queue:q")),
]


def denial(queue, script, given):
    """The other arguments are nonsense, so a script that lets the caller in may well fail."""
    supplied = {"now", "partition", "queue", "durability", "silence", "proof"}
    supplied |= {"seen", "server_state"}
    args = dict.fromkeys(set(scripts.bundle(script, True).args) - supplied, 1)
    args["identified"] = ""
    fresh = queue.frozen(script, {}).reply_cache_args(queue.client)
    try:
        queue.call(script, **args | fresh | {"id": PID.partition(".")[0], "key": ""} | given)
    except TransitError as error:
        return error if isinstance(error, Denied) else None
    return None


def test_the_table_has_every_script():
    assert sorted({script for script, _, _ in NEEDS}) == scripts.names()


def check_needs(queue, rows):
    realm = Secured(queue)
    for number, held in enumerate(sorted(NO_GRANT, key=str)):
        realm.add(name := f"p{number}", *filter(None, [held]))
        with realm.acting(name):
            for script, given, enough in rows:
                error = denial(queue, script, given)
                assert (error is None) == (held in enough), (script, given, held, error)
                assert error is None or isinstance(error, NotGranted)


def test_each_script_admits_exactly_the_grants_in_the_table(real_app):
    check_needs(Queue(real_app), NEEDS)


@pytest.mark.parametrize(
    "script",
    [
        "get_process",
        "name",
        "next_due",
        "check_grants",
        "presence",
        "reconcile",
        "sweep",
        "change_limit",
    ],
)
def test_what_a_script_needs_can_depend_on_its_arguments(queue, script):
    check_needs(queue, [row for row in NEEDS if row[0] == script])


def test_no_script_answers_or_writes_for_a_stranger(queue):
    realm = Secured(queue)
    realm.add("idle")
    queue.offer()
    before = queue.dump()
    for (script, given, enough), token in itertools.product(NEEDS, [None, "transit_wrong"]):
        with realm.principals.acting_as(token):
            error = denial(queue, script, given)
            assert isinstance(error, BadToken), script
            assert ("Give a token" in str(error)) == (token is None)
        if None not in enough:
            with realm.acting("idle"):
                assert "'idle' lacks" in str(denial(queue, script, given))
    assert queue.dump() == before


def test_no_script_serves_a_token_in_an_open_realm(queue):
    before = queue.dump()
    with queue.app.principals.acting_as("transit_any"):
        for script, given, _ in NEEDS:
            assert "is not secured" in str(denial(queue, script, given)), script
    assert queue.dump() == before


def test_lua_and_python_agree_on_which_grants_include_which(queue):
    realm, questions = Secured(queue), list(map(grant, GRANTS))
    realm.add("one")
    for held in GRANTS:
        realm.grant("one", held)
        expected = [question.is_among([grant(held)]) for question in questions]
        assert run(principals.permits(queue.client, 0, questions, "one")) == ("admin", expected)
        with realm.acting("one"):
            assert run(principals.permits(queue.client, 0, questions)) == ("one", expected)
        realm.revoke("one", held)
