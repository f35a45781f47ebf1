"""Carries a schedule's faults out, and restarts what has ended, as a service manager would."""

import signal
import time
from contextlib import ExitStack, contextmanager

from tests.chaos.disks import filled
from tests.chaos.schedule import ENDS_A_PROCESS

RESTART_AFTER_S = 3
LAST_WORDS_S = 30
"""How long after a fault a process may still be ending because of it."""
_ORDERLY = (*range(5), -signal.SIGKILL, -signal.SIGTERM)
"""The exit codes of our errors, and the signals of our faults."""


class Faults:
    def __init__(self, network, say):
        self.parties = {party.directory.name: party for party in (network.tracker, *network.nodes)}
        self.crashes = []
        self._lan, self._say = network.lan, say
        self._held_down = set()
        self._may_end_until = dict.fromkeys(self.parties.values(), 0)
        self._ended_at = {}

    def play(self, faults, duration_s):
        began, coming, under_way = time.monotonic(), list(faults), {}
        with ExitStack() as undo:
            while (now_s := time.monotonic() - began) < duration_s or under_way:
                for fault in [each for each in under_way if each.until_s <= now_s]:
                    under_way.pop(fault).close()
                if coming and coming[0].at_s <= now_s:
                    self._say(fault := coming.pop(0))
                    under_way[fault] = undo.enter_context(ExitStack())
                    under_way[fault].enter_context(self._struck(fault))
                self.restart_ended()
                time.sleep(0.1)

    def restart_ended(self):
        now = time.monotonic()
        for name, party in self.parties.items():
            if party.running or party in self._held_down:
                continue
            if party not in self._ended_at:
                self._ended_at[party] = now
                last_line = party.log().strip().rpartition("\n")[2]
                self._say(f"{name} has ended with {party.process.returncode}: {last_line}")
                if now > self._may_end_until[party] or party.process.returncode not in _ORDERLY:
                    self.crashes.append(f"{name} ended with {party.process.returncode}: {last_line}")
            elif now > self._ended_at[party] + RESTART_AFTER_S:
                del self._ended_at[party]
                party.launch()

    @contextmanager
    def _struck(self, fault):
        parties = [self.parties[name] for name in fault.parties]
        if fault.kind in ENDS_A_PROCESS:
            until = time.monotonic() + fault.until_s - fault.at_s + LAST_WORDS_S
            self._may_end_until |= dict.fromkeys(parties, until)
        with getattr(self, f"_{fault.kind}")(*parties):
            yield

    @contextmanager
    def _down(self, parties):
        self._held_down.update(parties)
        yield
        self._held_down.difference_update(parties)
        for party in parties:
            if not party.running:
                self._ended_at.pop(party, None)
                party.launch()

    def _kill(self, *parties):
        for party in parties:
            party.kill()
        return self._down(parties)

    def _stop(self, party):
        party.ask_to_stop()
        return self._down([party])

    @contextmanager
    def _freeze(self, party):
        party.freeze()
        yield
        party.thaw()

    @contextmanager
    def _cut(self, party):
        party.host.cut()
        yield
        party.host.heal()

    @contextmanager
    def _lose(self, party):
        party.host.lose(20)
        yield
        party.host.lose(0)

    def _split(self, *parties):
        return self._lan.split([party.host for party in parties])

    def _fill(self, party):
        return filled(party.directory)
