"""Every duration of gossip, and the formulas that stretch them."""

import math
from dataclasses import dataclass

from rvp_protocol.cells import Timing
from rvp_protocol.effects import Seconds

CONFIRMATIONS = 2
UNCONFIRMED_FACTOR = 3
MAX_STRAIN = 8
LOSSY_INTERVALS = 120


@dataclass(frozen=True, slots=True)
class Pace:
    interval_s: Seconds
    """Between probes. A ping has this long before helpers are asked, and they have as long again."""
    suspicion_s: Seconds
    """The shortest. It must outlast TCP's first three retransmissions without anyone's help."""
    refusal_s: Seconds
    """After a reset and a refused dial, for a helper to show that only a firewall is in the way."""
    recovery_s: Seconds
    """For stalled connections to move again once we are back in touch."""

    @property
    def absence_s(self) -> Seconds:
        """Away for this long, we may have missed a member's return."""
        return 2 * self.interval_s + self.suspicion_s


PACES = {
    Timing.LAN: Pace(interval_s=0.5, suspicion_s=1.5, refusal_s=0.12, recovery_s=8.0),
    Timing.WAN: Pace(interval_s=2.0, suspicion_s=6.0, refusal_s=1.0, recovery_s=16.0),
}


def quiet_s(pace: Pace, neighbours: int) -> Seconds:
    """How long a link may be silent. Its two ends share one probe, so a node is in one in each interval."""
    return pace.interval_s * (neighbours - 0.5)


def suspicion_s(pace: Pace, confirmations: int, witnesses: int) -> Seconds:
    """Lifeguard's timeout, which falls with the logarithm of the independent confirmations."""
    expected = min(CONFIRMATIONS, witnesses)
    if confirmations >= expected:
        return pace.suspicion_s
    confirmed = math.log(confirmations + 1) / math.log(expected + 1)
    return pace.suspicion_s * (UNCONFIRMED_FACTOR - (UNCONFIRMED_FACTOR - 1) * confirmed)


def is_slow(pace: Pace, round_trip_s: Seconds) -> bool:
    """On a LAN, as slow as one retransmission."""
    return round_trip_s >= 0.4 * pace.interval_s


def patience_s(pace: Pace, strain: int, since_slow_s: Seconds) -> Seconds:
    """Added to a suspicion when we are unwell ourselves, or the link loses packets.

    `since_slow_s` counts from the slow answer before the last, since one alone is only a hiccup. What it
    adds lets the suspicion outlast a fourth retransmission.
    """
    lossy = since_slow_s < LOSSY_INTERVALS * pace.interval_s
    return pace.interval_s * (strain + 2 * lossy)


def publishing_gap_s(pace: Pace, members: int) -> Seconds:
    """Between a node's revisions. On a LAN, a cell of any size makes at most 8 in a second."""
    return pace.interval_s * max(4, members / 4)


def retry_gap_s(pace: Pace, since_last_death_s: Seconds) -> Seconds:
    """Between pings to the dead. It never ends, so the halves of a partition always meet again."""
    return min(max(since_last_death_s / 16, pace.interval_s), 10 * pace.interval_s)
