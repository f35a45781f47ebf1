"""Ray with one raylet and two worker processes, which is lighter than a raylet for each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ray

from benchmarks.systems import WORKERS, numbered, run_command


class Ray:
    name = "ray"

    def __init__(self) -> None:
        self._task = ray.remote(num_cpus=1)(run_command)

    def run(self, command: Sequence[str], tasks: int, capture: bool = False) -> list[bytes]:
        return ray.get([self._task.remote(each, capture) for each in numbered(command, tasks)])


@contextmanager
def start(folder: Path) -> Iterator[Ray]:
    try:
        ray.init("local", num_cpus=WORKERS, include_dashboard=False, _temp_dir=str(folder))
        yield Ray()
    finally:
        ray.shutdown()
