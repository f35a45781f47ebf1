"""What can happen to the tracker. Secrets and random names are made by the shell and arrive in events."""

from dataclasses import dataclass

from msgspec import Struct

from rvp_protocol.api import AskGrant, Submission
from rvp_protocol.effects import Effect
from rvp_protocol.ids import Hash, Id, Key, PeerId
from rvp_protocol.job import Micros
from rvp_protocol.leases import Receipt
from rvp_protocol.link import Hello, Load
from rvp_protocol.signing import Signed
from rvp_tracker.core.records import ReceiptRecord


class Event(Struct, frozen=True, tag=True):
    pass


class Started(Event, frozen=True):
    pass


class OpenAccount(Event, frozen=True):
    """Creates the project if it is new, credits it, and gives it one more token."""

    name: str
    credit: Micros
    token_hash: str
    unique: str
    secret: Key


class AddInvite(Event, frozen=True):
    secret_hash: str
    uses: int
    owner: str
    labels: dict[str, str]


class KeyAdded(Event, frozen=True):
    project: Id
    key: PeerId


class GrantAsked(Event, frozen=True):
    project: Id
    request: AskGrant


class JobSubmitted(Event, frozen=True):
    project: Id
    submission: Submission


class JobCancelled(Event, frozen=True):
    job: Id


class NodeJoined(Event, frozen=True):
    node: PeerId
    secret_hash: str


class NodeConnected(Event, frozen=True):
    node: PeerId
    host: str
    hello: Hello


class NodeLeaving(Event, frozen=True):
    node: PeerId


class NodeDisconnected(Event, frozen=True):
    """Its channel closed, or its heartbeats stopped."""

    node: PeerId


class NodeOverdue(Event, frozen=True):
    node: PeerId


class LoadChanged(Event, frozen=True):
    node: PeerId
    load: Load


class NodeRested(Event, frozen=True):
    node: PeerId
    job: Id
    stage: int


class RenewalAsked(Event, frozen=True):
    node: PeerId
    lease: Id


class RevocationsOverdue(Event, frozen=True):
    job: Id


class ReceiptArrived(Event, frozen=True):
    node: PeerId
    receipt: Signed[Receipt]


class StaleReceipt(Struct, frozen=True):
    node: PeerId
    lease: Id
    number: int
    digest: Hash


@dataclass(slots=True)
class Recall(Effect):
    """Look up the stored receipt with this lease and number, and answer with `Recalled`."""

    receipt: StaleReceipt


class Recalled(Event, frozen=True):
    receipt: StaleReceipt
    stored: ReceiptRecord | None
