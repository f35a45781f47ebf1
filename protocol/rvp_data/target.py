"""Writes below one folder and nowhere else, whatever links are in it or appear meanwhile.

Every step down is taken from an open folder and follows no link.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rvp_data.paths import shown
from rvp_protocol.errors import BadInput

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class Target:
    def __init__(self, root: Path) -> None:
        _make_root(root)
        self._root = root
        self._names: list[str] = []
        self._descriptors = [os.open(root, _FOLDER)]
        """The root, then each of `_names`. They stay open because neighbours share most of their path."""

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def make_folder(self, path: str) -> int:
        """The folder's descriptor, good until the next call."""
        names = path.split("/") if path else []
        while self._names != names[: len(self._names)]:
            self._names.pop()
            os.close(self._descriptors.pop())
        for name in names[len(self._names) :]:
            self._descriptors.append(_enter(self._descriptors[-1], name))
            self._names.append(name)
        return self._descriptors[-1]

    def write_file(self, path: str, parts: Iterable[bytes], executable: bool) -> None:
        with self._draft(path) as (folder, draft):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb", buffering=4096) as file:
                file.writelines(parts)
                os.fchmod(descriptor, 0o755 if executable else 0o644)

    def make_link(self, path: str, target: str) -> None:
        with self._draft(path) as (folder, draft):
            os.symlink(target, draft, dir_fd=folder)

    @contextmanager
    def _draft(self, path: str) -> Iterator[tuple[int, str]]:
        """Renaming replaces a link where opening would follow it, and never leaves half a file."""
        above, _, name = path.rpartition("/")
        folder, draft = self.make_folder(above), f".rvp-{os.urandom(8).hex()}"
        try:
            yield folder, draft
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException as error:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            if isinstance(error, IsADirectoryError):
                raise BadInput(
                    f"{shown(self._root / path)} is a folder, where a file should go. Move it away."
                ) from None
            raise


def _make_root(root: Path) -> None:
    if root.is_dir():
        return
    _make_root(root.parent)
    try:
        root.mkdir()
        root.chmod(0o755)
    except FileExistsError:
        if not root.is_dir():
            raise BadInput(f"{shown(root)} is not a folder. Move it away, or name another.") from None


def _enter(folder: int, name: str) -> int:
    try:
        return os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        pass
    except NotADirectoryError:  # A file or a link, which gives way as it would to a file.
        os.unlink(name, dir_fd=folder)
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)
    descriptor = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    os.fchmod(descriptor, 0o755)
    return descriptor
