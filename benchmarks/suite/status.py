"""`rvp status`, from the start of its process to the end."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.benchmark import Benchmark, Figures, Row, check, median_s, under

if TYPE_CHECKING:
    from benchmarks.systems.rvp import Rvp


def measure(system: "Rvp") -> Figures:
    job = system.network.submit(["/bin/true"], array="1-2000")
    job.wait()
    command = [Path(sys.executable).with_name("rvp"), "status", job.id]

    def status() -> None:
        said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        check(job.id in said and "succeeded" in said, f"`rvp status` said: {said}")

    return {"median_s": median_s(status, runs=11, within_s=10)}


ROWS = [Row("median_s", "`rvp status`, as a whole process", "{:.2f} s", under(0.4, " s"))]
STATUS = Benchmark("status", measure, ROWS, systems=("rvp",))
