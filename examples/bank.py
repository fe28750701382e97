"""A bank: money moves between accounts, and none is made or lost, whatever crashes.

Try it with `python -m examples.bank`, or serve it with `transit dev examples.bank:app`.
"""

from dataclasses import dataclass

from transit_redis import App, Ref, Reject, Turn, testing

app = App()


@app.process(name="bank.Account")
@dataclass
class Account:
    balance: int = 0

    def deposit(self, turn: Turn, amount: int) -> int:
        if amount <= 0:
            raise Reject("an amount must be positive")
        self.balance += amount
        return self.balance

    def transfer(self, turn: Turn, to: "Ref[Account]", amount: int) -> None:
        if not 0 < amount <= self.balance:
            raise Reject(f"cannot move {amount} out of {self.balance}")
        self.balance -= amount
        # The debit and this message commit together, or neither does.
        turn.send(to, Account.deposit, amount)


def main() -> None:
    app.configure(url="memory://")
    savings = app.spawn(Account(balance=100), name="account:savings")
    current = app.spawn(Account(), name="account:current")
    savings.send(Account.transfer, current, 70)
    too_much = savings.call(Account.transfer, current, 70)
    testing.drain(app)
    try:
        too_much.result()
    except Reject as rejection:
        print(f"Rejected: {rejection}")
    print(f"savings: {savings.state().balance}, current: {current.state().balance}")


if __name__ == "__main__":
    main()
