"""One stage's files on this node. They are fetched and unpacked once, for all of its blocks and slots."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio
from pyroaring import BitMap

from rvp_data.shelf import Shelf
from rvp_data.store import ChunkStore
from rvp_data.tree import Entry, Tree, manifest_key
from rvp_net.host import Host
from rvp_net.transfer import Fetcher
from rvp_node.core.state import Block
from rvp_node.executor.items import ItemFile
from rvp_node.executor.upstream import list_parts
from rvp_node.hardware import require_disk
from rvp_protocol.errors import BadInput, Unreachable
from rvp_protocol.job import ITEMS_FILE, Files, Lines, Stage
from rvp_protocol.leases import ResultPaths
from rvp_protocol.link import UpstreamPart
from rvp_protocol.manifests import Upload
from rvp_protocol.peers import Peer
from rvp_sandbox import remove_tree

RETRY_FOR_S = 10.0
"""A holder may be restarting. After this the block goes back, and the tracker decides."""
PARTS_AT_ONCE = 8


@dataclass(slots=True)
class Swarm:
    """This node's way to data."""

    host: Host
    store: ChunkStore
    fetcher: Fetcher
    tracker: Peer
    shelf: Shelf = field(init=False)
    shelf_fetcher: Fetcher = field(init=False)

    def __post_init__(self) -> None:
        self.shelf = Shelf(self.store)
        self.shelf_fetcher = Fetcher(self.host, self.shelf.chunks)


async def _patiently(attempt: Callable[[], Awaitable[None]]) -> None:
    deadline, pause_s = trio.current_time() + RETRY_FOR_S, 0.1
    while True:
        try:
            return await attempt()
        except* Unreachable:
            if trio.current_time() + pause_s > deadline:
                raise
        await trio.sleep(pause_s)
        pause_s *= 2


class Workspace:
    def __init__(self, folder: Path, block: Block, swarm: Swarm) -> None:
        self.folder = folder
        self.job, self.stage = block.job, block.stage
        self.workdir = folder / "workdir" if self.stage.workdir else None
        self.shared_inputs = folder / "in"
        """What every task sees under /in."""
        self.items: ItemFile | None = None
        self.files: Tree | None = None
        """With `each_file`: the input of which a task sees only its own."""
        self.upstream: dict[int, list[UpstreamPart]] = {}
        """By earlier stage, once its results are all here."""
        self._swarm = swarm
        self._unpacked = not (self.stage.uploads or self.stage.needs)
        self._unpacking = trio.Lock()

    @property
    def is_bare(self) -> bool:
        """Its tasks find nothing under /job or /in."""
        return not (self.stage.uploads or self.stage.needs or self.stage.batch)

    def files_of(self, task: int) -> Sequence[Entry]:
        indexes = self.stage.item_indexes(task)
        return self.files.files[indexes.start : indexes.stop] if self.files else ()

    async def fetch_for(self, block: Block) -> None:
        if not self._unpacked:
            async with self._unpacking:
                if not self._unpacked:
                    await _patiently(partial(self._unpack, block))
                    self._unpacked = True
        if self.files:
            entries = [entry for task in block.lease.tasks for entry in self.files_of(task)]
            await _patiently(partial(self._fetch, self.files, entries, _holders(block, self.files)))

    async def _unpack(self, block: Block) -> None:
        stage, fanout = self.stage, self.stage.fanout
        await trio.to_thread.run_sync(remove_tree, self.folder)  # What an interrupted try left.
        self.shared_inputs.mkdir(parents=True)
        if stage.workdir and self.workdir:
            await self._extract_whole(block, await self._open(block, stage.workdir), self.workdir)
        for name, upload in stage.inputs.items():
            tree = await self._open(block, upload)
            if not (isinstance(fanout, Files) and fanout.input == name):
                await self._extract_whole(block, tree, self.shared_inputs / name)
            elif len(tree.files) == fanout.count:
                self.files = tree
            else:
                raise BadInput(f"Input '{name}' does not have the {fanout.count:,} files that the job says.")
        if isinstance(fanout, Lines):
            tree = await self._open(block, fanout.items)
            if [(entry.path, entry.kind) for entry in tree.entries] != [(ITEMS_FILE, "file")]:
                raise BadInput("The job's list of items is not one file.")
            await self._extract_whole(block, tree, self.folder / "list")
            self.items = await trio.to_thread.run_sync(
                ItemFile, self.folder / "list" / ITEMS_FILE, fanout.count
            )
        for name in dict.fromkeys(stage.needs):
            await self._merge_upstream(block, self.job.stage_index(name))

    async def _open(self, block: Block, upload: Upload) -> Tree:
        await self._swarm.fetcher.listing(upload.manifest, _holders(block, upload))
        return await trio.to_thread.run_sync(Tree, self._swarm.store, upload.manifest, upload.key)

    async def _fetch(self, tree: Tree, entries: Sequence[Entry], holders: Sequence[Peer]) -> None:
        """Repeated content is stored once, so a small manifest may unpack to far more than its size."""
        plain_bytes = sum(entry.size_bytes for entry in entries)
        require_disk(self._swarm.store.directory, plain_bytes + min(plain_bytes, tree.manifest.size_bytes))
        await self._swarm.fetcher.chunks(tree.chunks_of(entries), holders)

    async def _extract_whole(self, block: Block, tree: Tree, target: Path) -> None:
        await self._fetch(tree, tree.files, _holders(block, tree))
        await trio.to_thread.run_sync(tree.extract, tree.entries, target)

    async def _merge_upstream(self, block: Block, index: int) -> None:
        stage, swarm = self.job.stages[index], self._swarm
        await trio.to_thread.run_sync(_make_folder, self.shared_inputs / stage.name)
        listed = await list_parts(swarm.host, swarm.tracker, block, index)
        parts = listed.copy()
        async with trio.open_nursery() as nursery:
            for _ in range(min(PARTS_AT_ONCE, len(parts))):
                nursery.start_soon(self._merge_parts, stage, parts)
        self.upstream[index] = listed

    async def _merge_parts(self, stage: Stage, parts: list[UpstreamPart]) -> None:
        while parts:
            part = parts.pop()
            manifest, holders = part.source.manifest, part.source.holders
            key = manifest_key(self.job.key, await self._swarm.fetcher.listing(manifest, holders))
            tree = await trio.to_thread.run_sync(Tree, self._swarm.store, manifest, key)
            entries = [entry for task in part.tasks for entry in tree.under(ResultPaths.of(task).outputs)]
            await self._fetch(tree, entries, holders)
            await trio.to_thread.run_sync(self._extract_outputs, stage, tree, part.tasks)

    def _extract_outputs(self, stage: Stage, tree: Tree, tasks: BitMap) -> None:
        folder = self.shared_inputs / stage.name
        for task in tasks:
            outputs = ResultPaths.of(task).outputs
            if entries := tree.under(outputs):
                tree.extract(
                    entries, folder / str(stage.label(task)) if stage.fanout else folder, strip=outputs
                )


def _holders(block: Block, of: Upload | Tree) -> tuple[Peer, ...]:
    return next((source.holders for source in block.sources if source.manifest == of.manifest), ())


def _make_folder(path: Path) -> None:
    path.mkdir()
    path.chmod(0o755)
