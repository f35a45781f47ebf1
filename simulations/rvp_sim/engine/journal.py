"""All that happened: its digest, and enough of it to explain a broken promise."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec
from blake3 import blake3

from rvp_protocol.effects import Seconds
from rvp_sim.engine.agenda import Agenda
from rvp_sim.engine.describe import describe

Line = tuple[Seconds, str, object]
"""When, on which machine, and an event, or a fault in words."""

KEPT_LINES = 50_000
TRAIL_LINES = 60
LAST_LINES = 5
_FLUSH_LINES = 50_000
_SPIN_S = 0.25
"""A core that handles `_FLUSH_LINES` events within this time is going round in circles."""


class Broken(Exception):
    """A promise does not hold. `subjects` are the ids or names whose events explain it."""

    def __init__(self, promise: str, message: str, *subjects: str) -> None:
        super().__init__(f"{promise}: {message}")
        self.promise, self.message, self.subjects = promise, message, subjects


@dataclass(frozen=True, slots=True)
class Refuses:
    because: str


class Journal:
    def __init__(self, agenda: Agenda) -> None:
        self.names: dict[str, str] = {}
        """Of peers, by their ids."""
        self.sink: Callable[[Iterable[Line]], None] | None = None
        self.events = 0
        self._agenda = agenda
        self._fresh: list[Line] = []
        self._kept: deque[Line] = deque(maxlen=KEPT_LINES)
        self._hash = blake3()
        self._messages = blake3()
        self.count_bytes = self._messages.update
        """Takes each message that is sent, so the digest covers what was said as well as when."""

    def note(self, machine: str, what: object) -> None:
        fresh = self._fresh
        fresh.append((self._agenda.now, machine, what))
        if len(fresh) == _FLUSH_LINES:
            self.flush()
            if fresh[-1][0] - fresh[0][0] < _SPIN_S and len({line[1] for line in fresh}) <= 4:
                raise Broken("heals", f"{machine} handles events without end, and no time passes.", machine)

    def flush(self) -> None:
        lines, self._fresh = self._fresh, []
        brief = [(at, name, what if type(what) is str else type(what).__name__) for at, name, what in lines]
        self._hash.update(msgspec.msgpack.encode(brief))
        self._kept.extend(lines)
        self.events += len(lines)
        if self.sink:
            self.sink(lines)

    def digest(self) -> str:
        self.flush()
        return blake3(self._hash.digest() + self._messages.digest()).hexdigest()[:32]

    def trail(self, subjects: Iterable[str]) -> list[str]:
        """The very last events, the last faults, and the last events that mention a subject."""
        self.flush()
        words = [f" {subject}" for subject in subjects]
        found: list[str] = []
        for at, name, what in reversed(self._kept):
            text = f"{at:10.4f}  {name:<8} {describe(what, self.names)}"
            plain = text.replace("=", " ").replace("[", " ")
            if (
                type(what) is str
                or len(found) < LAST_LINES
                or not words
                or any(word in plain for word in words)
            ):
                found.append(text)
                if len(found) == TRAIL_LINES:
                    break
        return found[::-1]
