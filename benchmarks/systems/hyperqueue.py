"""HyperQueue through its Python API. Its wheel has no `hq`, so the server and workers are a `LocalCluster`.

That runs in a process of its own: workers fork for each task, and a client's heap would slow them.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hyperqueue import Client, Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

from benchmarks import probe
from benchmarks.benchmark import check
from benchmarks.systems import WORKERS, numbered

_SHORTEST_PAUSE_S = 0.001
_PAUSE_SHARE = 0.01
_READY = "ready\n"


class _Unfinished(Exception):
    pass


def _leave_if_unfinished(jobs: dict[int, dict[str, int]]) -> None:
    if not all(job["completed"] for job in jobs.values()):
        raise _Unfinished


@dataclass
class HyperQueue:
    client: Client
    folder: Path
    name = "hyperqueue"

    def run(self, command: Sequence[str], tasks: int, capture: bool = False) -> list[bytes]:
        outputs = Path(tempfile.mkdtemp(dir=self.folder)) if capture else None
        job = Job()
        for each in numbered(command, tasks):
            job.program(each, stdout=f"{outputs}/%{{TASK_ID}}" if outputs else None, stderr=None)
        check(not self._failures(self.client.submit(job).id), "A task failed.")
        return [path.read_bytes() for path in outputs.iterdir()] if outputs else [b""] * tasks

    def _failures(self, job: int) -> list[int]:
        """The stock wait sleeps for a second between looks. This one is late by 1 ms or 1% at most."""
        start = time.monotonic()
        while True:
            with suppress(_Unfinished):
                return self.client.connection.wait_for_jobs([job], _leave_if_unfinished)
            time.sleep(max(_SHORTEST_PAUSE_S, _PAUSE_SHARE * (time.monotonic() - start)))


@contextmanager
def start(folder: Path) -> Iterator[HyperQueue]:
    command = [sys.executable, "-m", __name__, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        check(_READY in cluster.stdout, "The cluster did not start.")
        yield HyperQueue(Client(folder), folder)


def _serve_until_stdin_ends(folder: str) -> None:
    probe.spare_children()
    with LocalCluster(folder) as cluster:
        for _ in range(WORKERS):
            cluster.start_worker(WorkerConfig(cores=1))
        print(_READY, end="", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve_until_stdin_ends(sys.argv[1])
