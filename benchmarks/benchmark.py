"""What a benchmark is, and the helpers that benchmarks share."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.systems import SYSTEMS

Figures = dict[str, float]


@dataclass(frozen=True)
class Target:
    text: str
    met: Callable[[dict[str, float]], bool]
    """Given each system's figure."""
    needs: tuple[str, ...] = ("rvp",)
    """Without a figure from each of these systems there is no verdict."""


@dataclass(frozen=True)
class Row:
    figure: str
    """Its key in what `measure` returns."""
    title: str
    format: str
    target: Target | None = None


@dataclass(frozen=True)
class Benchmark:
    name: str
    measure: Callable[..., Figures]
    """Called once for each system, in a new process, with that system newly started and warm."""
    rows: Iterable[Row]
    systems: tuple[str, ...] = tuple(SYSTEMS)
    probed: bool = False
    """Whether probe.c is loaded."""
    sync_delay_ms: int = 0


class WrongResult(Exception):
    pass


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongResult(otherwise)


def under(limit: float, unit: str) -> Target:
    return Target(f"under {limit:g}{unit}", lambda figures: figures["rvp"] < limit)


def median_s(work: Callable[[], object], *, runs: int, within_s: float) -> float:
    """Of `runs` runs, or of as many as start `within_s`."""
    times_s: list[float] = []
    while len(times_s) < runs and sum(times_s) < within_s:
        start = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - start)
    return statistics.median(times_s)
