"""Revocations, kept in Redis so that they hold when no worker hears them, and through restarts."""

import itertools
import json
import math
import threading
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import redis
from celery.platforms import signals
from celery.utils.functional import maybe_list
from celery.worker.state import REVOKE_EXPIRES

from transit_redis.celery.broker import Broker

COMMANDS = ("revoke", "terminate", "revoke_by_stamped_headers")

_KEPT = 30 * 86400
"""After the revocation, or after the task's eta if that is later."""
_DISTANT = 86400
# How old a runner's knowledge may be. A message that is new may follow hard on its revocation.
_FRESH, _FRESH_FOR_NEW, _NEW = 0.1, 0.002, 1.0
_BATCH = 1000
_OUTAGES = (redis.ConnectionError, redis.TimeoutError)


def _stamp(header: str, value: Any) -> str:
    return f"stamp:{json.dumps([header, value], default=str)}"


def is_gentle(signal: Any) -> bool:
    """Terminating with SIGUSR1 raises `SoftTimeLimitExceeded`, and lets the task carry on."""
    return bool(signal) and signals.signum(signal) == signals.signum("SIGUSR1")


def record(broker: Broker, command: str, arguments: Mapping[str, Any]) -> None:
    """Stores what one of `COMMANDS` asks for."""
    if command == "revoke_by_stamped_headers":
        stamps = arguments.get("headers", {})
        pairs = stamps.items() if isinstance(stamps, dict) else (s.split("=")[:2] for s in stamps)
        members = [_stamp(name, each) for name, value in pairs for each in maybe_list(value) or ()]
    else:
        kinds = ["id"]
        terminates = command == "terminate" or arguments.get("terminate")
        if terminates and not is_gentle(arguments.get("signal")):
            kinds.append("terminate")
        members = [
            f"{k}:{each}" for each in maybe_list(arguments.get("task_id")) or () for k in kinds
        ]
    for start in range(0, len(members), _BATCH):
        batch = members[start : start + _BATCH]
        broker.redis.zadd(broker.key("revoked"), dict.fromkeys(batch, time.time()))


def note_eta(broker: Broker, task_id: str, eta: datetime) -> None:
    """So that a revocation of this task is kept until it is due."""
    if eta.timestamp() > time.time() + _DISTANT:
        broker.redis.zadd(broker.key("distant"), {f"id:{task_id}": eta.timestamp()}, gt=True)


def prune(broker: Broker) -> None:
    client, revoked, distant = broker.redis, broker.key("revoked"), broker.key("distant")
    cutoff, kept = time.time() - _KEPT, 0
    client.zremrangebyscore(distant, "-inf", cutoff)
    while old := client.zrangebyscore(revoked, "-inf", cutoff, kept, _BATCH):
        stale = list(itertools.compress(old, (due is None for due in client.zmscore(distant, old))))
        kept += len(old) - len(stale)
        if stale:
            client.zrem(revoked, *stale)


class Revocations:
    """One covers the messages sent before it, and as in Celery those sent soon after."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._key = broker.key("revoked")
        self._lock = threading.Lock()
        self._latest = self._checked_at = -math.inf

    def covers(self, request: Any, sent_at: float) -> bool:
        """It waits out an outage. Where nothing is revoked, it seldom has to ask Redis."""
        while True:
            try:
                if not self._may_cover(sent_at):
                    return False
                stamps = request.stamps.items()
                marks = [_stamp(name, each) for name, v in stamps for each in maybe_list(v) or ()]
                return self._has_any([f"id:{request.id}", *marks], sent_at)
            except _OUTAGES:
                time.sleep(0.2)

    def terminates(self, task_id: str, sent_at: float) -> bool:
        return self._may_cover(sent_at) and self._has_any([f"terminate:{task_id}"], sent_at)

    def _may_cover(self, sent_at: float) -> bool:
        now = time.monotonic()
        if now - self._checked_at > (_FRESH_FOR_NEW if time.time() - sent_at < _NEW else _FRESH):
            with self._lock:
                last = self._broker.redis.zrange(self._key, -1, -1, withscores=True)
                self._latest, self._checked_at = last[0][1] if last else -math.inf, now
        return bool(sent_at < self._latest + REVOKE_EXPIRES)

    def _has_any(self, members: Iterable[str], sent_at: float) -> bool:
        with self._lock:  # kombu's pool refuses more than a few connections.
            times = self._broker.redis.zmscore(self._key, members)
        return any(at is not None and sent_at < at + REVOKE_EXPIRES for at in times)
