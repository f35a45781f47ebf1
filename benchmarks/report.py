"""Figures and verdicts, as a Markdown table."""

import os
import platform
import re
from pathlib import Path
from typing import TypedDict

import psutil

from benchmarks.benchmark import Benchmark, Figures, Row
from benchmarks.systems import SYSTEMS

Trials = dict[str, Figures | None]
"""By system. None for a trial that failed."""
Results = dict[str, Trials]


class Line(TypedDict):
    benchmark: str
    title: str
    cells: dict[str, str]
    target: str
    verdict: str


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}. Load average at the start: {os.getloadavg()[0]:.2f}."
    )


def line(benchmark: Benchmark, row: Row, trials: Trials) -> Line:
    figures = {system: found[row.figure] for system, found in trials.items() if row.figure in (found or ())}
    cells = {system: "failed" for system, found in trials.items() if found is None}
    cells |= {system: row.format.format(figure) for system, figure in figures.items()}
    if row.target is None:
        verdict = ""
    elif not all(system in figures for system in row.target.needs):
        verdict = "not judged"
    else:
        verdict = "met" if row.target.met(figures) else "**missed**"
    target = row.target.text if row.target else ""
    return Line(benchmark=benchmark.name, title=row.title, cells=cells, target=target, verdict=verdict)


def table(lines: list[Line], systems: list[str]) -> str:
    rows = [["Work", *(SYSTEMS[system] for system in systems), "Target", "Result"]]
    for each in lines:
        if each["cells"]:
            cells = (each["cells"].get(system, "") for system in systems)
            rows.append([each["title"], *cells, each["target"], each["verdict"]])
    rule = "|---|" + "--:|" * len(systems) + "---|---|"
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, rule, *body])
