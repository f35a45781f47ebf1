"""Bounds on buffered bytes.

Windows bound one stream, but their sum over all streams is far more than a host has. Reserving memory for
each window would let idle streams starve busy ones, so we count the bytes that are really held, and make
room by resetting whoever holds the most.
"""

from typing import Protocol


class Holder(Protocol):
    def shed(self) -> None:
        """Give up buffered bytes, and report that with `Budget.record`."""


class Budget:
    """A host's budget is held by its connections' budgets, and a connection's by its streams."""

    def __init__(self, limit_bytes: int, parent: "Budget | None" = None) -> None:
        self.used_bytes = 0
        self._limit_bytes = limit_bytes
        self._parent = parent
        self._held: dict[Holder, int] = {}

    def record(self, holder: Holder, size_bytes: int) -> None:
        """Note what `holder` holds now. This may shed any holder, that one too."""
        grew = size_bytes > self._held.get(holder, 0)
        self.used_bytes += size_bytes - self._held.pop(holder, 0)
        if size_bytes:
            self._held[holder] = size_bytes
        while grew and self.used_bytes > self._limit_bytes:
            self.shed()
        if self._parent is not None:
            self._parent.record(self, self.used_bytes)

    def shed(self) -> None:
        max(self._held, key=self._held.__getitem__).shed()
