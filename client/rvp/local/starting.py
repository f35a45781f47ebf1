"""Brings a region of a local network up from any state: new, stopped, or partly dead."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import psutil
from msgspec import Struct

from rvp.local.programs import NODE, TRACKER, Program, Started
from rvp.local.record import HOST, NodeRecord, Record, free_ports, is_free, write_record
from rvp.tracker import Tracker
from rvp.waiting import warn
from rvp_data.home import stored_identity, write_private
from rvp_protocol.access import Login
from rvp_protocol.errors import BadInput, Refused, Unreachable
from rvp_protocol.ids import PeerId

T = TypeVar("T")

TENANT = "local"
CREDIT = "100"
START_TIMEOUT_S = 60.0
_TIMEOUT_PER_NODE_S = 5.0
_PAUSE_S = 0.05


class _NodeStatus(Struct):
    id: PeerId
    tracker_connected: bool
    fault: str | None


def tracker_program(directory: Path) -> Program:
    return Program(TRACKER, directory / "tracker")


def node_program(directory: Path, index: int) -> Program:
    return Program(NODE, directory / f"node-{index + 1}")


class Starting:
    def __init__(self, directory: Path, record: Record, with_gateway: bool) -> None:
        """The first node is then a keeper too."""
        self._directory = directory
        self._record = record
        self._tracker = tracker_program(directory)
        self._nodes = [node_program(directory, index) for index in range(len(record.nodes))]
        self._keeper = self._nodes[0] if with_gateway else None
        self._started: list[Started] = []

    def start_tracker(self, is_new: bool) -> None:
        record = self._record
        if is_new:
            self._tracker.ask(
                "init", "--region", record.region, "--url", record.url, "--peer-port", str(record.peer_port)
            )
            _switch_trials_off(self._tracker.directory / "tracker.toml")
        self._save()
        if record.login is None:
            record.login = self._tracker.ask("account", TENANT, "--credit", CREDIT)
            self._save()
        self._launch_tracker()
        try:
            with closing(Tracker(Login.parse(record.login))) as api:
                self._until(api.balance)
        except Refused:  # A login expires when it is not used.
            record.login = self._tracker.ask("account", TENANT)
            self._save()

    def start_nodes(self) -> list[PeerId]:
        """Gives their ids, once the tracker has them all. One that someone has set aside stays so."""
        record = self._record
        assert record.login
        with closing(Tracker(Login.parse(record.login))) as api, ThreadPoolExecutor(os.cpu_count()) as pool:
            for index, invite in enumerate(pool.map(self._invite_for, self._nodes)):
                self._start_node(self._nodes[index], record.nodes[index], invite)
            # Asking a node takes a process, which would only slow those that are still starting.
            awake = [
                node for node, kept in zip(self._nodes, record.nodes, strict=True) if _is_awake(node, kept)
            ]
            self._until(lambda: self._check_all_seen(api, len(awake)))
            ids = list(pool.map(lambda node: self._until(lambda: _online_id(node)), awake))
            reasons = self._until(lambda: _why_idle(api, ids))
        for node, reason in zip(awake, reasons, strict=True):
            if reason:
                warn(f"{node.directory.name} of {record.region} is up, but takes no work: {reason}")
        return [stored_identity(node.directory).id for node in self._nodes]

    def wait_for_peers(self) -> None:
        """Until each has sent its summary."""
        assert self._record.login
        with closing(Tracker(Login.parse(self._record.login))) as api:
            self._until(lambda: _check_peers(api, self._record))

    def _launch_tracker(self) -> None:
        if self._tracker.runs_as(self._record.pid):
            return
        for port in (self._record.port, self._record.peer_port):
            if not is_free(port):
                raise BadInput(
                    f"Port {port}, which the local tracker uses, is taken. Stop the program that listens "
                    f"there, or remove {self._directory} to start afresh."
                )
        self._record.pid = self._start(self._tracker, "run")
        self._save()

    def _invite_for(self, node: Program) -> str | None:
        joined = (node.directory / "node.toml").exists()
        options = "--account", TENANT, *["--keeper"] * (node == self._keeper)
        return None if joined else self._tracker.ask("invite", *options)

    def _write_terms(self, node: Program) -> Path:
        terms = 'system = true\nnetwork = "internet"\n'
        if node == self._keeper:  # One would else run no tasks.
            terms += f'images = "*"\ngpus = "all"\ngateway_url = "http://{HOST}:{next(free_ports())}"\n'
        write_private(path := self._directory / f"{node.directory.name}.terms.toml", terms.encode())
        return path

    def _start_node(self, node: Program, record: NodeRecord, invite: str | None) -> None:
        if node.runs_as(record.pid):
            return
        if invite:
            limits = "--slots", str(record.cpus), "--cpus", str(record.cpus)
            options = "--yes", "--dedicated", "--config", str(self._write_terms(node)), "--listen", HOST
            record.pid = self._start(node, "join", invite, *options, *limits)
        else:
            record.pid = self._start(node, "run")
        self._save()

    def _start(self, program: Program, *arguments: str) -> int:
        self._started.append(started := program.start(*arguments))
        return started.process.pid

    def _check_all_seen(self, api: Tracker, wanted: int) -> None:
        seen = sum(node.state != "offline" for node in api.nodes())
        if seen < wanted:
            raise Unreachable(f"Only {seen} of {wanted} nodes are online. See the logs in {self._directory}.")

    def _until(self, attempt: Callable[[], T]) -> T:
        deadline = time.monotonic() + START_TIMEOUT_S + _TIMEOUT_PER_NODE_S * len(self._nodes)
        while True:
            for started in self._started:
                started.check_alive()
            try:
                return attempt()
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_PAUSE_S)

    def _save(self) -> None:
        write_record(self._directory, self._record)


def _switch_trials_off(settings: Path) -> None:
    """The nodes all lend the same machine, which is the tenant's own."""
    import tomlkit

    document = tomlkit.parse(settings.read_text())
    document.setdefault("vetting", {})["trials"] = False
    write_private(settings, document.as_string().encode())


def _is_awake(node: Program, record: NodeRecord) -> bool:
    with suppress(psutil.Error):
        if psutil.Process(record.pid).status() == psutil.STATUS_STOPPED:
            warn(f"{node.directory.name} is frozen. Wake it with: kill -CONT {record.pid}")
            return False
    return True


def _online_id(node: Program) -> PeerId:
    status = msgspec.json.decode(node.ask("status", "--json"), type=_NodeStatus)
    if status.fault:
        raise Refused(f"{node.directory.name} takes no work: {status.fault}")
    if not status.tracker_connected:
        raise Unreachable(f"{node.directory.name} does not reach the tracker. See {node.log}.")
    return status.id


def _check_peers(api: Tracker, record: Record) -> None:
    for peer in api.node_page(None).regions:
        if peer.region in record.peers and peer.state == "offline":
            raise Unreachable(f"{record.region} has no link to {peer.region}. See `rvp-tracker peer list`.")


def _why_idle(api: Tracker, ids: list[PeerId]) -> list[str | None]:
    """For each node. None if it takes work."""
    there = {node.id: node for node in api.nodes() if node.state == "online" or node.paused_because}
    if missing := set(ids) - set(there):
        raise Unreachable(f"The tracker has {len(missing)} of the nodes out of its pool. See `rvp nodes`.")
    return [there[id].paused_because for id in ids]
