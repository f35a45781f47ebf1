"""Cores joined by `CellLinks`, on real sockets."""

import socket
from contextlib import asynccontextmanager

import pytest
import trio

from rvp_net import limits, tcp
from rvp_net.failures import HungUp, NobodyListens
from rvp_net.host import open_host
from rvp_net.loop import Loop
from rvp_node import cell_links
from rvp_node.cell_links import CELL, CellLinks
from rvp_protocol import membership
from rvp_protocol.backups import Decline
from rvp_protocol.cells import Certificate, Timing
from rvp_protocol.effects import Send
from rvp_protocol.errors import Unreachable
from rvp_protocol.membership import Cell, DialRefused, Heard, MemberState, PeerReset
from rvp_protocol.membership.messages import Ping
from rvp_protocol.peers import Address
from tests.membership.network import CAPACITY
from tests.net.peers import (
    LOOPBACK,
    PATIENCE_S,
    address_of,
    new_identity,
    peer_of,
    raw_peer,
    refusing_socket,
    until,
)

TRACKER = new_identity()
DECLINE = Decline("1-home-1")


def certify(peer, address):
    return TRACKER.sign(Certificate(peer, 1, "owner", 0, address, Timing.LAN))


class Member:
    def __init__(self, identity, host, nursery):
        self.id, self.host, self.events = identity.id, host, []
        self.certificate = certify(self.id, Address("127.0.0.1", host.port))
        self.cell = Cell.restore(identity, TRACKER.id, b"boot", [])
        self.loop = Loop(self._handle, lambda records: None, self._act)
        self.links = CellLinks(host, self.cell, self.loop, nursery)
        nursery.start_soon(self.loop.run)

    async def meet(self, *certificates):
        await self.loop.ask(membership.Certified(self.certificate, certificates))

    def begin(self):
        self.loop.post_now(membership.Begin(CAPACITY))

    def connections(self):
        return [muxer for muxers in self.host.connections._by_peer.values() for muxer in muxers]

    def _handle(self, event, now):
        self.events.append(event)
        return membership.handle(self.cell, event, now)

    def _act(self, effect):
        if isinstance(effect, Send):
            self.links.send(effect.to, effect.message)


@asynccontextmanager
async def open_member():
    identity = new_identity()
    async with open_host(identity, LOOPBACK) as host, trio.open_nursery() as nursery:
        yield Member(identity, host, nursery)
        nursery.cancel_scope.cancel()


@pytest.fixture
async def one():
    async with open_member() as member:
        yield member


@pytest.fixture
async def other():
    async with open_member() as member:
        yield member


async def test_a_newcomer_introduces_itself_and_backup_messages_share_the_link(one, other):
    await one.meet()
    await other.meet(one.certificate)
    one.begin()
    other.begin()
    await until(lambda: other.id in one.cell.members and one.cell.members[other.id].capacity == CAPACITY)
    one.links.send(other.id, DECLINE)
    await until(lambda: Heard(one.id, DECLINE) in other.events)


async def test_two_that_dial_at_once_end_up_with_one_connection(one, other, monkeypatch):
    monkeypatch.setattr(cell_links, "IDLE_INTERVALS", 4)
    await one.meet(other.certificate)
    await other.meet(one.certificate)
    one.links.send(other.id, DECLINE)
    other.links.send(one.id, DECLINE)
    await until(lambda: len(one.connections()) == 2 and one.events[-1] == Heard(other.id, DECLINE))
    with trio.fail_after(PATIENCE_S):
        while not len(one.connections()) == len(other.connections()) == 1:
            for sender, hearer in (one, other), (other, one):  # Messages that cross swap the channels.
                await trio.sleep(0.1)
                sender.links.send(hearer.id, DECLINE)
    assert not any(isinstance(event, PeerReset) for event in one.events + other.events)


async def test_an_idle_link_is_closed_without_a_reset_and_opened_again(one, other, monkeypatch):
    monkeypatch.setattr(cell_links, "IDLE_INTERVALS", 0.5)
    await one.meet(other.certificate)
    for count in 1, 2:
        one.links.send(other.id, DECLINE)
        await until(lambda count=count: other.events.count(Heard(one.id, DECLINE)) == count)
        await until(lambda: not one.connections() and not other.connections())
    assert not one.links._links
    assert not any(isinstance(event, PeerReset) for event in one.events + other.events)


async def test_a_hang_up_and_a_closed_port_mean_dead(one):
    identity = new_identity()
    with refusing_socket() as port:
        await one.meet(certify(identity.id, address_of(port)))
        async with raw_peer(one.host, identity) as raw:
            await raw.open(1, CELL)
            await until(lambda: identity.id in one.links._links)
            one.begin()
        await until(lambda: one.cell.members[identity.id].state is MemberState.DEAD)
    assert one.events.index(PeerReset(identity.id)) < one.events.index(DialRefused(identity.id))
    assert one.cell.members[identity.id].refused


async def test_a_connection_that_falls_silent_is_not_a_reset(one, monkeypatch):
    monkeypatch.setattr(limits, "SILENCE_S", 0.3)
    async with raw_peer(one.host) as raw:
        await raw.open(1, CELL)
        await until(lambda: one.links._links)
        await until(lambda: not one.links._links)
    await one.meet()
    assert not any(isinstance(event, PeerReset) for event in one.events)


async def test_another_peer_on_the_port_is_not_a_refusal(one, other):
    absent = new_identity().id
    await one.meet(certify(absent, Address("127.0.0.1", other.host.port)))
    one.links.send(absent, DECLINE)
    await until(lambda: not one.links._links)
    await one.meet()
    assert DialRefused(absent) not in one.events


async def test_messages_for_a_silent_address_are_bounded_and_for_a_stranger_dropped(one):
    absent = new_identity().id
    with socket.create_server(("127.0.0.1", 0)) as silent:
        await one.meet(certify(absent, address_of(silent)))
        for _ in range(1000):
            one.links.send(absent, DECLINE)
            one.links.send(TRACKER.id, DECLINE)
        assert [len(link.waiting) for link in one.links._links.values()] == [cell_links.WAITING_MESSAGES]


@pytest.mark.parametrize("message", [Ping(0), "nonsense"])
async def test_a_stranger_that_never_introduces_itself_is_shown_out(one, message):
    await one.meet()
    one.begin()
    async with open_host(new_identity()) as stranger:
        channel = await stranger.open(peer_of(one.host), CELL)
        for _ in range(100):
            channel.send_nowait(message)
        with pytest.raises(Unreachable, match="closed"):
            await channel.receive(object, timeout_s=PATIENCE_S)
    assert sum(isinstance(event, Heard) for event in one.events) <= cell_links.STRANGERS_MESSAGES


async def test_a_listener_that_hangs_up_is_told_from_a_closed_port(one, nursery):
    with refusing_socket() as port, pytest.raises(NobodyListens):
        await tcp.connect(address_of(port))

    async def hang_up(stream):
        await stream.aclose()

    listener = tcp.listen(LOOPBACK)
    nursery.start_soon(trio.serve_listeners, hang_up, [listener])
    certificate = certify(TRACKER.id, address_of(listener.socket)).verified_earlier(Certificate)
    with pytest.raises(HungUp):
        await one.host.open(certificate.peer, CELL)
