"""What runs inside a contender's own interpreter, so it imports nothing from the harness.

Each `*_app` module has a handler that calls `tally.record`, an `enqueue(number)`, and an
`enqueue_many(numbers)` if its library has a bulk call. Both may be `def` or `async def`.
A library that can enqueue from many coroutines at once also has an `aenqueue(number)`.
"""
