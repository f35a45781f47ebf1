"""The local network that stays, under $RVP_HOME, and throwaway ones."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from msgspec import Struct

from rvp.local.programs import stop
from rvp.local.record import NodeRecord, new_record, read_record
from rvp.local.starting import Starting, node_program, tracker_program
from rvp.network import Network
from rvp.profiles import home, save_profile, taking_turns
from rvp.scratch import Scratch, remove_folder
from rvp_protocol.access import Login
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import REGION_PATTERN, PeerId
from rvp_protocol.jobfile import JobPlan

PROFILE = "local"
DEFAULT_REGION = "local"
DEFAULT_NODES = 2
MAX_NODES = 64
MAX_CPUS = 1024


class LocalTracker(Struct, frozen=True):
    region: str
    url: str
    pid: int | None
    dir: str


class LocalNode(Struct, frozen=True):
    id: PeerId
    region: str
    pid: int | None
    dir: str


class LocalNetwork(Struct, frozen=True):
    trackers: list[LocalTracker]
    nodes: list[LocalNode]


def local_up(nodes: int | None = None, cpus: int | None = None, region: str | None = None) -> LocalNetwork:
    """Start the local network, or what of it is not running, and make it the current profile.

    It has at least `nodes` nodes afterwards. Each new one offers `cpus` CPUs and as many slots.
    """
    _check(nodes, cpus, region)
    directory = home() / "local"
    with taking_turns(directory):
        network, login = _up(directory, nodes, cpus, region)
    save_profile(PROFILE, login)
    return network


def local_down() -> int:
    """Stop the local network and keep its data. Gives how many processes were running."""
    directory = home() / "local"
    if not directory.exists():
        return 0
    with taking_turns(directory):
        return _down(directory)


@contextmanager
def local_network(nodes: int | None = None, cpus: int | None = None) -> Iterator[Network]:
    """A network that is started for a `with` block, and removed after it. No profile changes."""
    with _throwaway(nodes, cpus) as login, Network(login) as network:
        yield network


def throwaway_for(plan: JobPlan) -> AbstractContextManager[Login]:
    """With nodes that are large enough for the job's tasks, as far as the machine's cores allow."""
    cores = len(os.sched_getaffinity(0))
    needed = math.ceil(max(stage.resources.millicpus for stage in plan.stages) / 1000)
    if needed > cores:
        raise BadInput(f"A task needs {needed} CPUs, and this machine has {cores}. Lower `cpus`.")
    return _throwaway(None, None) if needed <= max(cores // DEFAULT_NODES, 1) else _throwaway(1, cores)


@contextmanager
def _throwaway(nodes: int | None, cpus: int | None) -> Iterator[Login]:
    _check(nodes, cpus, None)
    scratch = Scratch(home() / "throwaway", _remove)
    try:
        yield _up(scratch.path, nodes, cpus, None)[1]
    finally:
        scratch.close()


def _check(nodes: int | None, cpus: int | None, region: str | None) -> None:
    if nodes is not None and not 1 <= nodes <= MAX_NODES:
        raise BadInput(f"A local network can't have {nodes} nodes. Ask for 1 to {MAX_NODES}.")
    if cpus is not None and not 1 <= cpus <= MAX_CPUS:
        raise BadInput(f"A local node can't have {cpus} CPUs. Ask for 1 to {MAX_CPUS}.")
    if region is not None and "," in region:
        raise BadInput("More than one region is not supported by this version. Name one.")
    if region is not None and not re.fullmatch(REGION_PATTERN, region):
        raise BadInput(f"'{region}' can't name a region. Use up to 32 of a-z, 0-9 and '-', a letter first.")


def _up(
    directory: Path, nodes: int | None, cpus: int | None, region: str | None
) -> tuple[LocalNetwork, Login]:
    earlier = read_record(directory)
    if earlier is None:
        remove_folder(tracker_program(directory).directory)  # What an interrupted first start left.
    record = earlier or new_record(region or DEFAULT_REGION)
    if region not in (None, record.region):
        raise BadInput(
            f"The local network is in region '{record.region}', and more than one region is not supported "
            "by this version. Leave out --regions."
        )
    count = nodes or len(record.nodes) or DEFAULT_NODES
    cpus = cpus or max(len(os.sched_getaffinity(0)) // count, 1)
    record.nodes += [NodeRecord(cpus) for _ in range(count - len(record.nodes))]
    ids = Starting(directory, record).run(is_new=earlier is None)
    tracker = LocalTracker(record.region, record.url, record.pid, str(tracker_program(directory).directory))
    started = [
        LocalNode(id, record.region, record.nodes[index].pid, str(node_program(directory, index).directory))
        for index, id in enumerate(ids)
    ]
    assert record.login
    return LocalNetwork([tracker], started), Login.parse(record.login)


def _down(directory: Path) -> int:
    """Nodes go first, so that their last receipts find a tracker."""
    if (record := read_record(directory)) is None:
        return 0
    nodes = [(node_program(directory, index), node.pid) for index, node in enumerate(record.nodes)]
    return stop(nodes) + stop([(tracker_program(directory), record.pid)])


def _remove(directory: Path) -> None:
    _down(directory)
    remove_folder(directory)
