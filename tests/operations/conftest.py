from subprocess import CompletedProcess

import pytest
from click.testing import CliRunner

from tests.apps.fixtures import actors_app, serve, serve_actors, stage
from tests.jobs.conftest import call, clock
from transit_worker import cli

__all__ = ["actors_app", "call", "clock", "serve", "serve_actors", "stage"]


@pytest.fixture
def transit(server, realm):
    """Runs the command in this process, for the test's own realm."""

    def run(*arguments, url=None, token=None, answer=None):
        variables = {"TRANSIT_URL": url or server.url, "TRANSIT_REALM": realm}
        result = CliRunner(env=variables | {"TRANSIT_TOKEN": token}).invoke(
            cli.main, list(map(str, arguments)), input=answer, catch_exceptions=False
        )
        return CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)

    return run
