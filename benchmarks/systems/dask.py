"""Dask's local cluster: two worker processes of one thread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client, LocalCluster

from benchmarks.systems import WORKERS, numbered, run_command


@dataclass
class Dask:
    client: Client
    name = "dask"

    def run(self, command: Sequence[str], tasks: int, capture: bool = False) -> list[bytes]:
        futures = self.client.map(run_command, numbered(command, tasks), capture=capture, pure=False)
        return self.client.gather(futures)


@contextmanager
def start(folder: Path) -> Iterator[Dask]:
    cluster = LocalCluster(
        n_workers=WORKERS, threads_per_worker=1, dashboard_address=None, local_directory=str(folder)
    )
    with cluster, Client(cluster) as client:
        yield Dask(client)
