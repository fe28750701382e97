"""Celery's own integration tests, on its worker and on Transit's."""
