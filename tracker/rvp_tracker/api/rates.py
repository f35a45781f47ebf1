"""How many requests the API takes from one caller."""

from fastapi import HTTPException
from limits import RateLimitItem, RateLimitItemPerMinute

from rvp_protocol.ids import Id
from rvp_tracker.sections.directory import Settings
from rvp_tracker.services.signin.throttle import TooOften, Windows, network_of

FORWARDS_PER_MINUTE = 6000
"""From one address."""
REGIONS_FORWARDS_PER_MINUTE = 60_000
"""From one peered tracker."""


class Rates:
    def __init__(self, settings: Settings) -> None:
        self._windows = Windows()
        self._of_user = RateLimitItemPerMinute(settings.requests_per_minute, namespace="user")
        self._of_stranger = RateLimitItemPerMinute(
            settings.strangers_requests_per_minute, namespace="address"
        )
        self._of_forwarded = RateLimitItemPerMinute(FORWARDS_PER_MINUTE, namespace="forward")
        self._of_region = RateLimitItemPerMinute(REGIONS_FORWARDS_PER_MINUTE, namespace="region")

    def count_user(self, user: Id) -> None:
        self._count(self._of_user, user)

    def count_stranger(self, host: str) -> None:
        self._count(self._of_stranger, network_of(host))

    def count_forwarded(self, host: str) -> None:
        self._count(self._of_forwarded, network_of(host))

    def count_region(self, region: str) -> None:
        self._count(self._of_region, region)

    def _count(self, limit: RateLimitItem, caller: str) -> None:
        cause = f"The tracker takes {limit.amount:,} requests a minute from you."
        try:
            self._windows.count(limit, (caller,), cause)
        except TooOften as error:
            raise HTTPException(429, str(error), {"Retry-After": str(error.retry_after_s)}) from None
