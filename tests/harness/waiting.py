"""Waiting for a condition."""

import time

PATIENCE_S = 90
"""Only a hang should reach it, however busy the machine is."""


def eventually(condition, *, patience_s=PATIENCE_S, every_s=0.1):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition did not hold within {patience_s} s.")
        time.sleep(every_s)
    return value
