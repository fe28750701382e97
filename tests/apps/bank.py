"""A bank whose accounts keep the number of every transfer, for an audit."""

from dataclasses import dataclass, field

from tests.apps.stage import Stage
from transit_redis import App, Turn


@dataclass
class Account:
    balance: int
    handled: list[int] = field(default_factory=list)
    paid: list[int] = field(default_factory=list)
    received: list[int] = field(default_factory=list)

    def transfer(self, turn: Turn, number: int, to: str, amount: int, gate: str | None) -> None:
        self.handled.append(number)
        if amount <= self.balance:
            self.balance -= amount
            self.paid.append(number)
            turn.send(to, Account.deposit, number, amount)
        if gate:
            with Stage.current().running(gate):
                Stage.current().hold(gate)

    def deposit(self, turn: Turn, number: int, amount: int) -> None:
        self.balance += amount
        self.received.append(number)


def make(*settings, **tuning):
    app = App(*settings, **tuning)
    app.process(Account, name="Account")
    return app
