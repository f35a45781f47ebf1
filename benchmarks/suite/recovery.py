"""From a signal to an executor until its task's process runs on the other node. The worst of several runs."""

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from benchmarks.benchmark import Benchmark, Figures, Row, check, under

if TYPE_CHECKING:
    from benchmarks.systems.rvp import Rvp

RUNS = 3
COMMAND = ["sleep", "3600"]
PATIENCE_S = 30
BACKED_UP_AFTER_S = 3.5
SETTLING_S = 4.0
"""A node that has just come back distrusts its own view of the cell."""


def _runs_the_task(node: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return any(child.cmdline() == COMMAND for child in psutil.Process(node).children(recursive=True))
    return False


def _wait_for_task(nodes: list[int]) -> int:
    deadline = time.monotonic() + PATIENCE_S
    while not (found := [node for node in nodes if _runs_the_task(node)]):
        check(time.monotonic() < deadline, "The task does not run.")
        time.sleep(0.02)
    return found[0]


def _recovery_s(system: "Rvp", fault: signal.Signals, after_s: float) -> float:
    import rvp

    job = system.network.submit(COMMAND)
    executor = _wait_for_task(system.node_pids)
    time.sleep(after_s)
    os.kill(executor, fault)
    began = time.monotonic()
    _wait_for_task([node for node in system.node_pids if node != executor])
    took_s = time.monotonic() - began
    with suppress(ProcessLookupError):
        os.kill(executor, signal.SIGCONT)
    job.cancel()
    job.wait()
    placed_by = [attempt.placed_by for task in job.tasks() for attempt in task.attempts]
    check(after_s or "peers" not in placed_by, "A block that had just begun had a backup.")
    system.local = rvp.local_up(nodes=len(system.node_pids), cpus=1)
    time.sleep(SETTLING_S)
    return took_s


def measure(system: "Rvp") -> Figures:
    return {
        f"{name}_{age}_s": max(_recovery_s(system, fault, after_s) for _ in range(RUNS))
        for name, fault in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP))
        for age, after_s in (("old", BACKED_UP_AFTER_S), ("new", 0))
    }


ROWS = [
    Row("killed_old_s", "A killed executor's task runs elsewhere", "{:.2f} s", under(2, " s")),
    Row("killed_new_s", "The same, before it has a backup", "{:.2f} s", under(2, " s")),
    Row("frozen_old_s", "A frozen executor's task runs elsewhere", "{:.2f} s", under(5, " s")),
    Row("frozen_new_s", "The same, before it has a backup", "{:.2f} s", under(5, " s")),
]
RECOVERY = Benchmark("recovery", measure, ROWS, systems=("rvp",))
