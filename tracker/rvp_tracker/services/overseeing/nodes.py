"""Nodes: what each claims, has proved and does now."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rvp_protocol.errors import BadInput
from rvp_protocol.ids import PeerId
from rvp_protocol.job import Resources
from rvp_protocol.trust import Trust
from rvp_tracker.core.directory.state import folded
from rvp_tracker.core.fleet import Node
from rvp_tracker.core.occupancy.counting import Activity, activity
from rvp_tracker.core.state import Tracker
from rvp_tracker.core.verifying import reputation
from rvp_tracker.core.vetting import standing
from rvp_tracker.services.overseeing.queues import visit_of
from rvp_tracker.services.vetting.listing import NodeRow, gpu_claims, node_row

Kind = Literal["", "busy", "idle", "paused", "offline", "keeper", "drained", "suspect"]


class NoSuchNode(BadInput):
    pass


class Seen(NamedTuple):
    node: Node
    row: NodeRow
    activity: Activity
    trust: Trust
    paused_because: str | None


class Held(NamedTuple):
    project: str
    visit: str | None
    task: Resources
    tasks: int


def listed(tracker: Tracker) -> list[Node]:
    return [node for node in tracker.fleet.nodes.values() if not node.record.has_left]


def find(tracker: Tracker, id: PeerId) -> Node:
    node = tracker.fleet.nodes.get(id)
    if node is None or node.record.has_left:
        raise NoSuchNode("There is no such node, or it has left the region.")
    return node


def _is_suspect(node: Node) -> bool:
    """It has proved less hardware than it claims, or keeps failing to prove that it holds its data."""
    proof = node.record.findings.proof
    return node.distrusted or bool(proof and proof.outcome in ("short", "failed"))


def _words(node: Node) -> str:
    record, terms = node.record, node.record.terms
    labels = map("=".join, record.labels.items())
    of_terms = [terms.location, *(gpu.model for gpu in terms.gpus)] if terms else []
    return folded(" ".join([node.id, record.owner, *labels, *record.taints, *of_terms]))


def matching(
    tracker: Tracker, text: str = "", only: Kind = "", owner: str = "", cell: int | None = None
) -> list[Node]:
    """By provider."""

    def is_of_kind(node: Node) -> bool:
        match only:
            case "keeper":
                return node.record.keeper
            case "drained":
                return node.id in tracker.sharing.drains
            case "suspect":
                return _is_suspect(node)
        return not only or activity(tracker, node) == only

    words = folded(text).split()
    found = [
        node
        for node in listed(tracker)
        if owner in ("", node.record.owner) and cell in (None, node.record.cell) and is_of_kind(node)
    ]
    if words:
        found = [node for node in found if all(map(_words(node).__contains__, words))]
    return sorted(found, key=lambda node: (node.record.owner, node.id))


def _paused_because(tracker: Tracker, node: Node) -> str | None:
    if drain := tracker.sharing.drains.get(node.id):
        return drain.told
    return (node.terms.refusal or standing.why_idle(tracker, node)) if node.online else None


def seen(tracker: Tracker, nodes: Sequence[Node]) -> list[Seen]:
    claims = gpu_claims(node.record for node in listed(tracker) if node.record.terms and node.terms.gpus)
    return [
        Seen(
            node,
            node_row(node.record, claims, node.id in tracker.sharing.drains),
            activity(tracker, node),
            reputation.trust_of(tracker, node),
            _paused_because(tracker, node),
        )
        for node in nodes
    ]


def activities(tracker: Tracker) -> Counter[Activity]:
    return Counter(activity(tracker, node) for node in listed(tracker))


def held_on(tracker: Tracker, node: Node) -> list[Held]:
    """Whose tasks it runs, the most first."""
    projects = {lease.lane: tracker.jobs[lease.job].record.project for lease in node.leases.values()}
    counts = Counter((project, node.lanes[lane]) for lane, project in projects.items())
    return [
        Held(tracker.projects[project].name, visit_of(tracker, project), task, tasks)
        for (project, task), tasks in counts.most_common()
    ]


def gpu_models(tracker: Tracker) -> list[tuple[str, int]]:
    """Of the online nodes, the commonest first."""
    return Counter(gpu.model for node in tracker.fleet.online for gpu in node.terms.gpus).most_common()
