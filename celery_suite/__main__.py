"""Runs Celery's integration tests on its own worker, then on Transit's, and compares them."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.servers import Server

ROOT = Path(__file__).resolve().parent.parent
WORKERS = ("stock", "transit")
TEST_PACKAGES = (
    "pytest pytest-rerunfailures pytest-subtests pytest-timeout pytest-order "
    "cryptography django pydantic sqlalchemy"
)
TARGET = 0.97


def install(version: str, home: Path) -> None:
    """Celery's source, and a virtualenv with that Celery and this checkout."""
    pip = [home / "venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "venv", "--clear", home / "venv"], check=True)
    celery = f"celery=={version}"
    subprocess.run([*pip, "install", celery, "-e", ROOT, *TEST_PACKAGES.split()], check=True)
    download = ["download", "--no-deps", "--no-binary", "celery", "--dest", home]
    subprocess.run([*pip, *download, celery], check=True)
    with tarfile.open(home / f"celery-{version}.tar.gz") as archive:
        archive.extractall(home, filter="data")
    (home / f"celery-{version}").rename(home / "source")


def run(worker: str, home: Path, shards: int, pytest_arguments: list[str]) -> None:
    """Most of the tests' time is waiting, so each shard has a server and a worker of its own."""
    shutil.rmtree(home / worker, ignore_errors=True)
    with contextlib.ExitStack() as stack:
        runs = []
        for shard in range(shards):
            folder = home / worker / str(shard)
            folder.mkdir(parents=True)
            server = Server(folder)
            stack.callback(server.kill)
            environment = {
                **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
                **dict.fromkeys(("TEST_BROKER", "TEST_BACKEND", "CELERY_BROKER_URL"), server.url),
                "REDIS_HOST": "127.0.0.1",
                "REDIS_PORT": str(server.port),
                "PYTHONPATH": str(ROOT),
                "SUITE_WORKER": worker,
                "SUITE_FOLDER": str(folder),
                "SUITE_SHARD": f"{shard}/{shards}",
            }
            command = [home / "venv/bin/python", "-m", "pytest", "t/integration", "-v"]
            command += ["-p", "celery.contrib.pytest", "-p", "celery_suite.plugin"]
            command += ["--timeout", "300", *pytest_arguments]
            log = stack.enter_context((folder / "pytest.log").open("wb"))
            runs.append(
                subprocess.Popen(
                    command, cwd=home / "source", env=environment, stdout=log, stderr=log
                )
            )
            stack.callback(runs[-1].terminate)
        for each in runs:
            each.wait()


def outcomes(worker: str, home: Path) -> dict[str, str]:
    files = sorted((home / worker).glob("*/outcomes.json"))
    return {test: end for file in files for test, end in json.loads(file.read_text()).items()}


def compare(home: Path) -> bool:
    stock, ours = (outcomes(worker, home) for worker in WORKERS)
    files = (home / "transit").glob("*/inside.json")
    inside = {test for file in files for test in json.loads(file.read_text())}
    for test, outcome in sorted(ours.items()):
        if (stock.get(test), outcome) != ("passed", "passed"):
            remark = ", looks inside the worker" if test in inside else ""
            print(f"stock {stock.get(test, 'not run')}, Transit {outcome}{remark}: {test}")
    passing = {test for test in ours if stock.get(test) == "passed"}
    both = {test for test in passing if ours[test] == "passed"}
    counted = passing - inside
    print(f"{len(ours)} tests use the shared worker, and {len(passing)} pass on stock Celery.")
    print(f"{len(passing & inside)} of those look inside it; {len(both & inside)} pass on Transit.")
    print(f"Of the other {len(counted)}, {len(both & counted)} pass on Transit.")
    return bool(counted) and len(both & counted) >= TARGET * len(counted)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m celery_suite", description=__doc__, epilog="Other options go to pytest."
    )
    parser.add_argument("--celery", default="5.7.0", metavar="VERSION", help="(default: 5.7.0)")
    parser.add_argument("--only", choices=WORKERS, help="and use the other's last outcomes")
    parser.add_argument("--shards", type=int, default=4, help="runs at a time (default: 4)")
    options, pytest_arguments = parser.parse_known_args()
    home = ROOT / ".tools" / f"celery-suite-{options.celery}"
    if not (home / "source").exists():
        install(options.celery, home)
    for worker in [options.only] if options.only else WORKERS:
        print(f"Running on the {worker} worker. The logs are in {home / worker}", flush=True)
        run(worker, home, options.shards, pytest_arguments)
    if options.only != "stock":
        sys.exit(not compare(home))


if __name__ == "__main__":
    main()
