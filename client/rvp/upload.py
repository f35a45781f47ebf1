"""Hands manifests to the nodes that the tracker names."""

from collections.abc import Sequence

from rvp.connection import Connection
from rvp.progress import OnProgress, Progress
from rvp_data.store import ChunkStore
from rvp_net.holding import ask_to_hold
from rvp_net.host import Host
from rvp_net.transfer import serve_chunks
from rvp_protocol.api import AskGrant
from rvp_protocol.direct import HoldUpload
from rvp_protocol.errors import Refused, RvpError, Unreachable
from rvp_protocol.holding import COPIES, Grant, Holding
from rvp_protocol.ids import short
from rvp_protocol.manifests import Manifest
from rvp_protocol.peers import Peer
from rvp_protocol.signing import Signed

_FAULTS_SHOWN = 3


def upload(
    connection: Connection, store: ChunkStore, manifests: Sequence[Manifest], on_progress: OnProgress
) -> tuple[Signed[Holding], ...]:
    """Each manifest gets `COPIES` holders, or one if no other can be had."""
    session, _ = connection.signer()
    peers = connection.peers()
    grant = connection.tracker.grant(AskGrant(peers.id, tuple(manifests)))
    handover = _Handover(grant, grant.verify(Grant, session.tracker).holders)
    total_bytes = sum(manifest.size_bytes for manifest in manifests)

    async def hand_over_all(host: Host) -> tuple[Signed[Holding], ...]:
        async with peers.sending:
            serve_chunks(host, store)
            return tuple([holding for each in manifests for holding in await handover.give(host, each)])

    def report() -> None:
        on_progress(Progress("uploading", handover.done_bytes, total_bytes))

    holdings = peers.start(hand_over_all).result(report)
    report()
    connection.holders |= dict.fromkeys(manifests, tuple(handover.holders))
    return holdings


class _Handover:
    def __init__(self, grant: Signed[Grant], holders: Sequence[Peer]) -> None:
        self.done_bytes = 0
        """A byte counts in full once all of its copies are made."""
        self._grant = grant
        self.holders = list(holders)

    async def give(self, host: Host, manifest: Manifest) -> list[Signed[Holding]]:
        holdings: list[Signed[Holding]] = []
        faults: list[tuple[Peer, RvpError]] = []
        before_bytes = self.done_bytes
        copies = min(COPIES, len(self.holders))

        def count(done_bytes: int) -> None:
            self.done_bytes = before_bytes + (len(holdings) * manifest.size_bytes + done_bytes) // copies

        for holder in list(self.holders):
            request = HoldUpload(manifest, self._grant, tuple(holding.signer for holding in holdings))
            try:
                holdings.append(await ask_to_hold(host, holder, request, count))
            except RvpError as error:
                faults.append((holder, error))
                self.holders.remove(holder)
                self.holders.append(holder)  # The next manifest tries it last.
            count(0)
            if len(holdings) == COPIES:
                break
        if not holdings:
            raise _no_holder(faults)
        self.done_bytes = before_bytes + manifest.size_bytes
        return holdings


def _no_holder(faults: Sequence[tuple[Peer, RvpError]]) -> RvpError:
    causes = " ".join(f"Node {short(peer.id)}: {error}" for peer, error in faults[:_FAULTS_SHOWN])
    worth_retrying = not faults or any(isinstance(error, Unreachable) for _, error in faults)
    return (Unreachable if worth_retrying else Refused)(f"No node took the job's data. {causes}")
