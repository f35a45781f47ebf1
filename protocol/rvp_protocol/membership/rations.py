"""How much work one member can cause another."""

import math
from dataclasses import dataclass

from rvp_protocol.effects import Seconds


@dataclass(frozen=True, slots=True)
class Rate:
    burst: int
    per_s: float


WORK = Rate(burst=2048, per_s=128)
"""What a member's messages may cost us, in signature checks."""
ACCUSATIONS = Rate(burst=16, per_s=0.2)
"""An accuser's, wherever they come from. One that proves true is given back."""
ANNOUNCEMENTS = Rate(burst=8, per_s=0.5)
"""A member's records that are passed on at once. The rest wait for a probe to carry them."""

DIAL_COST = 8
SUMMARY_COST = 128
FORGERY_COST = 256


@dataclass(slots=True)
class Ration:
    """A token bucket, kept as the time at which it will be full again."""

    rate: Rate
    full_at: Seconds = -math.inf

    def take(self, now: Seconds, amount: int = 1) -> bool:
        if max(self.full_at - now, 0) * self.rate.per_s + amount > self.rate.burst:
            return False
        self.charge(now, amount)
        return True

    def charge(self, now: Seconds, amount: int) -> None:
        self.full_at = max(self.full_at, now) + amount / self.rate.per_s

    def give_back(self) -> None:
        self.full_at -= 1 / self.rate.per_s
