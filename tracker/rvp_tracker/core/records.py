"""What the tracker stores. Sets of tasks are bitmaps, and there is a row per receipt, never per task."""

from msgspec import Struct, field
from pyroaring import BitMap

from rvp_protocol.api import State
from rvp_protocol.effects import Record, Seconds
from rvp_protocol.ids import Hash, Id, Key, PeerId
from rvp_protocol.job import Job, Micros
from rvp_protocol.leases import Boot, Receipt, Settlement
from rvp_protocol.link import Hardware, Terms
from rvp_protocol.manifests import Manifest
from rvp_protocol.peers import Address
from rvp_protocol.signing import Signed
from rvp_tracker.core.tally import Tally


class Named(Record):
    id: str

    @property
    def key(self) -> str:
        return self.id


class Counters(Named):
    jobs: int = 0
    leases: int = 0
    entries: int = 0


class Project(Named):
    name: str
    secret: Key
    keys: list[PeerId] = []


class Token(Named):
    """Its id is the token's hash."""

    project: Id


class InviteRecord(Named):
    """Its id is the hash of the invite's secret."""

    uses_left: int
    owner: str
    labels: dict[str, str]


class Account(Named):
    balance: Micros = 0


class NodeRecord(Named):
    owner: str
    labels: dict[str, str]
    boot: Boot = b""
    address: Address | None = None
    hardware: Hardware | None = None
    terms: Terms | None = None


class UploadRecord(Record):
    project: Id
    manifest: Manifest
    holders: list[PeerId] = []

    @property
    def key(self) -> str:
        return upload_key(self.project, self.manifest)


def upload_key(project: Id, manifest: Manifest) -> str:
    return f"{project}/{manifest.id.hex()}"


class JobSpec(Named):
    signed: Signed[Job]


class StageRecord(Struct):
    name: str
    total: int
    unopened: BitMap
    """Waiting for the stages that they need."""
    ready: BitMap = field(default_factory=BitMap)
    succeeded: BitMap = field(default_factory=BitMap)
    failed: BitMap = field(default_factory=BitMap)
    skipped: BitMap = field(default_factory=BitMap)
    running: int = 0
    attempts: Tally = field(default_factory=Tally)
    """Attempts that ended without deciding the task, of which `failures` and `losses` are two kinds."""
    failures: Tally = field(default_factory=Tally)
    losses: Tally = field(default_factory=Tally)
    failed_on: dict[PeerId, BitMap] = {}
    given_up: dict[str, BitMap] = {}
    """The failed tasks that have no result, by the reason."""
    holders: set[tuple[PeerId, ...]] = set()
    """For each manifest of its results, the nodes that have it."""
    result_bytes: int = 0
    measured_tasks: int = 0
    measured_s: Seconds = 0

    @property
    def undecided(self) -> int:
        return self.total - len(self.succeeded) - len(self.failed) - len(self.skipped)


class JobRecord(Named):
    number: int
    project: Id
    name: str
    digest: Hash
    budget: Micros | None
    submitted_at: Seconds
    stages: list[StageRecord]
    state: State = State.QUEUED
    reason: str | None = None
    ended_at: Seconds | None = None
    settled: bool = False
    cost: Micros = 0
    held: Micros = 0
    one_copy: bool = False
    revision: int = 0
    """Rises with each change. It orders the job's receipts, and is the cursor of those who follow it."""


class Share(Record):
    """What one node did for one job."""

    job: Id
    node: PeerId
    tasks: int = 0
    run_us: int = 0
    cost: Micros = 0

    @property
    def key(self) -> str:
        return f"{self.job}/{self.node}"


class LeaseRecord(Named):
    number: int
    job: Id
    stage: int
    node: PeerId
    lane: Id
    tasks: BitMap
    remaining: BitMap
    rate: Micros
    issued_at: Seconds
    active_at: Seconds | None = None
    """When its current task began, as far as we know. None while it waits for its slot."""
    allowance_us: int = 0
    billed_us: int = 0
    held: Micros = 0
    starved: bool = False
    """Its last renewal was refused for lack of money."""
    receipts: int = 0
    closed_at: Seconds | None = None
    lost: BitMap = field(default_factory=BitMap)
    """Tasks that it may have started and never reported."""
    heard_at: Seconds | None = None
    """When its last receipt came."""

    def when(self, offset_us: int) -> Seconds:
        """A receipt's offset on our own clock. A node can't place it later than we heard of it."""
        return min(self.issued_at + offset_us / 1e6, self.heard_at or self.issued_at)


class ReceiptRecord(Record):
    job: Id
    revision: int
    stage: int
    lease: Id
    number: int
    signed: Signed[Receipt]
    settlement: Signed[Settlement]
    accepted: BitMap
    holders: tuple[PeerId, ...]

    @property
    def key(self) -> str:
        return receipt_key(self.lease, self.number)


def receipt_key(lease: Id, number: int) -> str:
    return f"{lease}/{number}"
