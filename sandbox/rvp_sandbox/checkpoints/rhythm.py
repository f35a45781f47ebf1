"""When a task is between two saves, judged from the order and times of its changes. It does no I/O.

A folder that has been quiet for a second is at rest. A task that saves more often never gives us that second,
and the length of a shorter pause says little, since any process can be kept waiting between two files. But
such a task repeats itself, and spends most of its time after the same change: the one that ends its save.
"""

import re
from collections import Counter
from typing import NamedTuple

QUIET_S = 1.0
DOUBTFUL_QUIET_S = 5.0
"""For a folder that looks as if the task were in the middle of a save."""
MIN_PAUSE_S = 0.02
"""Longer than a tick of the clock that stamps files, so that any later write shows."""
_LEARN_NEW_NAMES_S = 3.0
_ANY_PAUSE_AFTER_S = 30.0
_FADE_AFTER_S = 20.0
_MAX_REMEMBERED = 8192

_WORD = re.compile(r"[A-Za-z0-9]+")


class Change(NamedTuple):
    kind: str
    path: str = ""

    def forms(self) -> tuple["Change", ...]:
        """From exact to loose: `step-7/shard-2`, `step-#/shard-2`, `step-#/shard-#`."""
        folder, slash, name = self.path.rpartition("/")
        paths = self.path, _unnumbered(folder) + slash + name, _unnumbered(self.path)
        return tuple(Change(self.kind, path) for path in dict.fromkeys(paths))


def _unnumbered(path: str) -> str:
    return _WORD.sub(lambda word: word[0] if word[0].isalpha() else "#", path)


WRITTEN, CLOSED, RENAMED = "written", "closed", "renamed"
UNKNOWN = Change("unknown")


class Rhythm:
    def __init__(self, now: float) -> None:
        self.last, self.changed_at = UNKNOWN, now
        self._forms = self._ended_save = UNKNOWN.forms()
        self._busy_since = self._unsaved_since = now
        self._counts: Counter[Change] = Counter()
        self._rest_s: dict[Change, float] = {}
        """The time spent after each form of change."""
        self._in_save: set[Change] = set()
        """The forms of the changes that led to the last save."""

    def changed(self, change: Change, now: float) -> None:
        # A pause of barely a second may be over before anyone looks. It then counts as part of a rhythm.
        if self.is_quiet(now) and now - self.changed_at >= 2 * QUIET_S:
            self._fade(0, now)
            self._unsaved_since = now
        elif now > self.changed_at and self.last.kind != WRITTEN:
            for form in self._forms:
                self._rest_s[form] = self._rest_s.get(form, 0) + now - self.changed_at
        if now - self._busy_since > _FADE_AFTER_S or len(self._counts) > _MAX_REMEMBERED:
            self._fade(0.5, now)
        self.last, self._forms, self.changed_at = change, change.forms(), now
        self._counts.update(self._forms)

    def saved(self, now: float) -> None:
        self._unsaved_since, self._ended_save, self._in_save = now, self._forms, set(self._counts)

    @property
    def is_midway(self) -> bool:
        """Whether, in the save before, more changes followed this one."""
        known = next((form for form in self._forms if form in self._in_save), None)
        return known is not None and known not in self._ended_save

    def is_quiet(self, now: float) -> bool:
        pause_s = now - self.changed_at
        return pause_s >= QUIET_S and (pause_s >= DOUBTFUL_QUIET_S or not self.is_midway)

    def is_at_rest(self, now: float) -> bool:
        if self.is_quiet(now):
            return True
        busy_s = self.changed_at - self._busy_since
        if now - self.changed_at < MIN_PAUSE_S or self.last.kind == WRITTEN or busy_s < QUIET_S:
            return False
        if self.changed_at - self._unsaved_since > _ANY_PAUSE_AFTER_S:
            return True
        form = next((form for form in self._forms if self._counts[form] > 1), None)
        rest_s = self._rest_s.get(form, 0) if form else 0
        if not form or self._counts[form] < 3 or rest_s < max(self._rest_s.values(), default=0) / 2:
            return False
        # New names may as well be the shards of one save, but then the time goes on writing, not on pauses.
        return form == self.last or (busy_s >= _LEARN_NEW_NAMES_S and rest_s >= busy_s / 4)

    def _fade(self, share: float, now: float) -> None:
        self._busy_since = now - (now - self._busy_since) * share
        self._counts = +Counter({form: int(count * share) for form, count in self._counts.items()})
        self._rest_s = {form: time_s * share for form, time_s in self._rest_s.items() if form in self._counts}
