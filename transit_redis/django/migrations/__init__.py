"""The migrations that make the outbox table."""
