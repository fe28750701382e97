"""An app whose work fails, to leave a realm as an operator finds it on a bad night."""

from dataclasses import dataclass

from transit_redis import App, Turn

app = App()


def _descend(depth: int, number: int) -> None:
    """Gives a traceback of a dozen frames. Python would fold those of one line."""
    if depth % 2:
        _descend(depth - 1, number)
    if depth:
        _descend(depth - 1, number)
    kind = TimeoutError if number % 2 else ConnectionError
    raise kind(f"The payment service did not answer for order {number}.")


@app.task(name="charge", retries=0)
def charge(number: int) -> None:
    _descend(10, number)


@app.process(name="Order", retries=0)
@dataclass
class Order:
    def pay(self, turn: Turn) -> None:
        _descend(10, 0)

    def tell(self, turn: Turn, other: str) -> None:
        turn.send(other, "pay")
