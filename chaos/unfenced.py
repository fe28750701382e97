"""A copy of the Lua in which anyone passes for a pact's holder."""

import importlib
import os
import shutil
import sys
from pathlib import Path

from tests.support.workers import ROOT

_EDITS = {
    "return state.kind == 'held' and state.retainer == retainer": "return true",
    # A pact that nobody holds has no expiry to compare.
    "now <= state.expiry": "now <= (state.expiry or now)",
}


def install(folder: Path) -> None:
    """Puts the copy first on the path of this process, and of all that it starts."""
    package = folder / "transit_lua"
    shutil.copytree(ROOT / "lua", package, ignore=shutil.ignore_patterns("__pycache__"))
    source = (package / "lifecycle.lua").read_text()
    for old, new in _EDITS.items():
        if source.count(old) != 1:
            raise SystemExit(f"lifecycle.lua no longer has exactly one {old!r}. Update {__file__}.")
        source = source.replace(old, new)
    (package / "lifecycle.lua").write_text(source)
    sys.path.insert(0, str(folder))
    paths = [str(folder), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if importlib.import_module("transit_lua").__path__ != [str(package)]:
        raise SystemExit("The real Lua was imported before its copy.")
