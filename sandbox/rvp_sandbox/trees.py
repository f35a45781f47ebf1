"""Walking and removing trees that a task made: of any depth, with any modes, full of links."""

import os
import stat
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Below this depth a walk gives up its descriptors and climbs back through "..".
_OPEN_LEVELS = 16
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
# What a running task can cause by changing an entry between two of our calls.
_RACES = (FileNotFoundError, NotADirectoryError, PermissionError)


@dataclass(slots=True)
class _Level:
    name: str
    status: os.stat_result
    folder: int | None
    unvisited: list[str]


def _enter(parent: int | None, name: str, access: int) -> _Level:
    # Going through the handle means that a link, swapped in meanwhile, can't aim the chmod at a host file.
    handle = os.open(name, os.O_PATH | _FOLDER, dir_fd=parent)
    try:
        status = os.fstat(handle)
        if status.st_mode & access != access and os.geteuid() != 0:
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(status.st_mode) | access)
        folder = os.open(".", os.O_RDONLY | _FOLDER, dir_fd=handle)
    finally:
        os.close(handle)
    try:
        return _Level(name, status, folder, os.listdir(folder))
    except OSError:
        os.close(folder)
        raise


def walk(root: str | Path, access: int) -> Generator[tuple[int, str, os.stat_result], None, None]:
    """Each entry below `root`, as its folder's descriptor, its name and its status; children first.

    Folders that lack the owner's `access` bits are given them. While a task runs, the walk may miss what
    moves, but it never leaves the tree.
    """
    levels = [_enter(None, os.fspath(root), access)]
    try:
        while True:
            level = levels[-1]
            assert level.folder is not None
            if level.unvisited:
                name = level.unvisited.pop()
                try:
                    status = os.lstat(name, dir_fd=level.folder)
                    if stat.S_ISDIR(status.st_mode):
                        levels.append(_enter(level.folder, name, access))
                except _RACES:
                    continue
                if levels[-1] is level:
                    yield level.folder, name, status
                elif len(levels) > _OPEN_LEVELS:
                    os.close(level.folder)
                    level.folder = None
                continue
            if len(levels) == 1:
                return
            parent = levels[-2]
            if parent.folder is None:
                try:
                    parent.folder = os.open("..", os.O_RDONLY | _FOLDER, dir_fd=level.folder)
                except _RACES:
                    return
                if not os.path.samestat(os.fstat(parent.folder), parent.status):
                    return
            levels.pop()
            os.close(level.folder)
            yield parent.folder, level.name, level.status
    finally:
        for level in levels:
            if level.folder is not None:
                os.close(level.folder)


def remove_tree(path: Path) -> None:
    """Remove whatever is at `path`, following no link. Missing is fine."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        for folder, name, status in walk(path, stat.S_IRWXU):
            remove = os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink
            remove(name, dir_fd=folder)
        os.rmdir(path)
