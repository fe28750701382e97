"""An order as a saga: reserve stock, take payment, and undo what was done if a step fails.

Payments happen outside Transit, so they are jobs. Try it with `python -m examples.orders`.
"""

from dataclasses import dataclass, field
from datetime import timedelta

from transit_redis import Abort, App, Outcome, Ref, Reject, Turn, current_job, testing

app = App()

PAY_WITHIN = timedelta(minutes=30)
CARD_LIMIT = 1000


@app.task(name="orders.charge")
def charge(amount: int) -> str:
    if amount > CARD_LIMIT:
        raise Abort("the card was declined")
    # A job can run twice. Its id does not change, so give that to the provider as its own key.
    print(f"charged {amount}")
    return f"payment-{current_job().id}"


@app.task(name="orders.refund", retries=20)
def refund(payment: str) -> None:
    print("refunded")


@app.process(name="orders.Stock")
@dataclass
class Stock:
    shelves: dict[str, int] = field(default_factory=dict)

    def reserve(self, turn: Turn, item: str) -> None:
        if not self.shelves.get(item):
            raise Reject(f"{item} is sold out")
        self.shelves[item] -= 1

    def restock(self, turn: Turn, item: str) -> None:
        self.shelves[item] += 1


@app.process(name="orders.Order")
@dataclass
class Order:
    stock: Ref[Stock]
    item: str
    total: int
    status: str = "new"
    payment: str | None = None

    def place(self, turn: Turn) -> None:
        self._advance("new", "reserving")
        turn.call(self.stock, Stock.reserve, self.item).then(Order.reserved)

    def reserved(self, turn: Turn, outcome: Outcome[None]) -> None:
        if outcome.status != "succeeded":
            self.status = "sold out"
            return
        self.status = "unpaid"
        turn.using(delay=PAY_WITHIN, timer="expiry").send(turn.ref, Order.expire)

    def expire(self, turn: Turn) -> None:
        self._give_up(turn, "expired")

    def pay(self, turn: Turn) -> None:
        self._advance("unpaid", "charging")
        turn.cancel("expiry")
        turn.enqueue(charge, self.total).then(Order.charged)

    def charged(self, turn: Turn, outcome: Outcome[str]) -> None:
        if outcome.status == "succeeded":
            self.status, self.payment = "paid", outcome.result()
        else:
            self._give_up(turn, "declined")

    def send_back(self, turn: Turn) -> None:
        self._advance("paid", "refunding")
        assert self.payment is not None
        turn.enqueue(refund, self.payment).then(Order.refunded)

    def refunded(self, turn: Turn, outcome: Outcome[None]) -> None:
        if outcome.status == "succeeded":
            self._give_up(turn, "refunded")
        else:
            self.status = "refund failed"

    def _advance(self, expected: str, status: str) -> None:
        if self.status != expected:
            raise Reject(f"the order is {self.status}")
        self.status = status

    def _give_up(self, turn: Turn, status: str) -> None:
        self.status = status
        turn.send(self.stock, Stock.restock, self.item)


def main() -> None:
    app.configure(url="memory://")
    clock = testing.clock(app)
    stock = app.spawn(Stock({"lamp": 3}))
    returned, abandoned, declined = (app.spawn(Order(stock, "lamp", n)) for n in (40, 40, 4000))
    for order in (returned, abandoned, declined):
        order.send(Order.place)
    testing.drain(app)
    returned.send(Order.pay)
    declined.send(Order.pay)
    testing.drain(app)
    clock.advance(PAY_WITHIN)
    returned.send(Order.send_back)
    testing.drain(app)
    print([order.state().status for order in (returned, abandoned, declined)], stock.state())


if __name__ == "__main__":
    main()
