"""Our own certificate and record: beginning, publishing, refuting and leaving."""

from collections.abc import Iterator

from msgspec.structs import replace

from rvp_protocol.cells import Capacity, Certificate
from rvp_protocol.effects import Effect, Seconds, Send, Timer, Write
from rvp_protocol.errors import Refused
from rvp_protocol.membership import roster, spreading, timing
from rvp_protocol.membership.events import Begin, Certified, Leave, MemberState, Offered, Tick
from rvp_protocol.membership.messages import CapacityRecord
from rvp_protocol.membership.rings import NEIGHBOURS
from rvp_protocol.membership.state import Cell, entry_of, mark_of

RESERVED_INCARNATIONS = 1024
"""One write covers this many, so that a refutation does not wait for the disk."""


def on_begin(cell: Cell, event: Begin, now: Seconds) -> Iterator[Effect]:
    if cell.record:
        return
    cell.began_at, cell.offered = now, event.capacity
    yield from _incarnate(cell, cell.row.reserved + 1, now)
    for member in cell.members.values():
        roster.await_record(cell, member, now)
    yield from _greet_neighbours(cell, now)
    # Nodes that start together must not probe in step.
    delay_s = cell.pace.interval_s * cell.random.uniform(0.5, 1)
    cell.tick_due_at = now + delay_s
    yield Timer(Tick(), delay_s)


def on_certified(cell: Cell, event: Certified, now: Seconds) -> Iterator[Effect]:
    certificate = event.certificate.verify(Certificate, cell.tracker)
    if certificate.node != cell.identity.id:
        raise Refused("The tracker sent the certificate of another node.")
    held = {member.row.certificate: member.certificate for member in cell.members.values()}
    others = [(each, held.get(each) or each.verify(Certificate, cell.tracker)) for each in event.others]

    if cell.certificate is None or certificate.serial > cell.certificate.serial:
        cell.certificate, cell.row.certificate = certificate, event.certificate
        cell.pace = timing.PACES[certificate.timing]
        _remark(cell)
        yield Write(cell.row)
        for member in cell.members.values():
            member.knows_us = False
            if not cell.includes(member.certificate):
                yield from roster.dismiss(cell, member, now)
            elif member.state is MemberState.LEFT and not member.said_goodbye:
                yield from roster.welcome(cell, member, now)
    for signed, other in others:
        if roster.is_news(cell, other):
            yield from roster.enrol(cell, signed, other, now)
    if cell.record:
        yield from _greet_neighbours(cell, now)
        online = (cell.members.get(other.node) for _, other in others if cell.includes(other))
        for member in [each for each in online if each and not each.is_up][:NEIGHBOURS]:
            yield spreading.hail(cell, member, now)


def on_offered(cell: Cell, event: Offered, now: Seconds) -> Iterator[Effect]:
    cell.offered = event.capacity
    return iter(())


def on_leave(cell: Cell, event: Leave, now: Seconds) -> Iterator[Effect]:
    cell.has_left = True
    if cell.record:
        yield from _incarnate(cell, max(cell.record.incarnation, cell.outbid) + 1, now)
        yield Timer(Tick(), None)
        for peer in dict.fromkeys((*cell.watched, *cell.rings.neighbours)):
            if peer in cell.members:
                yield Send(peer, spreading.introduction(cell))


def outbid(cell: Cell, incarnation: int, now: Seconds) -> Iterator[Effect]:
    """Rise above an accusation, or above a record from a life that our disk has forgotten."""
    cell.outbid = max(cell.outbid, incarnation)
    yield from publish(cell, now)


def publish(cell: Cell, now: Seconds) -> Iterator[Effect]:
    """Sign a new record, if one is called for and the last is old enough."""
    record, offered = cell.record, cell.offered
    assert record and offered
    if cell.outbid >= record.incarnation and now - cell.raised_at >= cell.pace.interval_s:
        cell.raised_at = now
        yield from _incarnate(cell, cell.outbid + 1, now)
        assert cell.signed
        spreading.spread(cell, CapacityRecord, cell.signed, cell.identity.id)
    elif offered != record.capacity and _may_revise(cell, now) and _is_news(record.capacity, offered):
        _sign(cell, CapacityRecord(record.incarnation, record.revision + 1, cell.boot, offered), now)
        spreading.owe(cell, cell.identity.id, cell.identity.id)


def _is_news(published: Capacity, offered: Capacity) -> bool:
    """Free disk is measured, and drifts even on an idle machine."""
    drifted = abs(offered.free_disk_bytes - published.free_disk_bytes) > published.free_disk_bytes // 32
    return drifted or replace(offered, free_disk_bytes=published.free_disk_bytes) != published


def _may_revise(cell: Cell, now: Seconds) -> bool:
    return now - cell.published_at >= timing.publishing_gap_s(cell.pace, len(cell.rings) + 1)


def _greet_neighbours(cell: Cell, now: Seconds) -> Iterator[Effect]:
    for peer in cell.rings.neighbours:
        if not cell.members[peer].knows_us:
            yield spreading.ping(cell, cell.members[peer], now)


def _incarnate(cell: Cell, incarnation: int, now: Seconds) -> Iterator[Effect]:
    assert cell.offered
    if incarnation > cell.row.reserved:
        cell.row.reserved = incarnation + RESERVED_INCARNATIONS
        yield Write(cell.row)
    _sign(cell, CapacityRecord(incarnation, 0, cell.boot, cell.offered, cell.has_left), now)


def _sign(cell: Cell, record: CapacityRecord, now: Seconds) -> None:
    cell.record, cell.signed, cell.published_at = record, cell.identity.sign(record), now
    _remark(cell)


def _remark(cell: Cell) -> None:
    mark = mark_of(entry_of(cell.certificate, cell.record)) if cell.certificate else 0
    cell.digest ^= cell.mark ^ mark
    cell.mark = mark
