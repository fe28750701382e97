"""Moves messages between Celery's own lists and Transit.

A message is removed from one only once it is in the other, so being killed loses nothing.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from celery import uuid
from kombu.serialization import prepare_accept_content
from kombu.transport import redis as stock
from kombu.utils import json

from transit_redis import Invalid, NotFound, TooLarge, TransitError
from transit_redis.celery import envelopes, publishing
from transit_redis.celery.broker import Broker
from transit_redis.celery.envelopes import Envelope

_BATCH = 100
_PATIENCE = 2.0


class Importer:
    """Other apps may share the database, so it takes only the tasks that this one has."""

    def __init__(self, app: Any, queues: Collection[str]) -> None:
        self.moved: Counter[str] = Counter()
        self.left: Counter[tuple[str, str]] = Counter()
        """By queue and reason."""
        self._app = app
        self._accept = prepare_accept_content(app.conf.accept_content)
        self._broker = Broker.of(app)
        self._channel, self._redis = self._broker.channel, self._broker.redis
        self._prefix = self._channel.global_keyprefix
        self._chosen = queues
        self._queues = sorted(queues or {*app.amqp.queues, *self._bound_queues()})

    def _bound_queues(self) -> Iterator[str]:
        start = re.sub(r"[\\*?\[]", r"\\\g<0>", self._prefix + self._channel.keyprefix_queue % "")
        for key in self._redis.scan_iter(f"{start}*", count=10_000):
            if not key.endswith((b".pidbox", self._app.conf.event_exchange.encode())):
                for binding in self._redis.smembers(key):
                    yield binding.decode().split(self._channel.sep)[-1]

    def run(self) -> None:
        self._refuse_live_workers()
        self._move_unacknowledged()
        for queue in self._queues:
            for step in self._channel.priority_steps:
                self._move_list(queue, self._prefix + self._channel._q_for_pri(queue, step))

    def _refuse_live_workers(self) -> None:
        """What one of them holds unacknowledged would run there, and here too."""
        inspect = self._app.control.inspect(timeout=_PATIENCE)
        serving = [
            name
            for name, queues in (inspect.active_queues() or {}).items()
            if not self._chosen or any(queue["name"] in self._chosen for queue in queues)
        ]
        stats = serving and self._app.control.inspect(serving, timeout=_PATIENCE).stats()
        for name in serving:
            pool = (stats or {}).get(name, {}).get("pool", {})
            if not pool.get("implementation", "").startswith("transit_redis."):
                raise TransitError(
                    f"Celery's worker {name} is still running, so some tasks would run twice. "
                    "Stop it, or name other queues with -Q. Nothing was moved."
                )

    def _move_unacknowledged(self) -> None:
        """Oldest first. With no worker left, nothing else changes them."""
        channel = self._channel
        held, index = (
            self._prefix + key for key in (channel.unacked_key, channel.unacked_index_key)
        )
        since = dict(self._redis.zscan_iter(index, count=1000))
        for tag in sorted(self._redis.hkeys(held), key=lambda tag: since.get(tag, 0)):
            try:
                raw, exchange, routing_key = json.loads(self._redis.hget(held, tag))
                raw["properties"].setdefault("delivery_info", {})["redelivered"] = True
            except (ValueError, TypeError, KeyError, AttributeError):
                self.left[channel.unacked_key, "it is not a message"] += 1
                continue
            queues = [name for name in self._route(exchange, routing_key) if self._is_chosen(name)]
            if queues and all(self._adopt(queue, raw) for queue in queues):
                self._redis.pipeline().hdel(held, tag).zrem(index, tag).execute()

    def _route(self, exchange: str, routing_key: str) -> list[str]:
        for queue in self._app.amqp.queues.values():
            if exchange and queue.exchange and queue.exchange.name == exchange:
                queue.exchange(self._channel).declare()  # Tells the channel its type.
        return list(self._channel._lookup(exchange, routing_key))

    def _is_chosen(self, queue: str) -> bool:
        return not self._chosen or queue in self._chosen

    def _move_list(self, queue: str, key: str) -> None:
        """Celery pushes on the left, so the oldest are on the right."""
        left = 0
        while entries := self._redis.lrange(key, -left - _BATCH, -left - 1):
            removals = self._redis.pipeline(transaction=False)
            for entry in reversed(entries):
                if self._adopt(queue, entry):
                    removals.lrem(key, -1, entry)
                else:
                    left += 1
            removals.execute()

    def _adopt(self, queue: str, stored: bytes | dict[str, Any]) -> bool:
        try:
            raw = json.loads(stored) if isinstance(stored, bytes) else stored
            fields = envelopes.fields_of(envelopes.as_message(raw, self._accept))
        except Exception:
            self.left[queue, "it is not a task that this app can read"] += 1
            return False
        if fields["task"] not in self._app.tasks:
            self.left[queue, f"this app has no task {fields['task']!r:.200}"] += 1
            return False
        try:
            publishing.adopt(self._broker, queue, raw, fields)
        except (Invalid, TooLarge) as error:
            self.left[queue, str(error)] += 1
            return False
        self.moved[queue] += 1
        return True


def export(app: Any, queues: Collection[str]) -> Counter[str]:
    """Returns how many went back to each of Celery's queues. Revoked tasks are not sent back."""
    broker, moved = Broker.of(app), Counter[str]()
    transit, channel = broker.transit, broker.channel
    for queue in queues or [stats.name for stats in transit.queues()]:
        for job in envelopes.jobs_in(transit, queue, envelopes.UNSTARTED):
            if envelope := Envelope.of_job(transit, job.id):
                raw = json.loads(envelope.celery_message)
                # Or a later import would take it for a repeat.
                raw["properties"]["delivery_tag"] = uuid()
                stock.Channel._put(channel, queue, raw)
                with contextlib.suppress(NotFound):
                    transit.job(job.id).cancel()
                moved[queue] += 1
    return moved
