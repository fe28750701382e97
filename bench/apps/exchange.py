"""The files through which workers and producers report to the harness."""

import json
from pathlib import Path

STARTED = "started.json"  # the handler has been called once; for a turn, with the clock
HANDLED = "handled.json"  # every call of the handler: its numbers and its clocks
PRODUCED = "produced.json"  # the clocks that the producer read
SPAWNED = "spawned.json"  # the pids of the processes that were sent messages
REPORTS = (STARTED, HANDLED, PRODUCED, SPAWNED)


def publish(path: Path, content: object) -> None:
    # Renamed into place, so that a reader never sees half a file.
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(content))
    draft.replace(path)
