"""A sandbox started ahead of need, which takes the 10 ms of bubblewrap out of a short job's way."""

import threading
from collections.abc import Callable
from contextlib import suppress

from rvp_sandbox.contract import Limits, SandboxError
from rvp_sandbox.sandbox import Sandbox

DELAY_S = 0.01
"""Time for a short task to end and be reported, before the spare competes with it for a core."""
KEEP_S = 10.0


class Spare:
    """It has run nothing, and goes to one taker at most. Untaken, it is closed after `KEEP_S`."""

    def __init__(self, limits: Limits, start: Callable[[], Sandbox]) -> None:
        self.limits = limits
        self._sandbox: Sandbox | None = None
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._keep, args=[start], name="spare-sandbox", daemon=True)
        self._thread.start()

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    @property
    def is_gone(self) -> bool:
        return not self._thread.is_alive()

    def take(self) -> Sandbox | None:
        """Waits for one that is starting, which is sooner than starting another."""
        with self._lock:
            sandbox, self._sandbox = self._sandbox, None
            self._over.set()
        return sandbox

    def discard(self) -> None:
        self._over.set()

    def close(self) -> None:
        self.discard()
        self._thread.join()

    def _keep(self, start: Callable[[], Sandbox]) -> None:
        self._over.wait(DELAY_S)
        with suppress(SandboxError):  # Whoever then opens a sandbox meets the same fault, and reports it.
            with self._lock:
                if not self.is_over:
                    self._sandbox = start()
            self._over.wait(KEEP_S)
            if unused := self.take():
                unused.close()
        self._over.set()
