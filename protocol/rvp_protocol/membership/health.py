"""Whether the trouble is ours: our own stalls, and whether we are the one cut off.

A verdict is *witnessed* if somebody answered us while the member did not. When one is not, or when we have
been frozen or asleep, we doubt them all. They count again once we have been back in touch for long enough
to have heard from anyone who is alive.
"""

from collections.abc import Iterator

from rvp_protocol.effects import Effect, Seconds
from rvp_protocol.membership import spreading, timing
from rvp_protocol.membership.events import HeardOutside, MemberState
from rvp_protocol.membership.state import NEVER, Cell, Member


def strain(cell: Cell) -> None:
    cell.strain = min(cell.strain + 1, timing.MAX_STRAIN)


def note_answer(cell: Cell, member: Member, sent_at: Seconds, now: Seconds) -> None:
    if not timing.is_slow(cell.pace_with(member), now - sent_at):
        cell.strain = max(cell.strain - 1, 0)
    elif sent_at > max(member.changed_at, member.slow_at[1], cell.woke_at):  # One stall counts once.
        member.slow_at = member.slow_at[1], now


def excuse_stall(cell: Cell, now: Seconds) -> None:
    """The tick is overdue, so we were not listening. That time counts against nobody."""
    late_s = now - cell.tick_due_at
    cell.tick_due_at = cell.woke_at = now
    strain(cell)
    for probe in cell.probes.values():
        probe.began_at = min(probe.began_at + late_s, now)
        probe.spared_until = now + cell.pace.suspicion_s
    if late_s > cell.pace.absence_s:
        _doubt_verdicts(cell, NEVER)
        for probe in cell.probes.values():
            probe.refused, probe.killed_at = False, None
            probe.spared_until = now + cell.pace.recovery_s


def judge_witness(cell: Cell, member: Member, suspected_at: Seconds, now: Seconds) -> None:
    """For a member that we are about to call dead for its silence."""
    if cell.contact_at >= max(suspected_at, now - 4 * cell.pace.interval_s):
        member.witnessed = True
    else:
        still_cut_off = cell.cut_off_at is not None and cell.back_at is None
        _doubt_verdicts(cell, cell.cut_off_at if still_cut_off else now)


def _doubt_verdicts(cell: Cell, cut_off_at: Seconds | None) -> None:
    cell.cut_off_at, cell.back_at = cut_off_at, None
    for member in cell.members.values():
        member.witnessed = False


def on_heard_outside(cell: Cell, event: HeardOutside, now: Seconds) -> Iterator[Effect]:
    # With no other member to hear from, a silence is no sign that we were cut off.
    yield from note_contact(cell, now, expected_sooner=len(cell.rings) > 1)


def note_contact(cell: Cell, now: Seconds, *, expected_sooner: bool = True) -> Iterator[Effect]:
    gap_s, cell.contact_at = now - cell.contact_at, now
    if gap_s > 3 * cell.pace.interval_s and expected_sooner:
        for probe in cell.probes.values():  # One stalled connection moves again before the others do.
            probe.spared_until = max(probe.spared_until, now + min(gap_s, cell.pace.suspicion_s))
    if cell.cut_off_at is None:
        return
    answered_at_once = now - cell.cut_off_at <= 2 * cell.pace.interval_s
    if answered_at_once or (cell.back_at is not None and now - cell.back_at >= cell.pace.recovery_s):
        cell.cut_off_at = cell.back_at = None
        for member in cell.members.values():
            member.witnessed = not member.is_up and cell.includes(member.certificate)
    elif cell.back_at is None:
        cell.back_at = cell.last_death_at = now
        for peer in cell.watched:
            if peer in cell.members and cell.members[peer].state is MemberState.DEAD:
                yield spreading.hail(cell, cell.members[peer], now)
