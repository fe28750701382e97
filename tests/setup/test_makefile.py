"""What the Makefile says on a machine whose Python will not do."""

import shutil
import sys

import pytest

from tests.support.workers import ROOT


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        (None, "there is no python3 on PATH"),
        ("sys.version_info = (3, 10, 0)", "needs Python 3.11 or later, and python3 is"),
        ("sys.modules['ensurepip'] = None", "apt-get install python3-venv"),
    ],
)
def test_an_unusable_python_is_named(project, defect, message):
    shutil.copytree(ROOT / "scripts", project.folder / "scripts")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, project.folder)
    (project.programs / "sh").symlink_to(shutil.which("sh"))
    if defect:
        project.write("sitecustomize.py", f"import sys; {defect}")
        project.write("bin/python3", f'#!/bin/sh\nPYTHONPATH=. exec "{sys.executable}" "$@"\n')
        (project.programs / "python3").chmod(0o755)

    assert message in project.run(shutil.which("make"), "demo", "PYTHON=python3", status=2)
    assert not (project.folder / ".venv").exists()
