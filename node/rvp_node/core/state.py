"""A node's live state, and the one thing that it stores: its receipts."""

from dataclasses import dataclass, field
from enum import Enum, auto

from rvp_protocol.effects import Record, Seconds
from rvp_protocol.ids import Id, PeerId
from rvp_protocol.job import Job, Stage
from rvp_protocol.leases import Boot, Lease, Receipt, Settlement
from rvp_protocol.link import Hardware, Offer, Terms
from rvp_protocol.signing import Identity, Signed


class StoredReceipt(Record):
    lease: Id
    number: int
    signed: Signed[Receipt]
    settlement: Signed[Settlement] | None = None

    @property
    def key(self) -> str:
        return f"{self.lease}/{self.number}"


class Phase(Enum):
    """In this order. A block that is halted or fails skips to the last."""

    FETCHING = auto()
    READY = auto()
    RUNNING = auto()
    REPORTING = auto()
    """Its slot is free, and its last results are on their way to a second holder."""


@dataclass(slots=True, eq=False)
class Block:
    offer: Offer
    lease: Lease
    job: Job
    arrived_at: Seconds
    allowance_us: int
    phase: Phase = Phase.FETCHING
    halted: bool = False
    receipts: int = 0
    reported_us: int = 0
    """The run time in its receipts so far."""
    unreported_from_us: int = 0
    """Where the time that no receipt covers yet begins, counted from its arrival."""
    renew_at_us: int = 0

    @property
    def stage(self) -> Stage:
        return self.job.stages[self.lease.stage]


@dataclass(frozen=True, slots=True)
class Setup:
    """What is fixed for one start of a node."""

    identity: Identity
    tracker: PeerId
    free_region: bool
    boot: Boot
    port: int
    hardware: Hardware
    terms: Terms


@dataclass(slots=True)
class NodeState:
    setup: Setup
    connected: bool = False
    leaving: bool = False
    newest_lease: tuple[int, int] = (0, 0)
    """Its generation and number."""
    blocks: dict[Id, Block] = field(default_factory=dict)
    """In the order of their arrival."""
    unsettled: dict[tuple[Id, int], StoredReceipt] = field(default_factory=dict)
