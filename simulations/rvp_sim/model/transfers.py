"""Data on the move. A manifest travels at the network's rate, and is then on its receiver's disk."""

from collections.abc import Iterable

from rvp_protocol.holding import Holding
from rvp_protocol.ids import PeerId
from rvp_protocol.manifests import Manifest
from rvp_protocol.signing import Signed
from rvp_sim.engine.agenda import Steps
from rvp_sim.engine.machine import Machine
from rvp_sim.engine.network import CONNECT_TIMEOUT_S
from rvp_sim.promises import no_payload
from rvp_sim.scene import Scene

RETRY_FOR_S = 10.0
RETRY_PAUSE_S = 1.0


def reach(scene: Scene, asker: Machine, other: Machine, size_bytes: int = 0) -> Steps[bool]:
    """One exchange. A process that is gone refuses at once, and anything else that is wrong is silent."""
    network = scene.globe.wires(asker, other)
    yield 2 * network.delay_with_retries(asker, other) + network.transfer_s(asker, other, size_bytes)
    if network.connects(asker, other) and (other.process is None or other.process.active):
        return other.process is not None
    yield CONNECT_TIMEOUT_S
    return False


def fetch(
    scene: Scene,
    node: Machine,
    manifest: Manifest,
    holders: Iterable[PeerId],
    retry_s: float = RETRY_FOR_S,
    share: float = 1,
) -> Steps[bool]:
    """A share of a manifest is not kept."""
    size_bytes = int(manifest.size_bytes * share)
    others = [scene.machines[holder] for holder in holders if holder != node.id]
    deadline = scene.agenda.now + retry_s
    while manifest.id not in node.manifests:
        for holder in others:
            no_payload.check_transfer(node, holder, scene.globe.trackers[holder.region])
            if (yield from reach(scene, node, holder, size_bytes)) and manifest.id in holder.manifests:
                if manifest.id in node.manifests:  # A real node's fetches share chunks on their way.
                    return True
                if share == 1:
                    node.manifests.add(manifest.id)
                scene.counts["data_bytes"] += size_bytes
                scene.counts["fetched_bytes"] += size_bytes
                scene.counts["bytes_from_abroad"] += size_bytes * (holder.region != node.region)
                return True
        if scene.agenda.now >= deadline:
            return False
        yield RETRY_PAUSE_S
    return True


def hold(
    scene: Scene, owner: Machine, manifest: Manifest, holders: Iterable[PeerId]
) -> Steps[Signed[Holding] | None]:
    """The acknowledgement of the first that takes it."""
    for holder in [scene.machines[each] for each in holders]:
        no_payload.check_transfer(owner, holder, scene.globe.trackers[holder.region])
        if (yield from reach(scene, owner, holder, manifest.size_bytes)):
            holder.manifests.add(manifest.id)
            scene.counts["data_bytes"] += manifest.size_bytes
            return holder.identity.sign(Holding(manifest))
    return None
