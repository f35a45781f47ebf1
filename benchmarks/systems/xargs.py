"""xargs, which does nothing but start processes, and so shows the machine's limit."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import probe
from benchmarks.systems import NUMBER, WORKERS


class Xargs:
    name = "xargs"

    def run(self, command: Sequence[str], tasks: int, capture: bool = False) -> list[bytes]:
        """Tasks share one pipe, so each may print one short line."""
        numbers = "".join(f"{task}\n" for task in range(1, tasks + 1)).encode()
        xargs = ["xargs", f"--max-procs={WORKERS}", "-I", NUMBER, *command]
        done = subprocess.run(xargs, input=numbers, stdout=subprocess.PIPE, check=True)
        return done.stdout.splitlines(keepends=True) if capture else [b""] * tasks


@contextmanager
def start(folder: Path) -> Iterator[Xargs]:
    probe.spare_children()
    yield Xargs()
