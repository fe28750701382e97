"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.ports import reserve_port
from tests.support.waiting import wait_for
from transit_worker.ipc.lifetime import die_with_parent

USER = "tests"


class Postgres:
    def __init__(self, *settings):
        program = shutil.which("postgres")
        assert program, "There is no postgres on PATH. Run `make test`."
        self._program = Path(program).resolve()
        self._settings = ["fsync=off", "shared_buffers=16MB", *settings]
        self._names = (f"shop{number}" for number in itertools.count())
        self.port = reserve_port()
        # PostgreSQL refuses to run as root, and no other user may enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="transit-postgres-"))
        self._as_user = {"cwd": self._folder}
        if os.geteuid() == 0:
            self._as_user["user"] = "nobody"
            shutil.chown(self._folder, "nobody")
        initdb = [self._program.with_name("initdb"), "--no-sync", "--no-locale", "-E", "UTF8"]
        initdb += ["-A", "trust", "-U", USER, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as_user)
        self.start()

    def start(self):
        command = [self._program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command += [f"--{setting}" for setting in self._settings]
        log = self._folder / "server.log"
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, preexec_fn=die_with_parent, **self._as_user
            )
        wait_for(lambda: self.process.poll() is not None or "ready to accept" in log.read_text())
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        """Drops every connection, and shuts down."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def remove(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self._folder)

    def new_database(self):
        """Makes an empty database, and returns its name."""
        name = next(self._names)
        address = f"host=127.0.0.1 port={self.port} user={USER} dbname=postgres"
        with psycopg.connect(address, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def url(self, name):
        """Returns the URL of a database, for SQLAlchemy."""
        return f"postgresql+psycopg://{USER}@127.0.0.1:{self.port}/{name}"
