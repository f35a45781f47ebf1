"""A job's receipts, straight to those who have its key, for while the tracker is away."""

from pathlib import Path

import trio

from rvp_data.records import RecordReaders
from rvp_net.channel import Channel
from rvp_node import store
from rvp_node.core.state import NodeState, StoredReceipt
from rvp_protocol.direct import AskNews, News, StageReceipt, is_proved, watch_key
from rvp_protocol.errors import Refused

REQUEST_TIMEOUT_S = 10.0
PAGE_RECEIPTS = 256
PAGE_BYTES = 1 << 20


class Followers:
    def __init__(self, directory: Path, node: NodeState) -> None:
        self._node = node
        self._readers = RecordReaders(directory / store.DATABASE, store.SCHEMA)
        self._reading = trio.CapacityLimiter(1)

    def _read(self, request: AskNews) -> tuple[list[StoredReceipt], int]:
        page, after, size_bytes = [], request.after, 0
        with self._readers.snapshot() as records:
            for after, stored in store.receipts_of_job(records, request.job, request.after, PAGE_RECEIPTS):  # noqa: B007
                page.append(stored)
                if (size_bytes := size_bytes + len(stored.signed.body)) > PAGE_BYTES:
                    break
        return page, after

    async def serve(self, channel: Channel) -> None:
        request = await channel.receive(AskNews, timeout_s=REQUEST_TIMEOUT_S)
        stored, after = await trio.to_thread.run_sync(self._read, request, limiter=self._reading)
        blocks = [block for block in self._node.blocks.values() if block.job.id == request.job]
        keys = {watch_key(block.job.key) for block in blocks}
        keys.update(each.watch_key for each in stored if each.watch_key)
        if not all(is_proved(request.proof, key, channel.peer) for key in keys):
            raise Refused("Only the job's project may follow it.")
        receipts = tuple(StageReceipt(each.stage, each.signed) for each in stored if each.watch_key)
        await channel.send(News(receipts, after, running=bool(blocks)))
