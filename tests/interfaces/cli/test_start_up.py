"""`transit` imports only the subcommand that it runs."""

import subprocess
import sys

import pytest

from tests.interfaces.cli.helpers import output, refusal, rows
from transit_worker.cli import main

SHOW_MODULES = """
import sys
from transit_worker.cli import main
main([sys.argv[1], "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("command", ["health", "worker"])
def test_a_command_imports_no_other(command):
    finished = subprocess.run(
        [sys.executable, "-c", SHOW_MODULES, command], capture_output=True, text=True, check=True
    )

    modules = finished.stderr.split()
    assert [name for name in main.commands if f"transit_worker.cli.{name}" in modules] == [command]
    assert "transit_redis.rq" not in modules


def test_the_help_describes_every_command(transit):
    listed = rows(output(transit("--help")).partition("Commands:\n")[2])

    assert [name for name, *summary in listed if summary] == sorted(main.commands)
    assert len(listed) == 18


def test_a_module_that_is_no_command_is_refused(transit):
    assert "No such command 'common'" in refusal(transit("common"))
