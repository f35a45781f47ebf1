"""A stage's list of items, read a few lines at a time."""

import os
from functools import partial
from itertools import islice
from pathlib import Path

from rvp_protocol.errors import BadInput
from rvp_protocol.job import MAX_ITEM_BYTES

_LINES_PER_MARK = 64


class ItemFile:
    def __init__(self, path: Path, count: int) -> None:
        self._path = path
        self._marks: list[int] = []
        offset = lines = 0
        with path.open("rb") as file:
            for line in islice(iter(partial(file.readline, MAX_ITEM_BYTES + 1), b""), count + 1):
                if not line.endswith(b"\n"):
                    raise BadInput(f"Item {lines + 1:,} of the job is too long, or has no end.")
                if lines % _LINES_PER_MARK == 0:
                    self._marks.append(offset)
                offset += len(line)
                lines += 1
        if lines != count:
            raise BadInput(f"The job's list does not have the {count:,} items that the job says.")

    def read(self, indexes: range) -> list[str]:
        mark, skip = divmod(indexes.start, _LINES_PER_MARK)
        with self._path.open("rb") as file:
            file.seek(self._marks[mark])
            return [os.fsdecode(line[:-1]) for line in islice(file, skip, skip + len(indexes))]
