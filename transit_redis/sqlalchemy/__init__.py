"""Transit for SQLAlchemy: enqueueing in a database's transaction."""

from transit_redis.database.outbox import RefusedRow
from transit_redis.sqlalchemy.outbox import Outbox

__all__ = ["Outbox", "RefusedRow"]
