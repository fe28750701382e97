"""The `transit` command in the test's own process, which spares starting an interpreter."""

from subprocess import CompletedProcess

from click.testing import CliRunner

from transit_worker import cli


def run_transit(arguments, url, realm, token=None, answer=None):
    variables = {"TRANSIT_URL": url, "TRANSIT_REALM": realm, "TRANSIT_TOKEN": token}
    result = CliRunner(env=variables).invoke(
        cli.main, list(map(str, arguments)), input=answer, catch_exceptions=False
    )
    return CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)
