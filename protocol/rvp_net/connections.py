"""A host's connections: accepting them, dialing them, and finding a live one."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from rvp_net import limits, tcp
from rvp_net.budget import Budget
from rvp_net.muxer import Link, Muxer
from rvp_net.noise import Handshaker
from rvp_net.stream import Stream
from rvp_protocol.errors import Unreachable
from rvp_protocol.ids import PeerId, short
from rvp_protocol.peers import Peer
from rvp_protocol.signing import Identity

log = logging.getLogger(__name__)

_ACCEPT_PAUSE_S = 0.5


@dataclass
class _Dial:
    peer: Peer
    done: trio.Event = field(default_factory=trio.Event)
    failure: Unreachable | None = None


class Connections:
    def __init__(
        self, identity: Identity, nursery: trio.Nursery, on_stream: Callable[[Stream, str], None]
    ) -> None:
        self.budget = Budget(limits.HOST_BUFFER_BYTES)
        self._handshaker = Handshaker(identity)
        self._nursery = nursery
        self._on_stream = on_stream
        self._by_peer: dict[PeerId, list[Muxer]] = {}
        self._inbound: dict[Muxer, None] = {}  # Oldest first.
        self._dials: dict[PeerId, _Dial] = {}
        self._leaving = False

    async def to(self, peer: Peer) -> Muxer:
        while (muxer := self._newest(peer.id)) is None:
            dial = self._dials.get(peer.id)
            if dial is None:
                return await self._dial(peer)
            await dial.done.wait()
            if dial.failure is not None and dial.peer == peer and self._newest(peer.id) is None:
                raise type(dial.failure)(str(dial.failure))
        return muxer

    async def accept_from(self, listener: trio.SocketListener) -> None:
        handshakes = trio.Semaphore(limits.INBOUND_HANDSHAKES)
        async with trio.open_nursery() as nursery:
            while True:
                await handshakes.acquire()  # Further callers wait in the kernel's backlog.
                try:
                    nursery.start_soon(self._admit, await listener.accept(), handshakes)
                except OSError as error:
                    handshakes.release()
                    log.warning("Can't accept a connection: %s.", error.strerror)
                    await trio.sleep(_ACCEPT_PAUSE_S)  # Out of file descriptors, most likely.

    async def leave(self) -> None:
        self._leaving = True
        muxers = [muxer for muxers in self._by_peer.values() for muxer in muxers]
        for muxer in muxers:
            muxer.leave()
        with trio.move_on_after(limits.GOODBYE_S):
            for muxer in muxers:
                await muxer.finished.wait()

    def _newest(self, peer: PeerId) -> Muxer | None:
        """An older connection may lead to a process that is gone and never said so."""
        return next((muxer for muxer in reversed(self._by_peer.get(peer, ())) if muxer.alive), None)

    async def _dial(self, peer: Peer) -> Muxer:
        if not peer.addresses:
            raise Unreachable(f"Can't reach {short(peer.id)}: it is not connected, and has no address.")
        dial = self._dials[peer.id] = _Dial(peer)
        try:
            causes, kinds = [], set()
            for address in peer.addresses:
                try:
                    return self._adopt(await self._handshaker.secure(await tcp.connect(address), peer.id))
                except Unreachable as error:
                    causes.append(f"at {address}: {error}")
                    kinds.add(type(error))
            kind = kinds.pop() if len(kinds) == 1 else Unreachable
            dial.failure = kind(f"Can't reach {short(peer.id)} {'; '.join(causes)}.")
            raise dial.failure
        finally:
            del self._dials[peer.id]
            dial.done.set()

    async def _admit(self, stream: trio.SocketStream, handshakes: trio.Semaphore) -> None:
        try:
            link = await self._handshaker.secure(stream, None)
            if self._make_room():
                self._adopt(link)
            else:
                link.close()
        except Unreachable as error:
            log.debug("A caller failed the handshake: %r", error.__cause__ or error)
        finally:
            handshakes.release()

    def _make_room(self) -> bool:
        if len(self._inbound) < limits.INBOUND_CONNECTIONS:
            return True
        oldest_idle = next((muxer for muxer in self._inbound if muxer.idle), None)
        if oldest_idle is None:
            return False
        del self._inbound[oldest_idle]
        oldest_idle.drop("its place was needed")
        return True

    def _adopt(self, link: Link) -> Muxer:
        if self._leaving:
            link.close()
            raise Unreachable("this host has shut down")
        muxer = Muxer(link, self.budget, self._on_stream)
        self._by_peer.setdefault(muxer.peer, []).append(muxer)
        if not muxer.dialed:
            self._inbound[muxer] = None
        self._nursery.start_soon(self._run, muxer)
        return muxer

    async def _run(self, muxer: Muxer) -> None:
        try:
            await muxer.run()
        except Exception:
            log.exception("The connection to %s failed.", short(muxer.peer))
        finally:
            self._inbound.pop(muxer, None)
            self._by_peer[muxer.peer].remove(muxer)
            if not self._by_peer[muxer.peer]:
                del self._by_peer[muxer.peer]
