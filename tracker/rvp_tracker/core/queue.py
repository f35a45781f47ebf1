"""The stages that have ready tasks. Placement looks only at the front of each project's line."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from rvp_protocol.ids import Id

FRONT_STAGES = 32
"""Placement follows every event, so its cost must not grow with one tenant's backlog."""

S = TypeVar("S", bound=Hashable)


@dataclass(slots=True)
class Queue(Generic[S]):
    # Ordered sets. A set proper would make the order of placement depend on memory addresses.
    lines: dict[Id, dict[S, None]] = field(default_factory=dict)
    parked: dict[S, Id] = field(default_factory=dict)
    """Those that no node can take. They cost nothing until the fleet changes."""

    def add(self, project: Id, stage: S, *, first: bool = False) -> None:
        line = self.lines.get(project, {})
        if stage in self.parked or stage in line:
            return
        if first:
            line = {stage: None, **line}
        line[stage] = None
        self.lines[project] = line

    def remove(self, project: Id, stage: S) -> None:
        self.parked.pop(stage, None)
        if line := self.lines.get(project):
            line.pop(stage, None)
            if not line:
                del self.lines[project]

    def park(self, project: Id, stage: S) -> None:
        self.remove(project, stage)
        self.parked[stage] = project

    def unpark(self) -> None:
        parked, self.parked = self.parked, {}
        for stage, project in parked.items():
            self.add(project, stage)

    def front(self, project: Id) -> list[S]:
        return list(islice(self.lines.get(project, ()), FRONT_STAGES))
