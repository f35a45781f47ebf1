"""How long a job still needs, and what its running tasks will add to its cost."""

from math import ceil

from rvp_protocol.effects import Seconds
from rvp_protocol.job import Micros
from rvp_protocol.prices import cost_of
from rvp_tracker.core.state import LiveJob


def seconds_left(job: LiveJob) -> Seconds | None:
    """For the running stages, at their measured pace and present number of slots. None until there is one."""
    if job.record.state.ended:
        return None
    estimates = [
        ceil(stage.record.undecided / len(stage.lanes)) * stage.mean_pace_s
        for stage in job.stages
        if stage.lanes and stage.mean_pace_s is not None
    ]
    return round(max(estimates), 3) if estimates else None


def accruing(job: LiveJob, now: Seconds) -> Micros:
    """With the stretches of earlier attempts, which are paid along with them."""
    until = now if job.record.ended_at is None else job.record.ended_at
    running = sum(
        min(cost_of(max(int((until - lease.active_at) * 1e6), 0), lease.rate), lease.held)
        for lease in job.leases
        if lease.active_at is not None
    )
    return running + sum(lease.held for stage in job.stages for lease in stage.dormant.values())
