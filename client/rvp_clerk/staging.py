"""The folders that browsers upload. They hold only plain files that the clerk wrote, so no link."""

import errno
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from rvp.scratch import remove_folder
from rvp_clerk.callers import Owner
from rvp_clerk.contract import FolderInfo
from rvp_data.paths import check_path, shown
from rvp_net.front.server import Refusal
from rvp_protocol.errors import BadInput, Refused
from rvp_protocol.units import format_size

KEPT_S = 3600.0
MOST_FILES = 50_000
FOLDERS_PER_OWNER = 16
SHARES = 4
"""One user gets this part of the room that the others leave, so n users leave at least (3/4)^n of it."""
ENTRY_BYTES = 16 << 10
"""What a file or a folder counts for, beside its content. It bounds the inodes."""
_WRITE_BYTES = 1 << 20
_PROGRAMS = (b"#!", b"\x7fELF")
"""A browser does not tell which files are executable."""


@dataclass(slots=True, eq=False)
class Folder:
    owner: Owner
    path: Path
    used_at: float = field(default_factory=trio.current_time)
    files: int = 0
    size_bytes: int = 0
    taken_bytes: int = 0
    """Of the room: with its entries, and the files that are still arriving."""
    users: int = 0
    submissions: int = 0

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        self.submissions += 1
        try:
            yield
        finally:
            self.submissions -= 1

    def check_changeable(self) -> None:
        if self.submissions:
            raise Refused("A submission is reading the folder. Let it end, or upload to a new folder.")


class Staging:
    def __init__(self, directory: Path, room_bytes: int, nursery: trio.Nursery) -> None:
        self._directory, self._room_bytes, self._nursery = directory, room_bytes, nursery
        self._folders: dict[str, Folder] = {}
        directory.mkdir()

    def info(self, folder: Folder) -> FolderInfo:
        most_bytes = self._share_bytes(folder.owner.user)
        return FolderInfo(folder.path.name, folder.files, folder.size_bytes, MOST_FILES, most_bytes)

    def make(self, owner: Owner) -> Folder:
        own = sum(each.owner == owner for each in self._folders.values())
        if own >= FOLDERS_PER_OWNER and not self._drop_oldest(owner):
            raise Refused(f"You have {FOLDERS_PER_OWNER} folders in use. Let an upload or a submission end.")
        folder = Folder(owner, self._directory / secrets.token_hex(16))
        self._take(folder, ENTRY_BYTES)
        folder.path.mkdir()
        self._folders[folder.path.name] = folder
        return folder

    @contextmanager
    def using(self, owner: Owner, id: str) -> Iterator[Folder]:
        """Someone else's folder is one that does not exist."""
        folder = self._folders.get(id)
        if folder is None or folder.owner != owner:
            raise Refusal(404, "The gateway has no such folder of yours. It keeps one for 1h. Upload again.")
        folder.users += 1
        try:
            yield folder
        finally:
            folder.users -= 1
            folder.used_at = trio.current_time()

    def remove(self, folder: Folder) -> None:
        if folder.users:
            raise Refused("The folder is in use. Let its uploads and submissions end.")
        del self._folders[folder.path.name]
        self._nursery.start_soon(trio.to_thread.run_sync, remove_folder, folder.path)

    def expire(self) -> None:
        for folder in list(self._folders.values()):
            if not folder.users and trio.current_time() - folder.used_at > KEPT_S:
                self.remove(folder)

    async def put(self, folder: Folder, path: str, parts: AsyncIterator[bytes], announced_bytes: int) -> None:
        """The file arrives whole or not at all, and replaces an earlier one."""
        check_path(path)
        folder.check_changeable()
        self._check_share(folder.owner.user, announced_bytes)
        draft, size_bytes = self._directory / f"{secrets.token_hex(16)}.part", 0
        try:
            with draft.open("xb") as file:
                pending = bytearray()
                async for part in parts:
                    self._take(folder, len(part))
                    size_bytes += len(part)
                    pending += part
                    if len(pending) >= _WRITE_BYTES:
                        await trio.to_thread.run_sync(file.write, pending)
                        pending.clear()
                file.write(pending)
            size_bytes = self._place(folder, draft, path, size_bytes)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Refusal(503, "The gateway's disk is full. Tell the region's admin.") from None
            raise
        finally:
            folder.taken_bytes -= size_bytes
            draft.unlink(missing_ok=True)

    def _place(self, folder: Folder, draft: Path, path: str, size_bytes: int) -> int:
        """Gives the size of the file that it replaces."""
        folder.check_changeable()
        target = folder.path / path
        if target.is_dir() or any(each.is_file() for each in target.parents):
            raise BadInput(f"{shown(path)} needs a name for both a file and a folder. Rename one.")
        is_new = not target.exists()
        if is_new and folder.files >= MOST_FILES:
            raise Refusal(413, f"A folder may have {MOST_FILES:,} files. Archive them, or use `rvp`.")
        self._take(folder, ENTRY_BYTES * sum(not each.exists() for each in (target, *target.parents)))
        replaced_bytes = 0 if is_new else target.stat().st_size
        with draft.open("rb") as file:
            os.fchmod(file.fileno(), 0o700 if file.read(4).startswith(_PROGRAMS) else 0o600)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)
        folder.files += is_new
        folder.size_bytes += size_bytes - replaced_bytes
        return replaced_bytes

    def _share_bytes(self, user: str) -> int:
        of_others = sum(each.taken_bytes for each in self._folders.values() if each.owner.user != user)
        return (self._room_bytes - of_others) // SHARES

    def _check_share(self, user: str, size_bytes: int) -> None:
        if size_bytes > (most_bytes := self._room_bytes // SHARES):
            limit = f"This gateway holds up to {format_size(most_bytes)} of your uploads at a time."
            raise Refusal(413, f"{limit} Send less, or use `rvp`, which has no such limit.")
        if size_bytes > (share_bytes := self._share_bytes(user)):
            limit = (
                f"Beside others' uploads, this gateway now has room for {format_size(share_bytes)} of yours."
            )
            raise Refusal(503, f"{limit} Send less, try later, or use `rvp`.")

    def _take(self, folder: Folder, size_bytes: int) -> None:
        """Its owner's folders that are not in use make way."""
        user = folder.owner.user
        self._check_share(user, folder.taken_bytes + size_bytes)
        while (of_user := self._taken_bytes(user) + size_bytes) > self._share_bytes(user):
            if not self._drop_oldest(folder.owner):
                self._check_share(user, of_user)
        folder.taken_bytes += size_bytes

    def _taken_bytes(self, user: str) -> int:
        return sum(each.taken_bytes for each in self._folders.values() if each.owner.user == user)

    def _drop_oldest(self, owner: Owner) -> bool:
        if idle := [each for each in self._folders.values() if each.owner == owner and not each.users]:
            self.remove(min(idle, key=lambda each: each.used_at))
        return bool(idle)
