"""Asking a node to hold a manifest."""

from collections.abc import Callable

from rvp_net.host import Host
from rvp_protocol.direct import HOLD, Held, HoldProgress, HoldResults, HoldUpload
from rvp_protocol.errors import Refused, Unreachable
from rvp_protocol.holding import Holding
from rvp_protocol.ids import short
from rvp_protocol.peers import Peer
from rvp_protocol.signing import Signed

SILENCE_S = 15.0
MAX_REPORTS_WITHOUT_PROGRESS = 120


async def ask_to_hold(
    host: Host,
    holder: Peer,
    request: HoldUpload | HoldResults,
    on_progress: Callable[[int], None] = lambda done_bytes: None,
    on_report: Callable[[], None] = lambda: None,
) -> Signed[Holding]:
    """The holder fetches from `host`, which must be serving the chunks. Its acknowledgement is checked."""
    async with await host.open(holder, HOLD) as channel:
        await channel.send(request)
        done_bytes = stalled = 0
        while stalled < MAX_REPORTS_WITHOUT_PROGRESS:
            reply: Held | HoldProgress = await channel.receive_any(Held | HoldProgress, timeout_s=SILENCE_S)
            if isinstance(reply, Held):
                if reply.holding.verify(Holding, holder.id).manifest != request.manifest:
                    raise Refused(f"Node {short(holder.id)} acknowledged other data than it was given.")
                return reply.holding
            on_report()
            if done_bytes < reply.done_bytes <= request.manifest.size_bytes:
                done_bytes, stalled = reply.done_bytes, 0
                on_progress(done_bytes)
            else:
                stalled += 1
    raise Unreachable(f"Node {short(holder.id)} stopped taking data.")
