"""Taking in certificates, records and accusations, from a sender who may be lying."""

from collections.abc import Iterator
from typing import TypeVar

from rvp_protocol.cells import Certificate
from rvp_protocol.effects import Effect, Seconds, Send, Write
from rvp_protocol.errors import RvpError
from rvp_protocol.ids import PeerId
from rvp_protocol.membership import own, probing, roster, spreading
from rvp_protocol.membership.events import MemberChanged, MemberState
from rvp_protocol.membership.messages import MAX_SIGNED_BYTES, Accusation, CapacityRecord, News, Verdict
from rvp_protocol.membership.rations import FORGERY_COST
from rvp_protocol.membership.state import NEVER, Cell, Member
from rvp_protocol.signing import Signed

T = TypeVar("T")

REMEMBERED_SIGNATURES = 512


def verified(cell: Cell, sender: Member | None, signed: Signed[T], kind: type[T], now: Seconds) -> T | None:
    """What its signer said, at the sender's expense. A rumour that many bring is checked once."""
    value: T | None = cell.verified.get((kind, signed))
    if value is not None or len(signed.body) > MAX_SIGNED_BYTES or (sender and not sender.work.take(now)):
        return value
    try:
        value = signed.verify(kind, cell.tracker if kind is Certificate else signed.signer)
    except RvpError:
        if sender:
            sender.work.charge(now, FORGERY_COST)
        return None
    if len(cell.verified) >= REMEMBERED_SIGNATURES:
        del cell.verified[next(iter(cell.verified))]
    cell.verified[kind, signed] = value
    return value


def meet(cell: Cell, stranger: PeerId, news: News, now: Seconds) -> Iterator[Effect]:
    """A stranger gets one signature checked: that of its own certificate."""
    for signed in news.certificates[:1]:
        certificate = verified(cell, None, signed, Certificate, now)
        if certificate and certificate.node == stranger and roster.is_news(cell, certificate):
            yield from roster.enrol(cell, signed, certificate, now)
            spreading.spread(cell, Certificate, signed, stranger)


def on_news(cell: Cell, sender: Member, news: News, now: Seconds) -> Iterator[Effect]:
    for signed in news.certificates:
        certificate = verified(cell, sender, signed, Certificate, now)
        if certificate and roster.is_news(cell, certificate):
            yield from roster.enrol(cell, signed, certificate, now)
            if not news.old:
                spreading.spread(cell, Certificate, signed, sender.id)
        else:
            spreading.note_holder(cell, Certificate, signed, sender.id)
    for record in news.records:
        if record.signer == cell.identity.id:
            yield from _on_own_record(cell, sender, record, now)
        elif (member := cell.members.get(record.signer)) and cell.includes(member.certificate):
            yield from _on_record(cell, sender, member, record, news.old, now)
    for accusation in news.accusations:
        if (accuser := cell.members.get(accusation.signer)) and cell.includes(accuser.certificate):
            yield from _on_accusation(cell, sender, accuser, accusation, now)


def _on_own_record(
    cell: Cell, sender: Member, signed: Signed[CapacityRecord], now: Seconds
) -> Iterator[Effect]:
    record = None if signed == cell.signed else verified(cell, sender, signed, CapacityRecord, now)
    if record and (record.boot != cell.boot or record.left):
        yield from own.outbid(cell, record.incarnation, now)


def _on_record(
    cell: Cell, sender: Member, member: Member, signed: Signed[CapacityRecord], old: bool, now: Seconds
) -> Iterator[Effect]:
    held = member.record
    record = held if signed == member.signed else verified(cell, sender, signed, CapacityRecord, now)
    if record is None:
        return
    if held is None:
        if sender is member or record.incarnation >= member.row.incarnation:
            yield from _adopt(cell, sender, member, signed, record, old, now)
    elif record.version > held.version:
        yield from _adopt(cell, sender, member, signed, record, old, now)
    elif record is held:
        sender.owed.pop(member.id, None)
        spreading.note_holder(cell, CapacityRecord, signed, sender.id)
    elif sender is member and (record.boot != held.boot or held.left) and member.signed:
        yield Send(member.id, News(records=(member.signed,)))  # It has lost count, and has to outbid this.
    if record is member.record and record.left:
        yield from _on_goodbye(cell, sender, member, now)


