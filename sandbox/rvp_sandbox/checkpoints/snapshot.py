"""Reading a folder as it was at one instant, while a hostile task may change it.

Every step down is taken from an open folder and follows no link, and no open can block.

A read lease (`F_SETLEASE`) does two jobs. The kernel refuses one while anyone has the file open or mapped for
writing. And while we hold it, a task that opens the file for writing waits. So the task runs on during a
save, and is held up only if it comes back to a file that we have not finished.
"""

import ctypes
import errno
import fcntl
import heapq
import os
import resource
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rvp_data.paths import check_path, join, shown
from rvp_protocol.errors import BadInput
from rvp_sandbox.checkpoints.contract import Draft

MAX_ENTRIES = 100_000
MAX_FOLDERS = 10_000
_MAX_HELD_FILES = 512
_LARGE_BYTES = 1 << 20
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# What a task can cause by putting one kind of entry in the place of another.
_RACES = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)

_libc = ctypes.CDLL(None)


class Disturbed(Exception):
    """The folder changed while it was being read."""


class BeingWritten(Disturbed):
    def __init__(self, path: str) -> None:
        self.path = path


class Stamp(NamedTuple):
    kind: int
    inode: int = 0
    size_bytes: int = 0
    modified_ns: int = 0
    changed_ns: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        kind = stat.S_IFMT(status.st_mode)
        if kind == stat.S_IFDIR:
            return cls(kind)  # Its times also change with the names that we leave out.
        return cls(kind, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


Survey = dict[str, Stamp]


def files_of(survey: Survey) -> Survey:
    return {path: stamp for path, stamp in survey.items() if stamp.kind == stat.S_IFREG}


@contextmanager
def _racing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _RACES:
            raise Disturbed from None
        raise


@contextmanager
def open_folder(root: Path, path: str) -> Iterator[int]:
    folder = os.open(root, _FOLDER)
    try:
        with _racing():
            for name in path.split("/") if path else ():
                above, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                os.close(above)
            yield folder
    finally:
        os.close(folder)


def survey(root: Path) -> Survey:
    """All that a save would hold."""
    found: Survey = {}
    pending, names, folders = [""], 0, 0
    while pending:
        above = pending.pop()
        with open_folder(root, above) as folder, os.scandir(folder) as entries:
            for entry in entries:
                if (names := names + 1) > MAX_ENTRIES:
                    raise BadInput(f"It has over {MAX_ENTRIES:,} files and folders. Archive them.")
                if entry.name.startswith("."):
                    continue
                path, stamp = join(above, entry.name), Stamp.of(entry.stat(follow_symlinks=False))
                if stamp.kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    check_path(path)
                    found[path] = stamp
                if stamp.kind == stat.S_IFDIR:
                    if (folders := folders + 1) > MAX_FOLDERS:
                        raise BadInput(f"It has over {MAX_FOLDERS:,} folders. Archive them.")
                    pending.append(path)
    return found


def _lease(file: int, owner: int) -> None:
    # A waiting writer is announced with SIGIO, which would end the node. SIGURG is ignored.
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except PermissionError:
        before = _libc.setfsuid(owner)  # A container's root may lack CAP_LEASE. This is for one thread.
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            _libc.setfsuid(before)


def _open_leased(root: Path, path: str, stamp: Stamp) -> BinaryIO:
    above, _, name = path.rpartition("/")
    with ExitStack() as undo:
        with open_folder(root, above) as folder:
            file = os.open(name, _FILE, dir_fd=folder)
            undo.callback(os.close, file)
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise Disturbed
        try:
            _lease(file, status.st_uid)
        except BlockingIOError:
            raise BeingWritten(path) from None
        except OSError as error:
            raise BadInput(
                f"This node's disk can't tell whether {shown(path)} is being written: {error.strerror}."
            ) from None
        if Stamp.of(os.fstat(file)) != stamp:
            raise Disturbed
        undo.pop_all()
    return open(file, "rb", buffering=4096)


def _newest_files(found: Survey, count: int) -> list[str]:
    return heapq.nlargest(count, files_of(found), key=lambda path: found[path].changed_ns)


def being_written(root: Path, found: Survey) -> Iterator[str]:
    """Among the newest files, which bounds the time that a task can make us spend."""
    for path in _newest_files(found, _MAX_HELD_FILES):
        try:
            _open_leased(root, path, found[path]).close()
        except Disturbed:
            yield path


class Snapshot:
    """Holds the newest files open, which a task is the likeliest to replace. The rest have to stay put."""

    def __init__(self, root: Path, found: Survey) -> None:
        self._root, self._found = root, found
        self._held: dict[str, BinaryIO] = {}

    def hold(self) -> None:
        most = min(_MAX_HELD_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 16)
        for path in _newest_files(self._found, most):
            self._held[path] = _open_leased(self._root, path, self._found[path])
        if survey(self._root) != self._found:
            raise Disturbed

    def read_into(self, draft: Draft, check: Callable[[], None]) -> None:
        # Links go first since nothing holds them, and large files last so that small ones are soon free.
        def turn(path: str) -> tuple[bool, bool, str]:
            return self._found[path].kind == stat.S_IFREG, self._found[path].size_bytes >= _LARGE_BYTES, path

        for path in sorted(self._found, key=turn):
            check()
            stamp = self._found[path]
            if stamp.kind == stat.S_IFDIR:
                draft.add_folder(path)
            elif stamp.kind == stat.S_IFLNK:
                draft.add_link(path, self._read_link(path, stamp))
            else:
                with self._held.pop(path, None) or _open_leased(self._root, path, stamp) as file:
                    draft.add_file(path, file)
                    # The kernel breaks a lease after 45 s. A rename or removal alters only the change time.
                    if Stamp.of(os.fstat(file.fileno()))._replace(changed_ns=stamp.changed_ns) != stamp:
                        raise Disturbed

    def _read_link(self, path: str, stamp: Stamp) -> str:
        above, _, name = path.rpartition("/")
        with open_folder(self._root, above) as folder:
            target = os.readlink(name, dir_fd=folder)
            if Stamp.of(os.lstat(name, dir_fd=folder)) != stamp:
                raise Disturbed
        return target

    def close(self) -> None:
        while self._held:
            with suppress(OSError):
                self._held.popitem()[1].close()
