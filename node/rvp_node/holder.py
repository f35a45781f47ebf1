"""Holding data for tenants and for other nodes, on the tracker's signed word."""

import trio

from rvp_data.index import chunk_ids
from rvp_net.channel import Channel
from rvp_node.executor.resuming import fetch_save, pinning
from rvp_node.executor.workspace import Swarm
from rvp_node.hardware import require_disk
from rvp_protocol.checkpoints import series_name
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

    def _series(self, request: HoldResults, asker: Peer) -> str | None:
        """The series of saves that it belongs to, if any, and if the asker may ask."""
        lease = request.mandate.verify(self._swarm.tracker.id)[-1]
        if lease.node != asker.id:
            raise Refused("The lease is another node's.")
        if request.checkpoint_of is None:
            return None
        if request.checkpoint_of not in lease.tasks:
            raise Refused("The checkpoint is of a task that is not the lease's.")
        return series_name(lease.id, request.checkpoint_of)

    def _sources(self, request: HoldUpload, asker: Peer) -> list[Peer]:
        """Where to fetch from, if the asker may ask. Any address here is the tracker's word, not theirs."""
        grant = request.grant.verify(Grant, self._swarm.tracker.id)
        if grant.uploader != asker.id or request.manifest not in grant.manifests:
            raise Refused("The grant is for another uploader, or for other data.")
        if self._identity.id not in [holder.id for holder in grant.holders]:
            raise Refused("The grant is for other nodes.")
        return [*(holder for holder in grant.holders if holder.id in request.try_first), asker]

    async def _serve(self, channel: Channel) -> None:
        request = await channel.receive_any(HoldUpload | HoldResults, timeout_s=REQUEST_TIMEOUT_S)
        asker = Peer(channel.peer)
        if isinstance(request, HoldResults):
            sources, series = [asker], self._series(request, asker)
        else:
            sources, series = self._sources(request, asker), None
        manifest: Manifest = request.manifest
        self._promised_bytes += manifest.size_bytes
        try:
            require_disk(self._swarm.store.directory, self._promised_bytes)
            await self._take(channel, manifest, sources, series)
        except* OSError as errors:
            raise Unreachable(f"The node can't store the data. {errors.exceptions[0].args[-1]}.") from None
        finally:
            self._promised_bytes -= manifest.size_bytes
        await channel.send(Held(self._identity.sign(Holding(manifest))))

    async def _take(
        self, channel: Channel, manifest: Manifest, sources: list[Peer], series: str | None
    ) -> None:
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
            if series:
                async with pinning(self._swarm) as pin:
                    await fetch_save(self._swarm, pin, manifest, sources, count)
                    await trio.to_thread.run_sync(self._swarm.shelf.keep, series, manifest)
            else:
                index = await self._swarm.fetcher.whole(manifest, sources, count)
                await trio.to_thread.run_sync(self._swarm.store.sync, chunk_ids(manifest, index))
            nursery.cancel_scope.cancel()
