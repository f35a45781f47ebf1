"""The tick: whom to ping in this interval."""

from collections.abc import Iterator

from rvp_protocol.effects import Effect, Seconds, Timer
from rvp_protocol.membership import own, probing, spreading, timing
from rvp_protocol.membership.events import MemberState, Tick, Watch
from rvp_protocol.membership.state import Cell, Member, Probe

CHECKS_PER_TICK = 16
RETRIES_WHEN_ALONE = 4
_TICK = Tick()


def on_tick(cell: Cell, event: Tick, now: Seconds) -> Iterator[Effect]:
    cell.tick_due_at = now + cell.pace.interval_s
    yield Timer(_TICK, cell.pace.interval_s)
    yield from own.publish(cell, now)
    if cell.probes:
        for peer in [peer for peer, probe in cell.probes.items() if not probe.timed]:
            yield from probing.advance(cell, cell.members[peer], now)
    if cell.checks:
        for peer in [peer for peer, at in cell.checks.items() if at <= now][:CHECKS_PER_TICK]:
            del cell.checks[peer]
            yield from probing.check(cell, cell.members[peer], now, prompted=True)
    for member in _due(cell, now):
        cell.probes[member.id] = Probe(now, now)
        yield spreading.ping(cell, member, now)
    if len(cell.rings) < len(cell.members):
        for member in _retries(cell, now):
            member.retried_at = now
            yield spreading.hail(cell, member, now)


def on_watch(cell: Cell, event: Watch, now: Seconds) -> Iterator[Effect]:
    cell.watched = tuple(dict.fromkeys(event.peers))
    return iter(())


def _due(cell: Cell, now: Seconds) -> list[Member]:
    """Each watched member that was not just heard, and the neighbour that has been silent the longest."""
    due = []
    for peer in cell.watched:
        member = cell.members.get(peer)
        if member and member.is_up and peer not in cell.probes:  # noqa: SIM102
            if now - member.heard_at >= timing.quiet_s(cell.pace, 1):
                due.append(member)
    neighbours = cell.rings.neighbours
    quietest, heard_by = None, now - timing.quiet_s(cell.pace, len(neighbours))
    for peer in neighbours:
        member = cell.members[peer]
        if member.heard_at <= heard_by and peer not in cell.probes and member not in due:
            quietest, heard_by = member, member.heard_at
    return [*due, quietest] if quietest else due


def _retries(cell: Cell, now: Seconds) -> list[Member]:
    """The dead that we watch, and the others in turn. One that left comes back by itself."""
    watched = (cell.members.get(peer) for peer in cell.watched)
    due = [
        each
        for each in watched
        if each and each.state is MemberState.DEAD and now - each.retried_at >= 1.5 * cell.pace.interval_s
    ]
    if now - cell.retried_at >= timing.retry_gap_s(cell.pace, now - cell.last_death_at):
        cell.retried_at = now
        dead = [each for each in cell.members.values() if each.state is MemberState.DEAD and each not in due]
        dead.sort(key=lambda each: each.retried_at)
        due += dead[: 1 if len(cell.rings) else RETRIES_WHEN_ALONE]
    return due
