"""What `rvp-node status` asks the running node, and its answer."""

from typing import Literal

from msgspec import Struct

from rvp_protocol.curbs import Mode
from rvp_protocol.ids import Id, PeerId
from rvp_protocol.trials import Proof


class AskStatus(Struct, tag=True):
    pass


class SetMode(Struct, tag=True):
    """It lasts across restarts, and takes the place of one that was set in the console."""

    mode: Mode


class Reload(Struct, tag=True):
    """Read node.toml now."""


class Uncurb(Struct, tag=True):
    """Drop all that was set in the console."""


class Depart(Struct, tag=True):
    """Hand work and data on, for good. The node is done with that once its status says `released`."""


Request = AskStatus | SetMode | Reload | Uncurb | Depart
"""Each is answered with the status."""


class Running(Struct):
    job: Id
    epoch: int
    stage: str
    task: int | None
    backup: PeerId | None


class Member(Struct):
    id: PeerId
    state: str
    address: str
    free_slots: int | None


class BackingUp(Struct):
    job: Id
    stage: str
    executor: PeerId


class GpuState(Struct):
    index: int
    model: str
    memory_bytes: int
    lent: bool
    job: Id | None
    load_percent: float | None = None
    memory_used_bytes: int | None = None
    temperature_c: float | None = None
    power_w: float | None = None


class CacheUse(Struct, frozen=True):
    limit_bytes: int
    used_bytes: int
    pinned_bytes: int


class Status(Struct):
    id: PeerId
    state: Literal["online", "paused", "offline"]
    tracker_connected: bool
    members: list[Member]
    """The whole cell, this node included."""
    running: list[Running]
    backing_up: list[BackingUp]
    region: str
    pid: int
    port: int
    slots: int
    paused_because: str | None
    unsettled_receipts: int
    reach: str
    cache: CacheUse
    gpus: list[GpuState]
    frozen: bool
    problems: list[str]
    """With the owner's settings. The node works on as far as it can."""
    released: bool = False
    hardware: Proof | None = None
    """From its certificate. None in a region without trials."""
    curbs: dict[str, str] = {}
    """What is set in the console: `mode`, and keys of node.toml."""
    fault: str | None = None
    """Why the machine can't run tasks, as opposed to someone's choice that it should not."""
