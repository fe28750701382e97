"""Transit for Django: a backend for its tasks, a worker command, and enqueueing on commit."""

from transit_redis.django.backend import Backend
from transit_redis.django.commits import on_commit

__all__ = ["Backend", "on_commit"]
