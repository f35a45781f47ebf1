"""Holding data for tenants and for other nodes, on the tracker's signed word."""

import trio

from rvp_data.index import chunk_ids
from rvp_net.channel import Channel
from rvp_node.executor.workspace import Swarm
from rvp_node.hardware import require_disk
from rvp_protocol.direct import HOLD, Held, HoldProgress, HoldResults, HoldUpload
from rvp_protocol.errors import Refused, Unreachable
from rvp_protocol.holding import Grant, Holding
from rvp_protocol.manifests import Manifest
from rvp_protocol.peers import Peer
from rvp_protocol.signing import Identity

REQUEST_TIMEOUT_S = 10.0
REPORT_EVERY_S = 1.0


class Holder:
    def __init__(self, identity: Identity, swarm: Swarm) -> None:
        self._identity, self._swarm = identity, swarm
        self._promised_bytes = 0
        swarm.host.serve(HOLD, self._serve)

    def _sources(self, request: HoldUpload | HoldResults, asker: Peer) -> list[Peer]:
        """Where to fetch from, if the asker may ask. Any address here is the tracker's word, not theirs."""
        tracker = self._swarm.tracker.id
        if isinstance(request, HoldResults):
            if request.mandate.verify(tracker)[-1].node != asker.id:
                raise Refused("The lease is another node's.")
            return [asker]
        grant = request.grant.verify(Grant, tracker)
        if grant.uploader != asker.id or request.manifest not in grant.manifests:
            raise Refused("The grant is for another uploader, or for other data.")
        if self._identity.id not in [holder.id for holder in grant.holders]:
            raise Refused("The grant is for other nodes.")
        return [*(holder for holder in grant.holders if holder.id in request.try_first), asker]

    async def _serve(self, channel: Channel) -> None:
        request = await channel.receive_any(HoldUpload | HoldResults, timeout_s=REQUEST_TIMEOUT_S)
        sources = self._sources(request, Peer(channel.peer))
        manifest: Manifest = request.manifest
        self._promised_bytes += manifest.size_bytes
        try:
            require_disk(self._swarm.store.directory, self._promised_bytes)
            await self._take(channel, manifest, sources)
        except* OSError as errors:
            raise Unreachable(f"The node can't store the data. {errors.exceptions[0].args[-1]}.") from None
        finally:
            self._promised_bytes -= manifest.size_bytes
        await channel.send(Held(self._identity.sign(Holding(manifest))))

    async def _take(self, channel: Channel, manifest: Manifest, sources: list[Peer]) -> None:
        done_bytes = 0

        def count(size_bytes: int) -> None:
            nonlocal done_bytes
            done_bytes += size_bytes

        async def report() -> None:
            while True:
                await trio.sleep(REPORT_EVERY_S)
                await channel.send(HoldProgress(done_bytes))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(report)
            index = await self._swarm.fetcher.whole(manifest, sources, count)
            await trio.to_thread.run_sync(self._swarm.store.sync, chunk_ids(manifest, index))
            nursery.cancel_scope.cancel()
