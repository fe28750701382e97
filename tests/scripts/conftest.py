import pytest

from tests.scripts.driver import Queue


@pytest.fixture
def queue(app):
    return Queue(app)
