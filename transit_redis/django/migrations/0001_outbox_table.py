"""Makes the outbox table, which only `in_transaction` needs."""

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("number", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.CharField(max_length=255)),
                ("realm", models.CharField(max_length=255)),
                ("queue", models.CharField(max_length=255)),
                ("task", models.CharField(max_length=255)),
                ("state", models.CharField(max_length=16)),
                ("error", models.TextField()),
                ("order_key", models.CharField(max_length=32, null=True)),
                ("flags", models.IntegerField()),
                ("enqueued_at", models.BigIntegerField()),
                ("job", models.BinaryField()),
            ],
            options={
                "db_table": "transit_outbox",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=["job_id"], name="transit_outbox_job_id")
                ],
                "indexes": [
                    models.Index(fields=["realm", "state", "number"], name="transit_outbox_state"),
                    models.Index(fields=["order_key", "state"], name="transit_outbox_order"),
                ],
            },
            managers=[("_for_fixtures", models.Manager())],
        ),
    )
