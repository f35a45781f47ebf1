"""`rvp-node run`: the core joined to its store, its tracker, its peers and its sandboxes."""

import logging
import os
from contextlib import AsyncExitStack, ExitStack, closing
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from rvp_data.home import locked, stored_identity
from rvp_data.records import RecordWriter
from rvp_data.settings import set_by
from rvp_net import allocator, control, daemon
from rvp_net.host import Host, open_host
from rvp_net.loop import Loop
from rvp_net.rates import Line, Throttle
from rvp_net.transfer import serve_chunks
from rvp_node import describe, hardware, store
from rvp_node.cell_links import CellLinks
from rvp_node.core import machine
from rvp_node.core.capacity import measure
from rvp_node.core.events import LoadChanged, PassOn, ShutDown, Started
from rvp_node.core.state import Block, Setup
from rvp_node.doors import Doors
from rvp_node.equipment import Equipment
from rvp_node.examinee import Examinee
from rvp_node.executor.execution import Execution
from rvp_node.executor.executor import Executor
from rvp_node.executor.slot import Outfit
from rvp_node.executor.workspace import Supplies
from rvp_node.followers import Followers
from rvp_node.gauges import Gauges
from rvp_node.holder import Holder
from rvp_node.images import Images
from rvp_node.logs import serve_logs
from rvp_node.metrics import Metrics
from rvp_node.outside import Outside
from rvp_node.policy import POLICY, Policy, load_policy
from rvp_node.reach import Reachability
from rvp_node.region import load_membership
from rvp_node.status import AskStatus, CacheUse, Depart, GpuState, Reload, Request, SetMode, Status, Uncurb
from rvp_node.steward import Steward
from rvp_node.supervisor import Supervisor
from rvp_node.swarm import Swarm
from rvp_node.uplink import Uplink
from rvp_node.witness import Witness
from rvp_protocol import keeping
from rvp_protocol.curbs import Curb
from rvp_protocol.direct import LOGS, NEWS
from rvp_protocol.effects import Effect, Send, Write
from rvp_protocol.ids import Id, short
from rvp_protocol.leases import STOP_GRACE_S
from rvp_protocol.link import Load
from rvp_protocol.membership import Leave, MemberChanged
from rvp_protocol.metrics import RUNNING
from rvp_protocol.peers import Address
from rvp_protocol.trials import Notice
from rvp_sandbox import remove_tree, volumes

log = logging.getLogger(__name__)

LAST_RECEIPTS_S = 5.0
GOODBYE_S = 0.2
MEASURE_DISK_EVERY_S = 5.0
ASK_RELEASE_EVERY_S = 1.0


