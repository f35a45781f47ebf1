"""How full a system keeps its slots, with tasks that take time but no CPU."""

import time

from benchmarks.benchmark import Benchmark, Figures, Row, Target, check
from benchmarks.systems import WORKERS, System

TASKS = 200
TASK_S = 0.1
WANTED = 0.95


def measure(system: System) -> Figures:
    start = time.perf_counter()
    outputs = system.run(["/bin/sleep", str(TASK_S)], TASKS)
    share = TASKS * TASK_S / WORKERS / (time.perf_counter() - start)
    check(outputs == [b""] * TASKS, "Results are missing, or have output.")
    check(share <= 1, f"More than {WORKERS} tasks ran at once.")
    return {"share": share}


TARGET = Target(f"at least {WANTED}", lambda shares: shares["rvp"] >= WANTED)
SLEEP = Benchmark(
    "sleep", measure, [Row("share", f"{TASKS} × `sleep {TASK_S}`, share of ideal", "{:.3f}", TARGET)]
)
