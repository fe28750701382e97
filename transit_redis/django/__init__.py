"""Transit for Django: a task backend, a worker, the dashboard and enqueueing in transactions."""

from transit_redis.database.outbox import RefusedRow
from transit_redis.django.backend import Backend
from transit_redis.django.commits import on_commit
from transit_redis.django.dashboard import dashboard_urls
from transit_redis.django.outboxes import Outbox, outbox_of
from transit_redis.django.transactions import in_transaction

__all__ = [
    "Backend",
    "Outbox",
    "RefusedRow",
    "dashboard_urls",
    "in_transaction",
    "on_commit",
    "outbox_of",
]
