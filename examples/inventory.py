"""An inventory: one process writes the stock, and reads the prices that another writes.

Try it with `python -m examples.inventory`, or serve it with `transit dev examples.inventory:app`.
"""

from dataclasses import dataclass

from transit_redis import App, Reads, Reject, Turn, Writes, testing

app = App()


@app.process(name="inventory.Pricing", resources=[Writes("prices")])
@dataclass
class Pricing:
    def publish(self, turn: Turn, prices: dict[str, int]) -> None:
        turn.write("prices", int).update(prices)


@app.process(name="inventory.Inventory", resources=[Writes("stock"), Reads("prices")])
@dataclass
class Inventory:
    takings: int = 0

    def receive(self, turn: Turn, delivery: dict[str, int]) -> None:
        stock = turn.write("stock", int)
        had = stock.get_many(delivery)
        stock.update({sku: had.get(sku, 0) + count for sku, count in delivery.items()})

    def sell(self, turn: Turn, sku: str, count: int) -> int:
        stock, price = turn.write("stock", int), turn.view("prices", int).get(sku)
        left = stock.get(sku, 0)
        if price is None:
            raise Reject(f"{sku} has no price")
        if not 0 < count <= left:
            raise Reject(f"only {left} of {sku} left")
        # The stock and the takings commit together, or neither does.
        if count < left:
            stock[sku] = left - count
        else:
            del stock[sku]
        self.takings += price * count
        return price * count


def main() -> None:
    app.configure(url="memory://")
    pricing = app.spawn(Pricing(), name="pricing", exist_ok=True)
    inventory = app.spawn(Inventory(), name="inventory", exist_ok=True)
    pricing.send(Pricing.publish, {"lamp": 40, "desk": 200})
    inventory.send(Inventory.receive, {"lamp": 3, "desk": 1})
    testing.drain(app)

    sale, too_many = (inventory.call(Inventory.sell, "lamp", 2) for _ in range(2))
    testing.drain(app)
    print(f"2 lamps cost {sale.result()}")
    try:
        too_many.result()
    except Reject as rejection:
        print(f"Rejected: {rejection}")

    pricing.send(Pricing.publish, {"lamp": 45})
    testing.drain(app)
    last = inventory.call(Inventory.sell, "lamp", 1)
    testing.drain(app)
    print(f"1 lamp costs {last.result()}")

    stock, takings = app.resource("stock", int), inventory.state().takings
    print(f"{stock.page().items}, revision {stock.info().revision}, takings {takings}")


if __name__ == "__main__":
    main()
