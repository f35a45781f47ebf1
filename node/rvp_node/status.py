"""What `rvp-node status` asks the running node, and its answer."""

from typing import Literal

from msgspec import Struct

from rvp_protocol.ids import Id, PeerId


class AskStatus(Struct):
    pass


class Running(Struct):
    job: Id
    epoch: int
    stage: str
    task: int | None


class Status(Struct):
    id: PeerId
    state: Literal["online", "paused", "offline"]
    tracker_connected: bool
    running: list[Running]
    region: str
    pid: int
    port: int
    slots: int
    paused_because: str | None
    unsettled_receipts: int
