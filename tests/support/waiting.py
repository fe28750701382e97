"""Tests wait on conditions, not for lengths of time."""

import time


def wait_for(condition, timeout=30, describe=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = describe() if describe else f"line {condition.__code__.co_firstlineno}"
            raise AssertionError(f"Still false after {timeout} s: {detail}")
        time.sleep(0.01)
    return value
