"""The deadline for input whose holders are all offline. We can't tell a lost disk from a closed laptop."""

from collections.abc import Iterator

from rvp_protocol.effects import Effect, Seconds, Timer
from rvp_protocol.ids import short
from rvp_protocol.units import format_duration
from rvp_tracker.core import needs, tasks
from rvp_tracker.core.events import InputOverdue
from rvp_tracker.core.state import LiveStage, Tracker

INPUT_DEADLINE_S = 600.0
"""Then the job stops rather than fails, so it can be resumed if a holder does come back."""


def keep_deadline(stage: LiveStage, *, absent: bool) -> Iterator[Effect]:
    if absent != stage.awaits_input:
        stage.awaits_input = absent
        yield Timer(InputOverdue(stage.job.record.id, stage.index), INPUT_DEADLINE_S if absent else None)


def on_input_overdue(tracker: Tracker, event: InputOverdue, now: Seconds) -> Iterator[Effect]:
    job = tracker.jobs.get(event.job)
    if job is None or not (stage := job.stages[event.stage]).awaits_input:
        return
    stage.awaits_input = False
    absent = needs.absent_holders(tracker, stage)
    if not (absent and stage.record.ready):
        return
    if job.leases or not tracker.fleet.ring:  # Work is still being done, or we are the one cut off.
        yield from keep_deadline(stage, absent=True)
        return
    names, waited = ", ".join(map(short, absent)), format_duration(INPUT_DEADLINE_S)
    yield from tasks.stop(
        tracker, job, f"the nodes that hold its input ({names}) were offline for {waited}", now
    )
    yield from tasks.advance(tracker, job, now)
