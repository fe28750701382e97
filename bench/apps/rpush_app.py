"""No queue at all: what one round trip through redis-py costs."""

from functools import partial

from redis import Redis

from bench.apps.settings import URL

enqueue = partial(Redis.from_url(URL).rpush, "numbers")
