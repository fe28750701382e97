"""A virtualenv for each peer, so that no peer's pins hold another back."""

import subprocess
import sys
from pathlib import Path

from bench.contenders import Contender
from bench.processes import BenchError

FOLDER = Path(__file__).resolve().parent / ".envs"
ACCELERATORS = ("hiredis", "uvloop")
LIST_PACKAGES = """
from importlib.metadata import distributions
for package in distributions():
    print(package.name, package.version)
"""


def interpreter(contender: Contender) -> str:
    if contender.is_peer:
        return str(FOLDER / contender.library / "bin" / "python")
    return sys.executable


def is_installed(contender: Contender) -> bool:
    if not contender.is_peer:
        return True
    receipt, wanted = _receipt(contender)
    return receipt.exists() and receipt.read_text() == wanted


def install(contender: Contender) -> None:
    output_of(sys.executable, "-m", "venv", "--clear", str(FOLDER / contender.library))
    output_of(
        interpreter(contender), "-m", "pip", "install", *contender.requirements, *ACCELERATORS
    )
    receipt, wanted = _receipt(contender)
    receipt.write_text(wanted)


def packages(contender: Contender) -> dict[str, str]:
    """The version of everything that the contender's interpreter has installed."""
    listing = output_of(interpreter(contender), "-I", "-c", LIST_PACKAGES)
    return dict(sorted(line.lower().split() for line in listing.splitlines()))


def output_of(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def _receipt(contender: Contender) -> tuple[Path, str]:
    """A file written after a whole install, and what it says if that install is still right."""
    wanted = "\n".join((sys.version, *contender.requirements, *ACCELERATORS))
    return FOLDER / contender.library / "installed.txt", wanted
