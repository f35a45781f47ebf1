"""What a node costs its owner once its work is done. The figures are those of the costlier node."""

import time
from typing import TYPE_CHECKING

import psutil

from benchmarks.benchmark import Benchmark, Figures, Row, check, under
from benchmarks.systems import NUMBER

if TYPE_CHECKING:
    from benchmarks.systems.rvp import Rvp

COOLING_TIMEOUT_S = 60
WINDOW_S = 10


def _cpu_s(pid: int) -> float:
    """From the process's CPU clock, since /proc counts in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid gives.


def measure(system: "Rvp") -> Figures:
    system.run(["/bin/echo", NUMBER], 2000, capture=True)
    nodes = [psutil.Process(pid) for pid in system.node_pids]
    deadline = time.monotonic() + COOLING_TIMEOUT_S
    while any(node.children() for node in nodes):
        check(time.monotonic() < deadline, "An idle node keeps its sandboxes.")
        time.sleep(0.2)
    before_s = {node: _cpu_s(node.pid) for node in nodes}
    time.sleep(WINDOW_S)
    return {
        "cpu_percent": max(_cpu_s(node.pid) - before_s[node] for node in nodes) / WINDOW_S * 100,
        "memory_mib": max(node.memory_info().rss for node in nodes) / 2**20,
    }


ROWS = [
    Row("memory_mib", "An idle node: memory", "{:.0f} MiB", under(110, " MiB")),
    Row("cpu_percent", "An idle node: share of a core", "{:.2f}%", under(0.5, "%")),
]
IDLE = Benchmark("idle", measure, ROWS, systems=("rvp",))