class Shell:
    def __init__(
        self, directory: Path, policy: Policy, host: Host, nursery: trio.Nursery, stack: ExitStack
    ) -> None:
        identity, self.membership = stored_identity(directory), load_membership(directory)
        tracker = self.membership.tracker
        # First, as its version is also that of the folders, whose owners remove what they can't read.
        records = stack.enter_context(closing(RecordWriter(directory / store.DATABASE, store.SCHEMA)))
        line = Line(*map(Throttle, policy.line_bytes_per_s))
        swarm = Swarm(
            host,
            directory / "chunks",
            tracker,
            policy.cache_bytes,
            line,
            lambda peer: self.state.locate(peer),
        )
        self.cache = swarm.cache
        self.loop = Loop(lambda event, now: machine.handle(self.state, event, now), records.commit, self._act)
        self.uplink = Uplink(host, tracker, self._measure, self._on_welcome)
        self.steward: Steward = Steward(swarm, self.uplink.send, nursery)
        nursery.start_soon(self.steward.run)

        self._nursery, self._line, self._directory = nursery, line, directory
        self._outside, self._mounts = Outside(policy.allowed_networks, line), policy.mount_paths
        self.equipment = equipment = Equipment(directory, policy, stack)
        self.executor: Executor | None = None
        if equipment.isolation:
            remove_tree(directory / "work")
            stack.callback(remove_tree, directory / "work")
            supplies = Supplies(
                swarm, self._outside, self._mounts, Images(swarm, equipment.isolation.backend.layers)
            )
            self.executor = Executor(
                directory / "work",
                supplies,
                equipment.isolation,
                self.loop.post_now,
                nursery,
                self._outfit,
                lambda: self.state.unreserved_disk_bytes,
                lambda: measure(self.state).free_memory_bytes,
            )
        self.supervisor = supervisor = Supervisor(directory, policy, equipment)
        first = supervisor.rule()
        supervisor.post, supervisor.on_policy = self.loop.post_now, self._follow
        supervisor.tell = self.uplink.send
        nursery.start_soon(supervisor.run, lambda: bool(self.executions))
        gauges = Gauges(equipment.gpus, lambda: supervisor.lent_gpus)
        self.uplink.readings = lambda: gauges.readings
        nursery.start_soon(gauges.run)
        setup = Setup(
            identity,
            tracker.id,
            self.membership.free,
            os.urandom(16),
            policy.port,
            hardware.detect(),
            first.terms,
        )
        self.state = machine.restore(setup, store.live_records(records))
        self.links = CellLinks(host, self.state.cell, self.loop, nursery)
        self.examinee = Examinee(host, self.state)
        self.witness = Witness(directory, host, tracker, self.state.cell, self.loop)
        nursery.start_soon(self.witness.run)
        self.reach = Reachability(host, self.state, line, policy.relay_bytes_per_s, self.uplink.send)
        nursery.start_soon(self.reach.run)
        self.loop.post_now(Started(self._measure()))
        self.loop.post_now(first)
        nursery.start_soon(self._watch_disk)
        serve_chunks(host, swarm.store, fetcher=swarm.fetcher, line=line)
        Holder(identity, swarm)
        if policy.gateway:
            from rvp_node.gateway.server import start_gateway

            start_gateway(directory, lambda: supervisor.policy, self.membership, host, line, nursery)
        Doors(host, tracker, self.state, self.executions.values(), line, nursery)
        host.serve(NEWS, Followers(directory, self.state).serve)
        host.serve(RUNNING, Metrics(self.executions.values(), equipment.gpus).serve)
        host.serve(LOGS, partial(serve_logs, self.executions.values()))

    @property
    def executions(self) -> dict[Id, Execution]:
        return self.executor.executions if self.executor else {}

    @property
    def paused_because(self) -> str | None:
        if self.state.leaving:
            return "it is leaving. If it is to stay, start it again"
        if not (self.state.setup.terms.offers_images or self.membership.keeper):
            return f"it offers no image. Set `images` or `system` in {self._directory / POLICY}"
        return self.equipment.fault or self.supervisor.stance.reason or self.examinee.notice.refusal

    def _follow(self, policy: Policy) -> None:
        self._line.up.bytes_per_s, self._line.down.bytes_per_s = policy.line_bytes_per_s
        self.cache.limit_bytes = policy.cache_bytes
        self._outside.allowed = policy.allowed_networks
        self._mounts.update(policy.mount_paths)  # The terms say which of them new blocks may have.

    def _outfit(self, block: Block) -> Outfit:
        if own := self.state.cell.certificate:
            self.equipment.note_public_address(own.address.host)
        return self.equipment.outfit(block)

    def _on_welcome(self) -> None:
        self.uplink.send(self.supervisor.curbed)
        self.steward.review_soon()
        self.witness.check_soon()

    def _act(self, effect: Effect) -> None:
        if isinstance(effect, Write):
            self.witness.note(effect.record)
        if isinstance(effect, MemberChanged):
            log.info("Member %s is %s.", short(effect.peer), effect.state)
        elif isinstance(effect, PassOn):
            if isinstance(effect.message, keeping.FromTracker):
                self.steward.hear(effect.message)
            elif isinstance(effect.message, Notice):
                self.examinee.hear(effect.message)
            elif isinstance(effect.message, Curb):
                self.supervisor.hear(effect.message)
            else:
                self.reach.hear(effect.message)
        elif not isinstance(effect, Send):
            if self.executor:
                self.executor.act(effect)
        elif effect.to == self.membership.tracker_id:
            self.uplink.send(effect.message)
        else:
            self.links.send(effect.to, effect.message)

    def _measure(self) -> Load:
        return hardware.measure(self.cache.room_bytes)

    async def _watch_disk(self) -> None:
        while True:
            await trio.sleep(MEASURE_DISK_EVERY_S)
            if self.cache.is_untidy:
                try:
                    await trio.to_thread.run_sync(self.cache.tidy)
                except OSError as error:
                    log.warning("Can't evict from the cache: %s.", error.strerror)
            free_bytes, known = self.cache.room_bytes, self.state.load
            if known.is_far_from(free_bytes):
                self.loop.post_now(LoadChanged(replace(known, free_disk_bytes=free_bytes)))

    async def answer(self, request: Request) -> Status:
        if isinstance(request, SetMode):
            self.supervisor.set_mode(request.mode)
        elif isinstance(request, Uncurb):
            self.supervisor.uncurb()
        elif isinstance(request, Reload):
            await self.supervisor.reload()
        elif isinstance(request, Depart) and not self.state.leaving:
            await self.loop.ask(ShutDown(for_good=True))
            self._nursery.start_soon(self._depart)
        gpus = self.equipment.gpus
        loads = (
            await trio.to_thread.run_sync(gpus.read) if gpus.found and isinstance(request, AskStatus) else []
        )
        self.supervisor.rule()  # A reading may have found a GPU gone.
        return self._status(describe.gpus(self.state, gpus.found, loads))

    async def _depart(self) -> None:
        while not self.state.is_released:
            await trio.sleep(ASK_RELEASE_EVERY_S)
            await self.loop.post(ShutDown(for_good=True))

    def _status(self, gpus: list[GpuState]) -> Status:
        setup, connected = self.state.setup, self.uplink.welcomed
        return Status(
            id=setup.identity.id,
            state="paused" if self.paused_because else "online" if connected else "offline",
            tracker_connected=connected,
            members=describe.members(self.state),
            running=describe.running(self.executions.values()),
            backing_up=describe.backing_up(self.state),
            region=self.membership.region,
            pid=os.getpid(),
            port=setup.port,
            slots=setup.terms.slots,
            paused_because=self.paused_because,
            fault=self.equipment.fault,
            reach=self.reach.way,
            cache=CacheUse(self.cache.limit_bytes, self.cache.used_bytes, self.cache.pinned_bytes),
            unsettled_receipts=len(self.state.unsettled),
            gpus=gpus,
            frozen=self.supervisor.stance.frozen,
            problems=[*self.supervisor.problems, *self.examinee.problems],
            hardware=self.examinee.hardware,
            released=self.state.is_released,
            curbs=describe.curbs(self.supervisor.curb.curbs),
        )

    async def shut_down(self) -> None:
        """Let tasks save, and give the tracker what is finished, so the rest goes on elsewhere at once."""
        await self.loop.ask(ShutDown())
        with trio.move_on_after(STOP_GRACE_S + LAST_RECEIPTS_S):
            while self.state.blocks:  # noqa: ASYNC110
                await trio.sleep(0.02)
        with trio.move_on_after(LAST_RECEIPTS_S):
            while self.state.unsettled and self.state.connected:  # noqa: ASYNC110
                await trio.sleep(0.02)
        await self.loop.ask(Leave())
        await trio.sleep(GOODBYE_S)  # Peers that we had no channel to are still being dialed.


