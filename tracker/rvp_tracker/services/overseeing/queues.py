"""What each project runs and waits for. The causes come from the queue's indexes, so no node is looked at."""

from collections import Counter
from dataclasses import dataclass, field

from rvp_protocol.effects import Seconds
from rvp_protocol.ids import Id, origin_of
from rvp_tracker.core.sharing.events import Standing
from rvp_tracker.core.state import LiveStage, Tracker

_LIMITS = {"millicpus": "CPUs", "memory_bytes": "memory", "gpus": "GPUs", "tasks": "tasks"}


@dataclass(slots=True)
class Line:
    project: str
    visit: str | None
    jobs: int = 0
    running: int = 0
    ready: int = 0
    abroad: int = 0
    waiting_since: Seconds | None = None
    """When the oldest job was submitted that has ready tasks and runs none."""
    causes: Counter[str] = field(default_factory=Counter)
    """Ready tasks, by what they wait for."""


def visit_of(tracker: Tracker, project: Id) -> str | None:
    """Why another region's project has work here. None for one of our own."""
    if taken := tracker.vouchers.taken.get(project):
        return f"A guest from {taken.region}, paid by its voucher {taken.voucher}"
    home = origin_of(project).region
    return None if home == tracker.region.origin.region else f"A guest whose tasks spill over from {home}"


def _cause(tracker: Tracker, stage: LiveStage) -> str:
    if capped := tracker.sharing.capped.get(stage):
        return f"its quota of {_LIMITS[capped[1]]}"
    if stage in tracker.queue.misfit_keys:
        return "a node that fits"
    if stage in tracker.queue.parked:
        return "its input, or enough nodes"
    return "nodes that are booked for it" if stage in tracker.sharing.bookings else "a free slot, or money"


def lines(tracker: Tracker) -> list[Line]:
    """The longest first."""
    found: dict[Id, Line] = {}
    for job in tracker.jobs.values():
        record = job.record
        if record.state.ended:
            continue
        line = found.get(record.project) or found.setdefault(
            record.project, Line(tracker.projects[record.project].name, visit_of(tracker, record.project))
        )
        running = ready = 0
        for stage in job.stages:
            running += stage.record.running
            line.abroad += len(stage.record.abroad)
            if count := len(stage.record.ready):
                ready += count
                line.causes[_cause(tracker, stage)] += count
        line.jobs += 1
        line.running += running
        line.ready += ready
        if ready and not running:
            line.waiting_since = min(line.waiting_since or record.submitted_at, record.submitted_at)
    return sorted(found.values(), key=lambda line: (-line.ready, -line.running, line.project))


def sharers(standings: list[Standing]) -> list[Standing]:
    """The heaviest users first. An account's own organisation would only repeat its one project."""
    projects = {(each.name, each.use) for each in standings if each.level == "project"}
    telling = (
        each
        for each in standings
        if each.level == "project" or (each.name, each.use) not in projects or each.limits or each.weight
    )
    return sorted(telling, key=lambda each: -each.use)
