"""`transit doctor`"""

import click

from transit_worker import reading
from transit_worker.cli.common import app_for, json_option, print_json, with_settings
from transit_worker.showing import as_text


@click.command()
@json_option
@with_settings
def doctor(as_json: bool, settings: dict[str, str]) -> None:
    """Check that Redis is set up to lose nothing, and that the realm has lost nothing.

    Exits with 1 on an error, but not on a warning.
    """
    findings = reading.findings(app_for(settings))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, subject, text in findings:
            click.echo(as_text(f"{level:<8} {subject}: {text}"))
    if any(finding.level == "error" for finding in findings):
        raise SystemExit(1)
