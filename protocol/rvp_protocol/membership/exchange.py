"""The full exchange, which mends whatever rumours missed. Views that agree never need one."""

from collections.abc import Iterator

from rvp_protocol.effects import Effect, Seconds, Send
from rvp_protocol.membership import probing, spreading
from rvp_protocol.membership.events import MemberState
from rvp_protocol.membership.messages import Accusation, Entry, News, Summary, Verdict
from rvp_protocol.membership.rations import SUMMARY_COST
from rvp_protocol.membership.state import Cell, Member, entry_of
from rvp_protocol.signing import Signed

INTERVALS_BETWEEN = 8
DISPUTES = 8
"""How many members one exchange may dispute. A healed partition has more, and more exchanges."""


def compare(cell: Cell, member: Member, digest: int, now: Seconds, *, reunited: bool) -> Iterator[Effect]:
    gap_s = cell.pace.interval_s * (1 if reunited else INTERVALS_BETWEEN)
    if digest != cell.digest and now - cell.summarized_at >= gap_s:
        cell.summarized_at = now
        yield Send(member.id, Summary(_entries(cell)))


def on_summary(cell: Cell, sender: Member, summary: Summary, now: Seconds) -> Iterator[Effect]:
    if not sender.work.take(now, SUMMARY_COST):
        return
    assert cell.certificate and cell.row.certificate and cell.signed
    theirs = {entry.prefix: entry for entry in summary.entries}
    certificates, records, disputed = [], [], []
    ours = entry_of(cell.certificate, cell.record)
    if theirs.get(ours.prefix) != ours:
        certificates.append(cell.row.certificate)
        records.append(cell.signed)
    for member in cell.members.values():
        ours = member.entry
        their = theirs.get(ours.prefix)
        if their is None and not member.is_up:
            continue
        if their is None or their.serial < ours.serial:
            certificates.append(member.row.certificate)
        if member.signed and (their is None or _version(their) < _version(ours) or member.said_goodbye):
            records.append(member.signed)
        if their and member.state is MemberState.DEAD and their.incarnation <= ours.incarnation:
            disputed.append(member)

    accusations: list[Signed[Accusation]] = []
    cell.random.shuffle(disputed)
    for member in disputed:
        if not member.witnessed and not member.refused and member.id not in cell.watched:
            yield from probing.acquit(cell, member, now)  # We were cut off, so the sender knows better.
        elif member.witnessed and len(accusations) < DISPUTES:
            verdict = Verdict.REFUSED if member.refused else Verdict.DEAD
            accusations.append(spreading.own_accusation(cell, member, verdict))
            yield spreading.hail(cell, member, now)
    if certificates or records or accusations:
        yield Send(sender.id, News(tuple(certificates), tuple(records), tuple(accusations), old=True))
    if not summary.is_answer:
        yield Send(sender.id, Summary(_entries(cell), is_answer=True))


def _entries(cell: Cell) -> tuple[Entry, ...]:
    assert cell.certificate
    others = (member.entry for member in cell.members.values() if member.is_up)
    return (entry_of(cell.certificate, cell.record), *others)


def _version(entry: Entry) -> tuple[int, int]:
    return entry.incarnation, entry.revision
