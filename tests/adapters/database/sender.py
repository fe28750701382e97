"""Relays the shop's table once, and sends itself a signal at the first statement that has a text.

Its arguments are `before` or `after`, the text, and the signal's name.
"""

import os
import signal
import sys

import sqlalchemy as sa

from tests.adapters.database.shop import from_environment
from transit_redis.store.jobs import outbox_rows

HORIZON_MILLIS = 500

if __name__ == "__main__":
    moment, text, name = sys.argv[1:]
    signals, shop = [getattr(signal, name)], from_environment()
    outbox_rows._HORIZON_MILLIS = HORIZON_MILLIS

    @sa.event.listens_for(shop.engine, f"{moment}_cursor_execute")
    def interrupt(_connection, _cursor, statement, *_):
        if text in statement and signals:
            os.kill(os.getpid(), signals.pop())

    shop.outbox.relay()
