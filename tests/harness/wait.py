"""Waiting for an event that has no descriptor to wait on."""

import time
from collections.abc import Callable
from typing import TypeVar

# Only a failing test waits this long. It is sized for a lab on a busy machine.
PATIENCE_S = 120

T = TypeVar("T")


def wait_for(condition: Callable[[], T], what: str = "", timeout: float = PATIENCE_S) -> T:
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(0.05)
    return value
