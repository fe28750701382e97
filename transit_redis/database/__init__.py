"""Enqueueing in a database's transaction: what the SQLAlchemy and Django adapters share.

An enqueue writes a row to the outbox table. A row then goes through these steps, and whoever stops
between two of them leaves a row from which a relay can go on:

1. Redis admits the row's job, and records that it has, with no time limit.
2. The row is marked as done. A row that is kept until its job ends is first marked as kept.
3. Redis is told that its record may expire.
4. The row is deleted.

Nobody holds a lock on a row. Senders may race, since Redis's record decides between them.
"""
