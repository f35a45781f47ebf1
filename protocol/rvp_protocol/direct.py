"""What clients and nodes ask of a node directly, so that no payload passes through a tracker."""

from hmac import compare_digest
from typing import Annotated, Literal

from blake3 import blake3
from msgspec import Meta, Struct

from rvp_protocol.backups import Mandate
from rvp_protocol.holding import Grant, Holding
from rvp_protocol.ids import Hash, Id, Key, PeerId
from rvp_protocol.leases import Amount, Receipt, Task
from rvp_protocol.manifests import Manifest
from rvp_protocol.signing import Signed
from rvp_protocol.wire import Message

HOLD = "hold"
LOGS = "logs"
NEWS = "news"

MAX_LOG_CURSORS = 4096
MAX_LOG_REPLY_BYTES = 1 << 20

Stream = Literal["stdout", "stderr"]


class HoldUpload(Message, frozen=True):
    """The node fetches the manifest from the asker, over the asker's own connection."""

    manifest: Manifest
    grant: Signed[Grant]
    try_first: Annotated[tuple[PeerId, ...], Meta(max_length=8)] = ()
    """The grant's holders that have it already, which spares the asker's uplink."""


class HoldResults(Message, frozen=True):
    """For results and for checkpoints."""

    manifest: Manifest
    mandate: Mandate
    checkpoint_of: Task | None = None
    """It then supersedes the older saves of this task under this lease."""


class HoldProgress(Message, frozen=True):
    """Sent about once a second while a large manifest arrives."""

    done_bytes: Amount


class Held(Message, frozen=True):
    holding: Signed[Holding]


class LogCursor(Struct, frozen=True):
    """A place in what one running task has written."""

    lease: Id
    task: Task
    stream: Stream
    offset: Amount


class ReadLogs(Message, frozen=True):
    """Ask for what a job's running tasks wrote past `cursors`; a stream with no cursor is read from 0."""

    job: Id
    proof: Hash
    cursors: Annotated[tuple[LogCursor, ...], Meta(max_length=MAX_LOG_CURSORS)] = ()
    only: tuple[int, Task] | None = None
    """A stage and a task, to leave out the others."""


class LogPiece(Struct, frozen=True):
    stage: Amount
    at: LogCursor
    data: bytes


class Logs(Message, frozen=True):
    pieces: tuple[LogPiece, ...]


class AskNews(Message, frozen=True):
    """Ask for the node's receipts of a job, past a cursor that starts at 0."""

    job: Id
    proof: Hash
    after: Amount


class StageReceipt(Struct, frozen=True):
    stage: Amount
    receipt: Signed[Receipt]


class News(Message, frozen=True):
    receipts: tuple[StageReceipt, ...]
    after: Amount
    """Unchanged once there is nothing more."""
    running: bool
    """The node has a block of the job."""


def watch_key(job_key: Key) -> Key:
    """Enough to check a proof, and not enough to read the job's data. Nodes store it with their receipts."""
    return blake3(b"rvp watch", key=job_key).digest()


def watch_proof(key: Key, asker: PeerId) -> Hash:
    """Shows that the asker has the job's `watch_key`. It is of no use to any other peer."""
    return blake3(asker.encode(), key=key).digest()


def is_proved(proof: Hash, key: Key, asker: PeerId) -> bool:
    return compare_digest(proof, watch_proof(key, asker))