async def serve(directory: Path) -> None:
    policy = load_policy(directory)
    if not policy.docker:
        volumes.enable(directory)
    with locked(directory), daemon.serving() as signals, ExitStack() as stack:
        identity, address = stored_identity(directory), Address(policy.listen, policy.port)
        async with AsyncExitStack() as tasks:
            with set_by("`listen` and `port`", directory / POLICY):
                host = await tasks.enter_async_context(open_host(identity, address))
            nursery = await tasks.enter_async_context(trio.open_nursery())
            await nursery.start(allocator.give_back_free_memory)
            shell = Shell(directory, policy, host, nursery, stack)
            nursery.start_soon(shell.loop.run)
            nursery.start_soon(shell.uplink.run, shell.loop)
            await nursery.start(control.serve, directory, Request, shell.answer)
            log.info("Node %s listens on %s, with %d slots.", short(host.id), address, policy.slots)
            for name, path in policy.mount_paths.items():
                if not await trio.to_thread.run_sync(os.path.isdir, path):
                    log.warning(
                        "The mount '%s' is %s, which is no folder. Tasks can't use it yet.", name, path
                    )
            for problem in shell.supervisor.problems:
                log.warning("%s", problem)
            if shell.paused_because and shell.paused_because != shell.supervisor.stance.reason:
                log.error("The node takes no work: %s", shell.paused_because)
            await anext(signals)
            await shell.shut_down()
            nursery.cancel_scope.cancel()
