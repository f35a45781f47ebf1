"""Stopping tasks from another thread."""

import math
import os
import threading
import time


class StopSignal:
    """Once set, it ends the task of every run that has it, and lets no new one start."""

    def __init__(self) -> None:
        self.kill_at = math.inf
        """By `time.monotonic`."""
        self.has_grace = True
        self._event = os.eventfd(0)
        self._is_set = False
        self._lock = threading.Lock()  # A late `set` must not write to whatever reuses the descriptor.

    def set(self, grace_s: float = 0) -> None:
        """SIGTERM, and SIGKILL after `grace_s`. A later call can only shorten the grace."""
        with self._lock:
            self.kill_at = min(self.kill_at, time.monotonic() + grace_s)
            self.has_grace &= grace_s > 0
            self._is_set = True
            if self._event >= 0:
                os.eventfd_write(self._event, 1)

    def is_set(self) -> bool:
        return self._is_set

    def fileno(self) -> int:
        return self._event

    def close(self) -> None:
        """Call it when no run has the signal any more. `set` stays harmless."""
        with self._lock:
            if self._event >= 0:
                os.close(self._event)
                self._event = -1
