"""What we tell others: pings, introductions, and rumours.

What bears on who is alive is a rumour, and goes to every neighbour at once. A new revision of a capacity
rides on the next probe of each link, and so costs no message.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from rvp_protocol.cells import Certificate
from rvp_protocol.effects import Effect, Seconds, Send, Timer
from rvp_protocol.ids import PeerId
from rvp_protocol.membership.events import RumoursDue
from rvp_protocol.membership.messages import MAX_ITEMS, Accusation, CapacityRecord, News, Ping, Pulse, Verdict
from rvp_protocol.membership.state import Cell, Member
from rvp_protocol.signing import Signed

RUMOUR_GAP_S = 0.1
MAX_RUMOURS = 4 * MAX_ITEMS
HELD_ACCUSATIONS = {Verdict.SUSPECT: 3, Verdict.DEAD: 2, Verdict.REFUSED: 2}
"""Enough to confirm a suspicion, and for one liar not to use up the room."""


def ping(cell: Cell, member: Member, now: Seconds) -> Send:
    news = owed_news(cell, member) if member.knows_us else introduction(cell)
    return Send(member.id, Ping(cell.stamp(now), news))


def hail(cell: Cell, member: Member, now: Seconds, pulse: Pulse | None = None) -> Send:
    """A ping to one that may have restarted or forgotten us, with what it has to refute."""
    accusations = tuple(member.accusations.values())[-2:]
    return Send(member.id, Ping(cell.stamp(now), introduction(cell, accusations), pulse))


def introduction(cell: Cell, accusations: tuple[Signed[Accusation], ...] = ()) -> News:
    assert cell.row.certificate and cell.signed
    return News((cell.row.certificate,), (cell.signed,), accusations)


def owed_news(cell: Cell, member: Member) -> News | None:
    if not member.owed:
        return None
    subjects = (cell if peer == cell.identity.id else cell.members.get(peer) for peer in member.owed)
    records = tuple(islice((each.signed for each in subjects if each and each.signed), MAX_ITEMS))
    member.owed.clear()
    return News(records=records)


def owe(cell: Cell, subject: PeerId, source: PeerId) -> None:
    for peer in cell.rings.neighbours:
        if peer != source and peer != subject:
            cell.members[peer].owed[subject] = None


def spread(cell: Cell, kind: type, signed: Signed[Any], source: PeerId) -> None:
    if len(cell.rumours) < MAX_RUMOURS:  # An exchange of summaries makes up for what is dropped.
        cell.rumours.setdefault((kind, signed), [source, signed.signer])


def note_holder(cell: Cell, kind: type, signed: Signed[Any], holder: PeerId) -> None:
    holders = cell.rumours.get((kind, signed))
    if holders is not None and holder not in holders:
        holders.append(holder)


def has_room(member: Member, accuser: PeerId, verdict: Verdict) -> bool:
    held = sum(each is verdict for _, each in member.accusations)
    return (accuser, verdict) not in member.accusations and held < HELD_ACCUSATIONS[verdict]


def own_accusation(cell: Cell, member: Member, verdict: Verdict) -> Signed[Accusation]:
    key = cell.identity.id, verdict
    if key not in member.accusations:
        member.accusations[key] = cell.identity.sign(Accusation(member.id, member.incarnation, verdict))
    return member.accusations[key]


def accuse(cell: Cell, member: Member, verdict: Verdict) -> None:
    if has_room(member, cell.identity.id, verdict):
        spread(cell, Accusation, own_accusation(cell, member, verdict), cell.identity.id)


def send_rumours(cell: Cell, now: Seconds) -> Iterator[Effect]:
    """The first goes at once. Those on its heels wait and go together, which bounds the rate."""
    wait_s = cell.spread_at + RUMOUR_GAP_S - now
    if wait_s <= 0:
        yield from _send_now(cell, now)
    elif not cell.spreading_soon:
        cell.spreading_soon = True
        yield Timer(RumoursDue(), wait_s)


def on_rumours_due(cell: Cell, event: RumoursDue, now: Seconds) -> Iterator[Effect]:
    cell.spreading_soon = False
    if cell.rumours:
        yield from _send_now(cell, now)


def _send_now(cell: Cell, now: Seconds) -> Iterator[Effect]:
    rumours, cell.rumours, cell.spread_at = cell.rumours, {}, now
    for peer in cell.rings.neighbours:
        unheard: dict[type, list[Signed[Any]]] = {Certificate: [], CapacityRecord: [], Accusation: []}
        for (kind, signed), holders in rumours.items():
            if peer not in holders:
                unheard[kind].append(signed)
        if any(unheard.values()):
            certificates, records, accusations = (tuple(each[:MAX_ITEMS]) for each in unheard.values())
            yield Send(peer, News(certificates, records, accusations))
