"""Checks that a caller may set the job options that affect the whole realm.

Unique keys and rate limits are shared by all queues, so a grant on one queue must not set them.
"""

from collections.abc import Mapping
from typing import Any

from transit_redis import App, NotGranted, Task
from transit_redis.core.json_options import REALM_WIDE
from transit_redis.core.options import DEFAULT_QUEUE


async def task_for(app: App, name: str, chosen: Mapping[str, Any]) -> Task[..., Any]:
    """Returns a task with the options that a caller chose, or raises `NotGranted`.

    The options that the task was declared with need no extra grant, as long as the job goes to the
    task's own queue. If the app lacks the task, a worker makes that check later.
    """
    task = app.named(name).using(**chosen)
    declared = task.definition.options
    is_moved = task.spec.queue != declared.get("queue", DEFAULT_QUEUE)
    for option in (*REALM_WIDE, "limits"):
        affects_other_queues = option in chosen or (is_moved and declared.get(option))
        if affects_other_queues and not await app.principals.amay("send", everything=True):
            raise NotGranted(
                f"{option} can hold up the jobs of other queues, so it needs the grant send on "
                "everything. Otherwise, declare the option on the task, give the server that app, "
                "and use the task's own queue."
            )
    return task.for_untrusted_caller()
