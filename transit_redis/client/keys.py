"""The names of a realm's keys. All keys of a partition share one hash tag."""

import binascii
import functools
import itertools
import zlib

from transit_redis.core.ids import MAX_PARTITIONS

# These names are stored, so some are older than the words that the code uses: `guards` is the reply
# cache, `pacts` the queue entries, and `voided` the tombstones. docs/reference/storage.md has all.
PARTITION_KEYS = frozenset(
    {"meta", "guards", "guard_expiries", "routes", "new_route", "workers", "worker_expiries"}
    | {"processes", "process_states", "mailboxes", "names", "stopped", "calls", "call_expiries"}
    | {"timers", "belongings", "agendas", "outbox", "channels", "undelivered", "errand"}
    | {"outbox_ends", "resources", "resource_keys", "uniques", "rates", "load_marker"}
    | {"schedules", "schedule_expiries"}
    | {"queues", "unmigrated"}
    | {"channel_progress", "held_back"}
    | {"outbox_bodies", "outbox_jobs", "pins"}
    | {"declared_schedules"}
    | {"by_name", "limits"}
    | {"schedule_ticks", "schedule_names", "mailbox_streams"}
)
QUEUE_KEYS = frozenset(
    {"pacts", "blobs", "states", "history", "counters", "watchers", "followers", "wake"}
    | {"ready", "voided", "delayed", "leases", "shared_leases", "lines", "agenda"}
    | {"gated", "slots", "holds", "stopping", "throttled", "inputs", "workflows", "progress"}
    | {"recent", "kept", "failed", "notes", "reports"}
    | {"wake_unreadable"}
    | {"suspended", "journals", "journal_parts"}
    | {"task_counts", "samples", "held_lists"}
    | {"permits", "limit_waiters", "blocked_lists", "mailbox"}
)

_CLUSTER_SLOTS = 16384


@functools.cache
def hash_tag(partition: int) -> str:
    """Returns the hash tag of a partition's keys.

    The tags are chosen so that any power of two of partitions is spread evenly over the cluster
    slots.
    """
    band = int(f"{partition:08b}"[::-1], 2)
    candidates = (f"{partition}.{salt}" for salt in itertools.count())
    return next(tag for tag in candidates if slot(tag) * MAX_PARTITIONS // _CLUSTER_SLOTS == band)


def slot(tag: str) -> int:
    """Returns the cluster slot of a hash tag."""
    return binascii.crc_hqx(tag.encode(), 0) % _CLUSTER_SLOTS


def key(realm: str, partition: int, name: str, queue: str = "") -> bytes:
    """Returns a key's full name. A queue's name comes last, where no character has a meaning."""
    prefix = f"transit:{realm}:{{{hash_tag(partition)}}}:{name}"
    if name in PARTITION_KEYS:
        return prefix.encode()
    if name not in QUEUE_KEYS:
        raise KeyError(name)
    return f"{prefix}:{queue}".encode()


def partition_for(text: str, partitions: int) -> int:
    """Returns the one partition that decides everything about `text`, such as a name."""
    return zlib.crc32(text.encode(errors="surrogatepass")) % partitions
