"""Follows docs/how-to/django.md in a project that Django has just made.

Its blocks are marked `py`, since the other pages' convention has no project to run them in.
"""

import re
import subprocess
import sys
from collections import defaultdict

from django.conf import settings

from tests.support.workers import ROOT, Worker


def test_a_new_project_follows_the_manual(tmp_path, server, realm, monkeypatch):
    def run(*arguments):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)

    monkeypatch.setenv("REDIS_URL", server.url)
    monkeypatch.setenv("TRANSIT_REALM", realm)
    run("-m", "django", "startproject", "config", ".")
    (tmp_path / "shop").mkdir()
    files = defaultdict(str, {"config/settings.py": 'INSTALLED_APPS += ["shop"]\n'})
    page = (ROOT / "docs/how-to/django.md").read_text().replace("django.tasks", settings.FRAMEWORK)
    for block in re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        named = re.match(r"# ([\w/]+\.py)\n", block)
        files[named[1] if named else "main.py"] += block
    for name, text in files.items():
        with (tmp_path / name).open("a") as file:
            file.write(text)
    run("manage.py", "migrate")

    command = [sys.executable, tmp_path / "manage.py", "transit_worker"]
    worker = Worker(["--runners", 1], tmp_path / "worker.log", {}, command)
    try:
        worker.wait_for_log("Serving 2 tasks")
        run("manage.py", "shell", "-c", "import main")
    finally:
        worker.kill()
    assert files["main.py"].count("assert ") == 3
