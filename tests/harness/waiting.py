"""Waiting for a condition."""

import time

PATIENCE_S = 90
"""Only a hang should reach it, however busy the machine is."""
_LONGEST_REST_S = 0.5


def eventually(condition, *, patience_s=PATIENCE_S, every_s=0.1):
    """The first true value of `condition()`. A costly one is followed by a rest as long as it took."""
    deadline = time.monotonic() + patience_s
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition did not hold within {patience_s} s.")
        time.sleep(max(every_s, min(time.monotonic() - began, _LONGEST_REST_S)))
