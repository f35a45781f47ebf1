"""What happens to a node, besides its tracker's messages, and what its core asks of the executor."""

from dataclasses import dataclass

from rvp_node.core.state import Block
from rvp_protocol.effects import Effect
from rvp_protocol.holding import Holding
from rvp_protocol.ids import Id
from rvp_protocol.leases import Result
from rvp_protocol.link import Load
from rvp_protocol.manifests import Manifest
from rvp_protocol.signing import Signed


@dataclass(frozen=True, slots=True)
class Connected:
    load: Load


@dataclass(frozen=True, slots=True)
class Disconnected:
    pass


@dataclass(frozen=True, slots=True)
class ShutDown:
    pass


@dataclass(frozen=True, slots=True)
class CheckAllowance:
    lease: Id


@dataclass(slots=True)
class Fetch(Effect):
    """Get the block's data, and answer `Fetched`. Whatever happens, exactly one final `Packed` follows."""

    block: Block


@dataclass(frozen=True, slots=True)
class Fetched:
    lease: Id


@dataclass(slots=True)
class Run(Effect):
    """Run its tasks in a slot, and answer `SlotFreed`."""

    lease: Id


@dataclass(frozen=True, slots=True)
class SlotFreed:
    lease: Id


@dataclass(frozen=True, slots=True)
class Packed:
    """Results whose files are synced here and, if `holding` is set, at a second holder."""

    lease: Id
    results: tuple[Result, ...] = ()
    manifest: Manifest | None = None
    holding: Signed[Holding] | None = None
    final: bool = False
    fault: str | None = None


@dataclass(slots=True)
class Halt(Effect):
    """End its running task, and start no other."""

    lease: Id


@dataclass(slots=True)
class GiveBack(Effect):
    """Drop the later half of its unstarted tasks, and answer `GaveBack`."""

    lease: Id


@dataclass(frozen=True, slots=True)
class GaveBack:
    lease: Id
    tasks: tuple[int, ...]
