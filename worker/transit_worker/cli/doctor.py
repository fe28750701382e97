"""`transit doctor`"""

import click

from transit_redis.store import diagnosis
from transit_redis.store.flow import run
from transit_worker.cli.common import app_for, json_option, print_json, print_text, with_settings


@click.command()
@json_option
@with_settings
def doctor(as_json: bool, settings: dict[str, str]) -> None:
    """Check that Redis is set up to lose nothing. Exits with 1 on an error, but not a warning."""
    findings = run(diagnosis.examine(app_for(settings).client))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, subject, text in findings:
            print_text(f"{level:<8} {subject}: {text}")
    if any(finding.level == "error" for finding in findings):
        raise SystemExit(1)
