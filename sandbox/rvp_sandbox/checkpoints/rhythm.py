"""When a task is between two saves, judged from the order and times of its changes. It does no I/O.

A folder that has been quiet for a second is at rest. A task that saves more often never gives us that second,
and the length of a shorter pause says little, since any process can be kept waiting between two files. But
such a task repeats itself, and spends most of its time after the same change: the one that ends its save.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

QUIET_S = 1.0
DOUBTFUL_QUIET_S = 5.0
"""For a folder that looks as if the task were in the middle of a save."""
MIN_PAUSE_S = 0.02
"""Longer than a tick of the clock that stamps files, so that any later write shows."""
_LEARN_SHAPES_S = 3.0
_ANY_PAUSE_AFTER_S = 30.0
_FADE_AFTER_S = 20.0
_MAX_REMEMBERED = 8192

_WORD = re.compile(r"[A-Za-z0-9]+")


class Change(NamedTuple):
    kind: str
    path: str = ""

    @property
    def shape(self) -> "Change":
        """The same for `step-10` and `step-11`."""
        return Change(self.kind, _WORD.sub(lambda word: word[0] if word[0].isalpha() else "#", self.path))


WRITTEN, CLOSED, RENAMED = "written", "closed", "renamed"
UNKNOWN = Change("unknown")


class Rhythm:
    def __init__(self, now: float) -> None:
        self.last, self.changed_at = UNKNOWN, now
        self._busy_since = self._unsaved_since = now
        self._counts: Counter[Change] = Counter()
        self._rest_s: defaultdict[Change, float] = defaultdict(float)
        """The time spent after each change."""
        self._shape_rest_s: defaultdict[Change, float] = defaultdict(float)
        self._ended_save = UNKNOWN
        self._in_save: set[Change] = set()
        """The changes that led to the last save, and their shapes."""

    def changed(self, change: Change, now: float) -> None:
        if self.is_quiet(now) or len(self._counts) > _MAX_REMEMBERED:
            self._fade(0, now)
            self._unsaved_since = now
        elif now > self.changed_at and self.last.kind != WRITTEN:
            self._rest_s[self.last] += now - self.changed_at
            self._shape_rest_s[self.last.shape] += now - self.changed_at
        if now - self._busy_since > _FADE_AFTER_S:
            self._fade(0.5, now)
        self._counts[change] += 1
        self.last, self.changed_at = change, now

    def saved(self, now: float) -> None:
        self._unsaved_since, self._ended_save = now, self.last
        self._in_save = {*self._counts, *(change.shape for change in self._counts)}

    @property
    def is_midway(self) -> bool:
        """Whether, in the save before, more changes followed this one."""
        if self.last in self._in_save:
            return self.last != self._ended_save
        return self.last.shape in self._in_save and self.last.shape != self._ended_save.shape

    def is_quiet(self, now: float) -> bool:
        pause_s = now - self.changed_at
        return pause_s >= QUIET_S and (pause_s >= DOUBTFUL_QUIET_S or not self.is_midway)

    def is_at_rest(self, now: float) -> bool:
        if self.is_quiet(now):
            return True
        busy_s = self.changed_at - self._busy_since
        if now - self.changed_at < MIN_PAUSE_S or self.last.kind == WRITTEN or busy_s < QUIET_S / 2:
            return False
        if self.changed_at - self._unsaved_since > _ANY_PAUSE_AFTER_S:
            return True
        usual_s = max(self._shape_rest_s.values(), default=0) / 2
        if self._counts[self.last] > 1:
            return self._counts[self.last] > 2 and self._rest_s[self.last] >= usual_s
        # New names may as well be the shards of one save, but then the time goes on writing, not on pauses.
        return busy_s >= _LEARN_SHAPES_S and self._shape_rest_s[self.last.shape] >= max(usual_s, busy_s / 4)

    def _fade(self, share: float, now: float) -> None:
        self._busy_since = now - (now - self._busy_since) * share
        self._counts = +Counter({change: int(count * share) for change, count in self._counts.items()})
        for times in (self._rest_s, self._shape_rest_s):
            faded = {change: time_s * share for change, time_s in times.items()}
            times.clear()
            times.update((change, time_s) for change, time_s in faded.items() if time_s > MIN_PAUSE_S)
