from tests.apps.fixtures import serve, stage
from tests.processes.conftest import (
    app,
    batching,
    call,
    clock,
    open_app,
    peer,
    probe,
    pytest_generate_tests,
)

__all__ = [
    "app",
    "batching",
    "call",
    "clock",
    "open_app",
    "peer",
    "probe",
    "pytest_generate_tests",
    "serve",
    "stage",
]