def _adopt(
    cell: Cell,
    sender: Member,
    member: Member,
    signed: Signed[CapacityRecord],
    record: CapacityRecord,
    old: bool,
    now: Seconds,
) -> Iterator[Effect]:
    held, state = member.record, member.state
    member.record, member.signed = record, signed
    cell.remark(member)
    rebooted = held is None or record.boot != held.boot
    if held and not rebooted and record.incarnation == held.incarnation:
        spreading.owe(cell, member.id, sender.id)
        return

    member.accusations.clear()
    member.slow_at = NEVER, NEVER  # The stall that it refutes was its own, and not the link's.
    cell.checks.pop(member.id, None)
    in_time = member.announcements.take(now)
    if not in_time:
        spreading.owe(cell, member.id, sender.id)
    elif held or not old:
        if rebooted:
            spreading.spread(cell, Certificate, member.row.certificate, sender.id)
        spreading.spread(cell, CapacityRecord, signed, sender.id)
    if _shows_life(cell, member, held, record):
        yield from probing.acquit(cell, member, now)
    if rebooted and in_time and record.incarnation != member.row.incarnation:
        member.row.incarnation = record.incarnation
        yield Write(member.row)
    if rebooted and member.state is state:
        yield MemberChanged(member.id, state)


def _shows_life(cell: Cell, member: Member, held: CapacityRecord | None, record: CapacityRecord) -> bool:
    """Whether a new incarnation outweighs what we have seen for ourselves."""
    if record.left:
        return False
    if held is None:
        return member.is_up or record.incarnation > member.row.incarnation
    probe = cell.probes.get(member.id)
    killed = member.refused or (probe is not None and probe.killed_at is not None)
    # It may have been signed just before the kill. A watcher can't afford that, and soon hears an answer.
    return record.boot != held.boot or not (killed and member.id in cell.watched)


def _on_goodbye(cell: Cell, sender: Member, member: Member, now: Seconds) -> Iterator[Effect]:
    """From anyone else it may be a replay, of a member that has come back since."""
    if sender is member:
        yield from roster.see_off(cell, member, now)
    elif member.is_up:
        roster.check_later(cell, member, now + cell.pace.interval_s)
    else:
        yield from roster.set_state(cell, member, MemberState.LEFT, now)


def _on_accusation(
    cell: Cell, sender: Member, accuser: Member, signed: Signed[Accusation], now: Seconds
) -> Iterator[Effect]:
    accusation = verified(cell, sender, signed, Accusation, now)
    if accusation is None:
        return
    if accusation.accused == cell.identity.id:
        assert cell.record
        if accusation.incarnation == cell.record.incarnation > cell.outbid and accuser.credit.take(now):
            yield from own.outbid(cell, accusation.incarnation, now)
        return
    member, verdict = cell.members.get(accusation.accused), accusation.verdict
    if member is None or member is accuser or not member.is_up:
        return
    if member.record and accusation.incarnation != member.incarnation:
        return

    probing_it = member.id in cell.probes
    if spreading.has_room(member, accuser.id, verdict):
        if not accuser.credit.take(now) and not (probing_it and cell.probes[member.id].timed):
            return
        member.accusations[accuser.id, verdict] = signed
        spreading.spread(cell, Accusation, signed, sender.id)
    else:
        spreading.note_holder(cell, Accusation, signed, sender.id)
        repeats_a_verdict = verdict is not Verdict.SUSPECT and not probing_it and member.id not in cell.checks
        if not repeats_a_verdict or not sender.credit.take(now):
            return
    yield from _look_into(cell, member, verdict, now)


def _look_into(cell: Cell, member: Member, verdict: Verdict, now: Seconds) -> Iterator[Effect]:
    """A dial to the living is dear, so those who have no connection first wait for a refutation."""
    if member.id in cell.probes:
        yield from probing.advance(cell, member, now)
    elif member.id in cell.watched or member.id in cell.rings.neighbours:
        yield from probing.check(cell, member, now, prompted=False)
    elif verdict is Verdict.REFUSED:
        yield from probing.check(cell, member, now, prompted=True)
    elif verdict is Verdict.DEAD:
        roster.check_later(cell, member, now + cell.pace.interval_s)
