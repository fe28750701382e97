"""The hardware and software that a run's figures belong to."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from bench.contenders import Contender
from bench.environments import output_of, packages
from bench.server import find_program


@dataclass(frozen=True)
class Conditions:
    processor: str
    cpus: int
    memory_gib: float
    system: str
    python: str
    server: str
    # By library: every package of its environment, with its version.
    packages: dict[str, dict[str, str]]

    @classmethod
    def observe(cls, contenders: Sequence[Contender]) -> Self:
        one_per_library = {contender.library: contender for contender in contenders}
        return cls(
            processor=_processor(),
            cpus=_usable_cpus(),
            memory_gib=round(psutil.virtual_memory().total / 2**30, 1),
            system=platform.platform(),
            python=f"{platform.python_implementation()} {platform.python_version()}",
            server=output_of(find_program(), "--version").partition(" sha=")[0].strip(),
            packages={library: packages(each) for library, each in one_per_library.items()},
        )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()


def _usable_cpus() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
