"""Temporary folders under $RVP_HOME. They are on disk, where /tmp is often in memory."""

import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rvp.profiles import taking_turns


def remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)


class Scratch:
    """A folder that `dispose` gets when this is closed or dropped, or when Python exits.

    Its process holds a lock on it. So the next `Scratch` in `parent` knows, and disposes of, what a
    killed process left there.
    """

    def __init__(self, parent: Path, dispose: Callable[[Path], None] = remove_folder) -> None:
        with taking_turns(parent):
            for folder in parent.iterdir():
                with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
                    _release(folder, _claim(folder), dispose)
            self.path = Path(tempfile.mkdtemp(prefix="", dir=parent))
            self.close = weakref.finalize(self, _release, self.path, _claim(self.path), dispose)


def _claim(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    return descriptor


def _release(folder: Path, descriptor: int, dispose: Callable[[Path], None]) -> None:
    try:
        dispose(folder)
    finally:
        os.close(descriptor)
