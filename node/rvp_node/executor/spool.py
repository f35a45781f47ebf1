"""A task's stdout or stderr, from the moment it is written until it is packed."""

import os
from pathlib import Path

from rvp_data.writer import TreeWriter

IN_MEMORY_BYTES = 4096


class Spool:
    """Most tasks write a line or nothing, which is not worth a file. One thread writes; any may read."""

    __slots__ = ("_descriptor", "_folder", "_head", "_name", "size_bytes")

    def __init__(self, folder: Path, name: str) -> None:
        self.size_bytes = 0
        self._folder, self._name = folder, name
        self._head = b""
        self._descriptor: int | None = None

    @property
    def _path(self) -> Path:
        return self._folder / self._name

    def write(self, data: bytes) -> None:
        if self.size_bytes + len(data) <= IN_MEMORY_BYTES:
            self._head += data
        else:
            rest = data
            if self._descriptor is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                rest = self._head + data if self.size_bytes <= IN_MEMORY_BYTES else data
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        self.size_bytes += len(data)

    def close(self) -> None:
        """Give up the descriptor. A later `write` opens the file again."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def read(self, offset: int, limit_bytes: int) -> bytes:
        size_bytes = self.size_bytes
        if size_bytes <= IN_MEMORY_BYTES or offset >= size_bytes:
            return self._head[offset : offset + limit_bytes]
        try:
            with self._path.open("rb") as file:
                return os.pread(file.fileno(), limit_bytes, offset)
        except FileNotFoundError:
            return b""  # The task has ended and is packed, so its receipt brings the rest.

    def pack(self, writer: TreeWriter, path: str) -> None:
        self.close()
        if self.size_bytes > IN_MEMORY_BYTES:
            writer.add_path(path, self._path)
            self._path.unlink()
        elif self.size_bytes:
            writer.add_bytes(path, self._head)
