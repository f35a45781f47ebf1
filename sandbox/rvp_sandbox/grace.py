"""From the decision to stop a task to SIGKILL.

SIGTERM ends most programs at once, and with them any save that they are writing. So it waits a little for the
folder to be at rest, and the task is paused while we make sure of that.
"""

from collections.abc import Callable

from rvp_sandbox.checkpoints.saver import Saver
from rvp_sandbox.contract import Ending
from rvp_sandbox.runner import PAUSE, RESUME, TERMINATE, Runner

TICK_S = 0.01
MAX_WAIT_FOR_SAVE_S = 3.0
_PAUSE_EVERY_S = 0.1


class Grace:
    def __init__(self, ending: Ending, runner: Runner, now: float, kill_at: float) -> None:
        self.ending, self.kill_at = ending, kill_at
        self._runner, self._began = runner, now
        self._pause_at = now
        self._asked_to_pause = self._terminated = False
        self._paused_at: float | None = None

    def note_paused(self, now: float) -> None:
        self._paused_at = now

    def advance(self, now: float, find_saver: Callable[[], Saver | None]) -> None:
        if self._terminated:
            return
        overdue = now >= self._began + min((self.kill_at - self._began) / 2, MAX_WAIT_FOR_SAVE_S)
        saver = find_saver()
        if not self._asked_to_pause:
            if overdue or not saver or (now >= self._pause_at and saver.may_be_at_rest()):
                self._asked_to_pause = self._runner.send(PAUSE)
        # A tick lets the system calls that were under way come to their end.
        elif self._paused_at is not None and now >= self._paused_at + TICK_S:
            self._terminated = not saver or saver.may_terminate(anyway=overdue)
            self._runner.send(TERMINATE if self._terminated else RESUME)
            self._asked_to_pause, self._paused_at, self._pause_at = False, None, now + _PAUSE_EVERY_S
