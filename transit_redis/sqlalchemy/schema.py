"""Declares the outbox table. `transit_redis/django/models.py` has the same columns."""

import sqlalchemy as sa


def declare(metadata: sa.MetaData, name: str) -> sa.Table:
    """Adds the table to `metadata`, unless an outbox of another app has done so."""
    for table in metadata.tables.values():
        if table.name == name and table.info.get(__name__):
            return table
    return sa.Table(
        name,
        metadata,
        # SQLite numbers the rows only for a key of this type.
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("job_id", sa.String(255), nullable=False, unique=True),
        sa.Column("realm", sa.String(255), nullable=False),
        sa.Column("queue", sa.String(255), nullable=False),
        sa.Column("task", sa.String(255), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("order_key", sa.String(32)),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("enqueued_at", sa.BigInteger(), nullable=False),
        sa.Column("job", sa.LargeBinary(), nullable=False),
        sa.Index(f"{name}_state", "realm", "state", "number"),
        sa.Index(f"{name}_order", "order_key", "state"),
        info={__name__: True},
    )


def quoted_name(engine: sa.Engine, table: sa.Table) -> str:
    """Returns the table's name as it is written in SQL for this engine."""
    schemas = engine.get_execution_options().get("schema_translate_map") or {}
    preparer, schema = engine.dialect.identifier_preparer, schemas.get(table.schema, table.schema)
    name = preparer.quote(table.name)
    return f"{preparer.quote_schema(schema)}.{name}" if schema else name
