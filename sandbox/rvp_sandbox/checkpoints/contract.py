"""Where a task's saves come from, and where they go. The sandbox decides when."""

from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO, Protocol


class Draft(Protocol):
    """One save while it is read. An `RvpError` or `OSError` from it is told to the task."""

    def add_folder(self, path: str) -> None: ...

    def add_link(self, path: str, target: str) -> None: ...

    def add_file(self, path: str, file: BinaryIO) -> None: ...

    def keep(self, run_s: float) -> None:
        """It is whole. The task had run for `run_s` when the folder was like this."""

    def close(self) -> None:
        """Always called last. A draft that was not kept is dropped."""


class Saves(Protocol):
    """Called from several threads, one call at a time."""

    def restore(self, folder: Path) -> bool:
        """Fill the empty folder before the task starts. False if there is nothing to go on from.

        After an `RvpError` the folder is emptied again, and the task is told.
        """

    def is_busy(self) -> bool:
        """Whether the save before is still on its way. A task's last save does not wait for that."""

    def draft(self, size_bytes: int, check: Callable[[], None]) -> Draft:
        """The draft calls `check` often while it reads, and lets its exception through."""


class Manner(IntEnum):
    """How a task's processes ended, which says what its last writes are worth. As in runner/serve.c."""

    ORDERLY = 0
    FAILED = 1
    KILLED = 2
