"""The outbox table. `transit_redis/sqlalchemy/schema.py` has the same columns."""

from typing import Any, ClassVar

from django.db import models

from transit_redis.database import table


class _NoRows(models.Manager[Any]):
    """Keeps `dumpdata` off the table, which may not exist. A fixture should hold no jobs either."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()


class OutboxRow(models.Model):
    """A job that `in_transaction` has written. Read these rows, but leave changes to Transit."""

    number: Any = models.BigAutoField(primary_key=True)
    job_id: Any = models.CharField(max_length=255)
    realm: Any = models.CharField(max_length=255)
    queue: Any = models.CharField(max_length=255)
    task: Any = models.CharField(max_length=255)
    state: Any = models.CharField(max_length=16)
    error: Any = models.TextField()
    order_key: Any = models.CharField(max_length=32, null=True)
    flags: Any = models.IntegerField()
    enqueued_at: Any = models.BigIntegerField()
    job: Any = models.BinaryField()

    _for_fixtures = _NoRows()
    objects: ClassVar[models.Manager[Any]] = models.Manager()

    class Meta:
        app_label = "transit_redis"
        db_table = table.NAME
        default_permissions = ()
        # With `unique=True`, PostgreSQL would get a second index, for LIKE.
        constraints = (models.UniqueConstraint(fields=["job_id"], name="transit_outbox_job_id"),)
        indexes = (
            models.Index(fields=["realm", "state", "number"], name="transit_outbox_state"),
            models.Index(fields=["order_key", "state"], name="transit_outbox_order"),
        )
