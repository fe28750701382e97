"""The realm's administrator: it gives out tokens, revokes, and hands processes over."""

import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

from chaos.history import History
from transit_redis import App, Ref


class Credential(NamedTuple):
    principal: str
    token: str


class Authority:
    """It acts only while the servers are whole, so it has no errors to put up with."""

    def __init__(self, app: App, history: History, folder: Path) -> None:
        self._app, self._history, self._folder = app, history, folder
        self._names = (f"w{n}" for n in itertools.count())
        self._owners: dict[str, tuple[Ref[Any], str]] = {}
        app.realm.secure()

    def _enrol(self, name: str, right: str) -> Credential:
        token = self._app.principals.add(name)
        self._app.principals.grant(name, right, queue="default")
        self._app.principals.grant(name, "write", everything=True)
        return Credential(name, token)

    def enrol_client(self) -> Credential:
        return self._enrol("client", "administer")

    def enrol_worker(self) -> Credential:
        return self._enrol(next(self._names), "execute")

    def revoke(self, principal: str, *, leaving: Ref[Any] | None) -> None:
        """It is never granted again, so the moment divides what may commit from what may not.

        With one process left to it, its calls get in, and each order has to be refused by itself.
        """
        if leaving:
            self._app.principals.grant(principal, "execute", process=leaving)
        self._app.principals.revoke(principal, "execute", queue="default")
        self._history.write("revoke", f"{principal} {time.time():.6f}")

    def hand_over(self, name: str, process: Ref[Any], to: str) -> None:
        began = time.time()
        self._app.handoff(self._folder / "handoff.json").start(process, to)
        self._history.write("handoff", f"{name} {to} {began:.6f} {time.time():.6f}")
        self._owners[name] = process, to

    def bequeath(self, principal: str, heir: str) -> None:
        for name, (process, owner) in list(self._owners.items()):
            if owner == principal:
                self.hand_over(name, process, heir)
