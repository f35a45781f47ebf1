"""The entries of a region's double-entry ledger."""

from enum import StrEnum

from rvp_protocol import wire
from rvp_protocol.effects import Record
from rvp_protocol.ids import Id
from rvp_protocol.job import Micros

OUTSIDE = "outside"
"""Where credit comes from, and so the only account that is below zero."""
FEES = "fees"


def available_account(project: Id) -> str:
    return f"available:{project}"


def held_account(project: Id) -> str:
    return f"held:{project}"


def earnings_account(owner: str) -> str:
    return f"earnings:{owner}"


class Kind(StrEnum):
    CREDIT = "credit"
    HOLD = "hold"
    SETTLE = "settle"
    RELEASE = "release"
    COMPENSATE = "compensate"
    """From a job's fees, for work that the tracker ordered and the tenant does not pay for."""


class Entry(Record, array_like=True):
    """A fixed array of integers and strings, with postings sorted by account: it has one encoding."""

    number: int
    kind: Kind
    at_ms: int
    lease: Id | None
    postings: tuple[tuple[str, Micros], ...]

    @property
    def key(self) -> int:
        return self.number

    def canonical_bytes(self) -> bytes:
        return wire.encode(self)
