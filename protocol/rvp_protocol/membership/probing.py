"""Finding out for ourselves whether a member is alive.

    ping ── an interval ──▶ ask helpers ── an interval ──▶ suspect ── the suspicion ──▶ dead
    reset, and the dial is refused ──▶ ask helpers ── a moment ──▶ dead

Any message from the member ends the first, and an answer to a later ping ends either.
"""

from collections.abc import Iterator

from blake3 import blake3

from rvp_protocol.effects import Effect, Seconds, Send, Timer
from rvp_protocol.membership import health, roster, spreading, timing
from rvp_protocol.membership.events import DialRefused, MemberState, PeerReset, ProbeDue
from rvp_protocol.membership.messages import Relay, Verdict
from rvp_protocol.membership.rations import DIAL_COST
from rvp_protocol.membership.state import NEVER, Cell, Member, Probe

HELPERS = 3
EARLY_S = 1e-3
"""A timer that is set for a deadline must find it reached, whatever the rounding."""


def begin(cell: Cell, member: Member, now: Seconds, *, prompted: bool = False) -> Iterator[Effect]:
    """A probe outside the routine. The caller sends its ping."""
    if member.id not in cell.probes:
        cell.probes[member.id] = Probe(now, now, prompted)
        yield from advance(cell, member, now)


def check(cell: Cell, member: Member, now: Seconds, *, prompted: bool) -> Iterator[Effect]:
    if member.id not in cell.probes:
        yield spreading.hail(cell, member, now)
        yield from begin(cell, member, now, prompted=prompted)


def acquit(cell: Cell, member: Member, now: Seconds) -> Iterator[Effect]:
    probe = cell.probes.pop(member.id, None)
    if probe and probe.timed:
        yield Timer(ProbeDue(member.id), None)
    if member.state is not MemberState.ALIVE:
        yield from roster.set_state(cell, member, MemberState.ALIVE, now)


def on_probe_due(cell: Cell, event: ProbeDue, now: Seconds) -> Iterator[Effect]:
    if event.peer in cell.probes:
        yield from advance(cell, cell.members[event.peer], now)


def on_peer_reset(cell: Cell, event: PeerReset, now: Seconds) -> Iterator[Effect]:
    member = cell.members.get(event.peer)
    if member and member.state is not MemberState.LEFT and member.work.take(now, 16 * DIAL_COST):
        member.reset_at, member.knows_us = now, False
        yield spreading.hail(cell, member, now)
        if member.is_up:
            yield from begin(cell, member, now)


def on_dial_refused(cell: Cell, event: DialRefused, now: Seconds) -> Iterator[Effect]:
    """Alone it proves nothing: a firewall refuses too, and so does an address that has changed hands."""
    member = cell.members.get(event.peer)
    if member is None or not cell.includes(member.certificate):
        return
    was_reset = _was_just_reset(cell, member, now)
    if not member.is_up:
        if was_reset or member.refused:
            member.refused = member.witnessed = True
    elif was_reset or member.id in cell.probes:
        cell.probes.setdefault(member.id, Probe(now, now)).refused = True
        yield from advance(cell, member, now)


def advance(cell: Cell, member: Member, now: Seconds) -> Iterator[Effect]:
    """Take the steps of a probe that are due, and set its timer for the next."""
    probe, pace, due_by = cell.probes[member.id], cell.pace_with(member), now + EARLY_S
    if probe.refused and probe.killed_at is None and _refusal_is_borne_out(cell, member, now):
        probe.killed_at, probe.asked_at = now, NEVER
    ends_at = _ends_at(cell, member, probe)
    if ends_at <= due_by:
        yield from _condemn(cell, member, probe, now)
        return
    if probe.suspected_at is None and probe.began_at + 2 * pace.interval_s <= due_by:
        yield from _suspect(cell, member, probe, now)
        ends_at = _ends_at(cell, member, probe)
    if probe.asked_at + pace.interval_s <= due_by:
        yield from _ask_again(cell, member, probe, now)
    probe.timed = True
    yield Timer(ProbeDue(member.id), min(ends_at, probe.asked_at + pace.interval_s) - now)


def _was_just_reset(cell: Cell, member: Member, now: Seconds) -> bool:
    return now - member.reset_at <= 2 * cell.pace_with(member).interval_s


def _refusal_is_borne_out(cell: Cell, member: Member, now: Seconds) -> bool:
    reported = any(verdict is Verdict.REFUSED for _, verdict in member.accusations)
    return reported or member.said_goodbye or _was_just_reset(cell, member, now)


def _ends_at(cell: Cell, member: Member, probe: Probe) -> Seconds:
    pace = cell.pace_with(member)
    if probe.killed_at is not None:
        return max(probe.killed_at, cell.woke_at) + pace.refusal_s
    if probe.suspected_at is None:
        return float("inf")
    accusers = {accuser for accuser, _ in member.accusations} - {cell.identity.id}
    witnesses = sum(each.state is MemberState.ALIVE and each is not member for each in cell.members.values())
    suspicion_s = timing.suspicion_s(pace, len(accusers), witnesses)
    if (
        member.heard_at == NEVER and not accusers
    ):  # A first dial has more packets to lose, and slower retries.
        suspicion_s = timing.UNCONFIRMED_FACTOR * pace.suspicion_s
    patience_s = timing.patience_s(pace, cell.strain, probe.began_at - member.slow_at[0])
    return max(probe.began_at + 2 * pace.interval_s + suspicion_s + patience_s, probe.spared_until)


def _ask_again(cell: Cell, member: Member, probe: Probe, now: Seconds) -> Iterator[Effect]:
    probe.asked_at = now
    if not probe.nonce:
        cell.nonces += 1
        probe.nonce = blake3(cell.nonces.to_bytes(8), key=cell.secret).digest(16)
    yield spreading.hail(cell, member, now)
    others = [peer for peer in cell.rings.neighbours if peer != member.id]
    cell.random.shuffle(others)
    others.sort(key=lambda peer: peer in cell.probes and cell.probes[peer].timed)
    for helper in others[:HELPERS]:
        yield Send(helper, Relay(member.id, probe.nonce))


def _suspect(cell: Cell, member: Member, probe: Probe, now: Seconds) -> Iterator[Effect]:
    probe.suspected_at = now
    if len(cell.rings) > 1 and cell.contact_at < probe.began_at:
        health.strain(cell)  # Not even the helpers answered.
    if not member.said_goodbye:
        if not probe.prompted:
            spreading.accuse(cell, member, Verdict.SUSPECT)
        yield from roster.set_state(cell, member, MemberState.SUSPECT, now)


def _condemn(cell: Cell, member: Member, probe: Probe, now: Seconds) -> Iterator[Effect]:
    member.refused = member.witnessed = probe.killed_at is not None
    if not member.refused:
        health.judge_witness(cell, member, probe.suspected_at or now, now)
    for accuser, _ in member.accusations:
        if accuser in cell.members:
            cell.members[accuser].credit.give_back()
    if member.said_goodbye:
        yield from roster.set_state(cell, member, MemberState.LEFT, now)
        return
    if member.witnessed and not probe.prompted:
        spreading.accuse(cell, member, Verdict.REFUSED if member.refused else Verdict.DEAD)
    cell.last_death_at = member.retried_at = now
    yield from roster.set_state(cell, member, MemberState.DEAD, now)
