"""Looks at names and sizes only, so that a client can refuse or show progress before it reads anything."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from rvp_data.listing import Kind
from rvp_data.paths import check_path, check_totals, join, parent, shown
from rvp_protocol.errors import BadInput

Skip = Callable[[str, bool], bool]
"""Given a relative path and whether it is a folder, says whether to leave it out."""


class Found(Struct, frozen=True, gc=False):
    path: str
    kind: Kind
    source: str = ""
    """Where a file is on disk, or where a link points."""
    size_bytes: int = 0
    identity: tuple[int, int] = (0, 0)
    """A file's device and inode, by which the writer knows that it opens what the scan saw."""


class Scan(Struct, frozen=True):
    found: Sequence[Found]
    """In name order."""
    files: int
    size_bytes: int


def scan(source: Path, skip: Skip | None = None, follow_links: bool = False) -> Scan:
    """A folder's contents, or one file under its name. `source` itself may be reached through links.

    With `follow_links`, a link that leads outside `source` stands for what it points to.
    """
    try:
        real = os.path.realpath(source, strict=True)
        mode = os.stat(real).st_mode
    except OSError as error:
        raise unreadable(source, error) from None
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise BadInput(f"{shown(source)} is neither a file nor a folder. Save its content to a file.")
    return _Walk(real, skip, follow_links).run("" if stat.S_ISDIR(mode) else source.name)


def scan_as(path: str, source: Path) -> Scan:
    """`source` under the name `path`, following no link, not even if it is one."""
    return _Walk(str(source), None, follow_links=False).run(path)


def scan_workdir(source: Path, leave_out: Sequence[Path]) -> Scan:
    """A job's code: all but .git, `leave_out`, and what .gitignore and .rvpignore files name."""
    from rvp_data.ignore import Ignored  # Nodes never need pathspec, and it is slow to import.

    return scan(source, Ignored(source, leave_out))


def unreadable(source: object, error: OSError) -> BadInput:
    if error.errno == errno.ENOENT:
        return BadInput(f"{shown(source)} does not exist. Check the path.")
    if error.errno == errno.ELOOP:
        return _loop(source)
    return BadInput(f"{shown(source)} can't be read: {error.strerror}. Fix that, or leave it out.")


def _loop(source: object) -> BadInput:
    return BadInput(f"{shown(source)} is part of a loop of links. Remove the link.")


class _Walk:
    """Descends by descriptors, so that a folder swapped for a link meanwhile can't lead it astray."""

    def __init__(self, root: str, skip: Skip | None, follow_links: bool) -> None:
        self._root = root
        self._skip = skip
        self._follow_links = follow_links
        self._found: list[Found] = []
        self._files = 0
        self._size_bytes = 0
        self._open_folders: set[tuple[int, int]] = set()

    def run(self, path: str) -> Scan:
        self._visit(path, self._root, self._root, None)
        self._found.sort(key=lambda found: found.path)
        return Scan(self._found, self._files, self._size_bytes)

    def _visit(self, path: str, source: str, name: str, folder: int | None) -> None:
        try:
            status = os.lstat(name, dir_fd=folder)
            if self._skip and path and self._skip(path, stat.S_ISDIR(status.st_mode)):
                return
            identity = status.st_dev, status.st_ino
            if stat.S_ISREG(status.st_mode):
                self._files += 1
                self._add(Found(path, "file", source, status.st_size, identity))
            elif stat.S_ISLNK(status.st_mode):
                self._visit_link(path, source, os.readlink(name, dir_fd=folder))
            elif stat.S_ISDIR(status.st_mode):
                if identity in self._open_folders:
                    raise _loop(os.path.join(self._root, path))
                self._open_folders.add(identity)
                self._visit_folder(path, source, name, folder)
                self._open_folders.remove(identity)
        except OSError as error:
            raise unreadable(source, error) from None

    def _visit_folder(self, path: str, source: str, name: str, folder: int | None) -> None:
        if path:
            self._add(Found(path, "folder"))
        descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            with os.scandir(descriptor) as children:
                for child in children:
                    self._visit(join(path, child.name), f"{source}/{child.name}", child.name, descriptor)
        finally:
            os.close(descriptor)

    def _visit_link(self, path: str, source: str, target: str) -> None:
        if self._follow_links:
            real = os.path.realpath(source)
            if os.path.commonpath([real, self._root]) != self._root:
                real = os.path.realpath(source, strict=True)
                self._visit(path, real, real, None)
                return
            # It stays a link, and must still find its target once the tree is somewhere else.
            inside = os.path.relpath(real, self._root)
            if os.path.normpath(os.path.join(parent(path), target)) != inside:
                target = os.path.relpath(real, os.path.join(self._root, parent(path)))
        self._add(Found(path, "link", target))

    def _add(self, found: Found) -> None:
        if not found.path:
            raise BadInput(f"{shown(self._root)} is a {found.kind}, where a folder is needed.")
        check_path(found.path)
        self._found.append(found)
        self._size_bytes += found.size_bytes
        check_totals(len(self._found), self._size_bytes, found.source or found.path)
