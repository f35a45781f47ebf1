"""What a command shows while it works: a live line on a terminal, and elsewhere a plain one now and then."""

import os
import re
import sys
import time
from typing import TYPE_CHECKING, Self

from rvp.cli import figures, wording
from rvp.progress import Progress, count_ended
from rvp_cli.output import printable, say
from rvp_protocol.api import JobStatus
from rvp_protocol.direct import Stream
from rvp_protocol.units import format_size

if TYPE_CHECKING:
    from rvp.pulse import Beat

_REDRAW_S = 0.1
_FIRST_PLAIN_S = 3.0
_LONGEST_PLAIN_S = 60.0
_BAR_CELLS = 12
_ERASE_LINE = "\r\x1b[K"
_SPEED_KNOWN_AFTER_S = 0.5
_DURATION = re.compile(r"\b([0-9.]+(ms|[dhms]))+\b")
"""A reason that only counts down is no news."""


class Display:
    """All output goes through it, so that the live line never lands in a task's text."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._shares_stdout = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        self._drawn = False
        self._mid_line = False
        self._pause_s = _REDRAW_S if self._on_terminal else _FIRST_PLAIN_S
        self._next_at = time.monotonic() + self._pause_s
        self._waiting_because: list[str] = []
        self._warned: set[str] = set()
        self._status: JobStatus | None = None
        self._stale: JobStatus | None = None
        """The last status from before an outage, which would pass for news."""
        self._transfer: Progress | None = None
        self._transfer_began = (0.0, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()
        sys.stdout.buffer.flush()

    def write(self, stream: Stream, data: bytes) -> None:
        """A task's own bytes."""
        if stream == "stderr":
            sys.stdout.buffer.flush()
        file = sys.stdout.buffer if stream == "stdout" else sys.stderr.buffer
        if stream == "stderr" or self._shares_stdout:
            self._erase()
            self._mid_line = not data.endswith(b"\n")
        file.write(data)
        if stream == "stderr" or self._on_terminal:
            file.flush()

    def flush(self) -> None:
        sys.stdout.buffer.flush()

    def say(self, message: str) -> None:
        self._erase()
        self.flush()
        say("\n" * self._mid_line + message)
        self._mid_line = False

    def away(self, message: str) -> None:
        self._stale = self._status
        self.say(message)

    def notices(self, status: JobStatus) -> None:
        """What it waits for and its warnings, each once."""
        reasons = [_DURATION.sub("", reason) for reason in status.waiting_because]
        if reasons and reasons != self._waiting_because:
            self._waiting_because = reasons
            self.say("\n".join(f"Waiting: {reason}" for reason in status.waiting_because))
        for warning in status.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.say(f"Warning: {warning}")

    def job(self, status: JobStatus, beat: "Beat | None" = None) -> None:
        self._status = status
        if status is self._stale:
            return
        self.notices(status)
        if status.tasks.total and not status.state.ended and self._is_due():
            done, parts = float(count_ended(status.tasks)), [wording.progress(status)]
            if beat and beat.done_tasks is not None:
                done = min(max(done, beat.done_tasks), status.tasks.total)
                parts.insert(0, figures.percent(done / status.tasks.total))
            if beat:
                parts[-1:-1] = figures.brief(beat.figures)
            self._show(done / status.tasks.total, ", ".join(parts))

    def transfer(self, progress: Progress) -> None:
        last, self._transfer = self._transfer, progress
        if last is None or last.step != progress.step or last.done_bytes > progress.done_bytes:
            self._transfer_began = time.monotonic(), progress.done_bytes
        if not self._is_due():
            return
        done, total = progress.done_bytes, max(progress.total_bytes, progress.done_bytes)
        spent_s, moved_bytes = time.monotonic() - self._transfer_began[0], done - self._transfer_began[1]
        is_known = progress.total_bytes > 0
        parts = [f"{progress.step.capitalize()} {format_size(done)}" + f" of {format_size(total)}" * is_known]
        if moved_bytes and spent_s > _SPEED_KNOWN_AFTER_S:
            speed = moved_bytes / spent_s
            parts += [f"{format_size(speed)}/s", *(wording.time_left((total - done) / speed) * is_known)]
        self._show(done / total if is_known else 0, ", ".join(parts))

    def _is_due(self) -> bool:
        return not self._mid_line and time.monotonic() >= self._next_at

    def _show(self, share: float, text: str) -> None:
        if self._on_terminal:
            bar = ("#" * int(share * _BAR_CELLS)).ljust(_BAR_CELLS, ".")
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            # A line that wrapped could not be erased.
            sys.stderr.write(_ERASE_LINE + f"[{bar}] {printable(text)}"[: columns - 1])
            sys.stderr.flush()
            self._drawn = True
        else:
            self.say(text)
            self._pause_s = min(2 * self._pause_s, _LONGEST_PLAIN_S)
        self._next_at = time.monotonic() + self._pause_s

    def _erase(self) -> None:
        if self._drawn:
            sys.stderr.write(_ERASE_LINE)
            sys.stderr.flush()
            self._drawn = False
