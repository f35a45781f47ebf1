"""One task, from submit to result. Each is a job of its own, so RVP gives each a new sandbox.

It is measured in two ways, since a scheduler may work in rounds and start one at once only after a rest.
"""

import statistics
import time

from benchmarks.benchmark import Benchmark, Figures, Row, Target, check
from benchmarks.systems import System

RUNS = 31
PAUSE_S = 0.1


def _median_ms(system: System, pause_s: float) -> float:
    times_s = []
    for _ in range(RUNS):
        time.sleep(pause_s)
        start = time.perf_counter()
        outputs = system.run(["/bin/true"], 1)
        times_s.append(time.perf_counter() - start)
        check(outputs == [b""], "The result is missing, or has output.")
    return 1000 * statistics.median(times_s)


def measure(system: System) -> Figures:
    return {"in_a_row_ms": _median_ms(system, 0), "rested_ms": _median_ms(system, PAUSE_S)}


TARGET = Target("no slower than HyperQueue", lambda ms: ms["rvp"] <= ms["hyperqueue"], ("rvp", "hyperqueue"))
ROWS = [
    Row("in_a_row_ms", "One task, straight after another", "{:.1f} ms", TARGET),
    Row("rested_ms", f"One task, after a pause of {PAUSE_S} s", "{:.1f} ms", TARGET),
]
LATENCY = Benchmark("latency", measure, ROWS)
