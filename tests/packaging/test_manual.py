"""Runs the examples of the README and the manual, as docs/how-to/development.md describes."""

import re
import shlex
from collections import defaultdict

import pytest

import transit_redis
from tests.support.workers import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
# A program that runs jobs prints the warnings that a worker would log.
RUN_THEIR_OWN_JOBS = {"fastapi", "in-process", "webhooks"}


def files_of(page):
    files = defaultdict(str)
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        named = re.match(r"# (\w+\.py)\n", block)
        files[named[1] if named else "main.py"] += block
    return files


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def write_files(page, project):
    files = files_of(page)
    for name, text in files.items():
        project.write(name, text)
    return files


def test_the_quickstart_prints_what_it_says(project):
    files = write_files(README, project)
    (command,) = re.findall(r"^transit .*", README.read_text(), re.MULTILINE)
    project.put_server_on_path()
    project.start(*shlex.split(command, comments=True)[1:])

    promised = re.findall(r"^print\(.*# (.*)", files["main.py"], re.MULTILINE)
    assert project.run(project.python, "main.py").splitlines() == promised == ["5", "999000", "42"]


@pytest.mark.parametrize("page", list(filter(files_of, PAGES)), ids=lambda page: page.stem)
def test_a_pages_examples_run(page, project, server, realm):
    project.url = server.url
    project.environment["TRANSIT_REALM"] = realm
    files = write_files(page, project)
    if "tasks.py" in files:
        project.start("worker", "tasks:app", "--runners", "1")

    output = project.run(project.python, "main.py")
    assert output == "" or page.stem in RUN_THEIR_OWN_JOBS
    if "conftest.py" in files:
        assert " passed" in project.run(project.python, "-m", "pytest")


def test_the_acl_rule_is_enough_for_the_quickstart(project, start_server):
    server = start_server()
    project.url, project.environment["TRANSIT_REALM"] = server.url, "shop"
    rule = project.run(project.transit, "realm", "acl").split()
    server.redis.execute_command(*rule)
    project.url = f"redis://transit-shop:{rule[5][1:]}@127.0.0.1:{server.port}/0"
    write_files(README, project)
    project.start("worker", "tasks:app", "--runners", "1")

    assert project.run(project.python, "main.py").split() == ["5", "999000", "42"]
    for command in (["status"], ["processes", "list"], ["doctor"], ["realm", "init"]):
        project.run(project.transit, *command)
    assert {entry["object"] for entry in server.redis.acl_log()} <= {"config|get"}


def test_the_readme_lists_every_page_and_no_link_is_broken():
    for page in set(PAGES) - {ROOT / "docs/index.md"}:
        assert f"({page.relative_to(ROOT)})" in README.read_text()
    for page in [README, *PAGES]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"


def test_the_api_reference_has_every_exported_name():
    pages = "".join(page.read_text() for page in (ROOT / "docs/reference/api").glob("*.rst"))
    listed = re.findall(r"^\.\. auto(?:class|exception|function):: (\w+)$", pages, re.MULTILINE)

    assert sorted(listed) == sorted(transit_redis.__all__)


def test_every_source_path_that_a_page_names_exists():
    folders = r"bench|\w+_suite|chaos|docs|examples|lua|scripts|tests|transit_redis|worker"
    named = {
        (page.name, path)
        for page in [README, *PAGES]
        for path in re.findall(rf"`((?:{folders})/[\w./]*|[\w/]+\.lua)`", page.read_text())
    }

    assert len(named) > 50
    assert [(page, path) for page, path in sorted(named) if not (ROOT / path).exists()] == []
