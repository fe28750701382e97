"""Which tests `make test` leaves to `make test-all`. All of them get the mark `slow`.

A test belongs here if it needs more than one Redis, a browser, a package index or a release's code,
or if it takes several seconds. Each feature keeps its quick tests in the everyday suite.
A case that repeats a test on fakeredis is slow too, whatever its file. A single slow test in a
quick file carries `@pytest.mark.slow` itself.
"""

from fnmatch import fnmatch

# Paths from this folder, with `*` for any text.
SLOW_FILES = (
    # Mutants, browsers, installs, other topologies and faults.
    "model/test_mutants.py",
    "interfaces/web/test_browser.py",
    "packaging/test_install.py",
    "worker/test_mailbox_clients.py",
    "faults/*",
    # The release's code, the examples, and other libraries as a reference.
    "formats/*",
    "*/test_manual.py",
    "packaging/test_demo.py",
    "packaging/test_dev.py",
    "adapters/rq/test_against_rq.py",
    "api/flow_control/test_cron_oracle.py",
    # Long random histories, and very many callers.
    "model/test_flow_machine.py",
    "model/test_*_histories.py",
    "client/requests/test_queueing.py",
    "client/requests/test_many_waiters.py",
    "worker/test_bank.py",
    # Tests that wait for leases, timeouts or kills, or that start many programs.
    "adapters/*/test_crashes.py",
    "adapters/celery/test_failed_tasks.py",
    "adapters/celery/test_moving.py",
    "adapters/celery/test_own_pools.py",
    "client/forks/*",
    "client/requests/test_timeouts.py",
    "*/test_dropped_replies.py",
    "interfaces/cli/test_bad_settings.py",
    "interfaces/cli/test_loading_apps.py",
    "worker/test_deadlocks.py",
    "worker/test_long_jobs.py",
    "worker/test_frozen_worker.py",
    "worker/test_preload.py",
    "worker/test_slow_connections.py",
    "worker/test_stalls_and_suspects.py",
    "worker/test_started_work.py",
    "worker/test_steps_under_faults.py",
    "worker/test_turn_authority.py",
    "worker/test_turn_failures.py",
)


def is_slow_file(path):
    """Whether all the tests in the file are slow. `path` is relative to this folder."""
    return any(fnmatch(path.as_posix(), pattern) for pattern in SLOW_FILES)
