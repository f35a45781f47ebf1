"""How long a job still needs."""

from math import ceil

from rvp_protocol.effects import Seconds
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
