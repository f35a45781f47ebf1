"""Stopping tasks from another thread."""

import os
import threading


class StopSignal:
    """Once set, it kills the task of every run that has it, and lets no new one start."""

    def __init__(self) -> None:
        self._event = os.eventfd(0)
        self._is_set = False
        self._lock = threading.Lock()  # A late `set` must not write to whatever reuses the descriptor.

    def set(self) -> None:
        with self._lock:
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
