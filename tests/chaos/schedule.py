"""Which fault strikes whom, and when. The seed decides all of it."""

import random
from typing import NamedTuple

TRACKER = "tracker"
VETERAN = "node-0"
"""It is killed only when everyone is, so that it has time to show a leak."""
AT_ONCE = 2
KILLING_SHARE = 0.5
"""Of the run. After it the tracker and the veteran are left to live, since a restart would hide a leak."""
LASTS_S = (2, 25)
"""From less than anyone notices to more than any connection survives."""
PAUSE_S = (1, 8)

_DECK = (
    *((kind, whom) for kind in ("kill", "freeze", "cut", "fill") for whom in ("node", "tracker")),
    *(("kill", "node"), ("fill", "node"), ("stop", "node"), ("lose", "node")),
    *(("split", "nodes"), ("kill", "everyone")),
)
ENDS_A_PROCESS = ("kill", "stop", "fill")


class Fault(NamedTuple):
    at_s: float
    until_s: float
    kind: str
    parties: tuple[str, ...]

    def __str__(self):
        return f"{self.kind} {', '.join(self.parties)} for {self.until_s - self.at_s:.0f} s"


def schedule(seed, duration_s, nodes):
    """The kinds are dealt from a deck, so that a short run has most of them."""
    chance = random.Random(f"{seed} faults")
    faults, at_s = [], 0.0
    while True:
        for kind, whom in chance.sample(_DECK, len(_DECK)):
            at_s += chance.uniform(*PAUSE_S)
            ends = sorted(fault.until_s for fault in faults if fault.until_s > at_s)
            if ends and (whom == "everyone" or len(ends) >= AT_ONCE):
                at_s = ends[-1 if whom == "everyone" else 0]
            if at_s + LASTS_S[0] > duration_s:
                return faults
            busy = {party for fault in faults if fault.until_s > at_s for party in fault.parties}
            parties = _choose(chance, kind, whom, [node for node in nodes if node not in busy])
            is_spared = TRACKER in parties and kind in ENDS_A_PROCESS and at_s > KILLING_SHARE * duration_s
            if parties and busy.isdisjoint(parties) and not is_spared:
                faults.append(Fault(at_s, min(at_s + chance.uniform(*LASTS_S), duration_s), kind, parties))


def _choose(chance, kind, whom, free):
    if whom == "everyone":
        return (TRACKER, *free)
    if whom == "tracker":
        return (TRACKER,)
    if kind in ENDS_A_PROCESS:
        free = [node for node in free if node != VETERAN]
    return tuple(sorted(chance.sample(free, min(2 if whom == "nodes" else 1, len(free)))))
