"""Runs the chosen benchmarks on the chosen systems, one trial at a time, and reports."""

import argparse
import json
import signal
import sys
import time
from pathlib import Path

from benchmarks import report, trial
from benchmarks.suite import BENCHMARKS
from benchmarks.systems import SYSTEMS


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run.sh", description="Measure RVP beside its rivals.")
    known = f"Benchmarks: {', '.join(BENCHMARKS)}. Systems: {', '.join(SYSTEMS)}."
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known} By default, all of each.")
    parser.add_argument("--json", type=Path, default=Path(sys.prefix, "results.json"), metavar="FILE")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS | SYSTEMS]:
        parser.error(f"'{unknown[0]}' is not known. {known}")
    if not options.json.parent.is_dir():
        parser.error(f"{options.json.parent} is not a folder.")
    benchmarks = [BENCHMARKS[name] for name in BENCHMARKS if name in options.names] or [*BENCHMARKS.values()]
    systems = [name for name in SYSTEMS if name in options.names] or [*SYSTEMS]

    machine, began = report.machine(), time.monotonic()
    results: report.Results = {benchmark.name: {} for benchmark in benchmarks}
    for benchmark in benchmarks:
        for system in filter(benchmark.systems.__contains__, systems):
            start = time.monotonic()
            print(f"{benchmark.name} on {system}: ", end="", file=sys.stderr, flush=True)
            figures = results[benchmark.name][system] = trial.run(benchmark, system)
            found = "".join(f"{name} = {figure:.4g}, " for name, figure in (figures or {}).items())
            print(f"{found}in {time.monotonic() - start:.0f} s", file=sys.stderr)

    rows = [report.line(each, row, results[each.name]) for each in benchmarks for row in each.rows]
    options.json.write_text(json.dumps({"machine": machine, "rows": rows, "figures": results}, indent=2))
    print(report.table(rows, systems))
    print(f"\n{machine}\nTook {time.monotonic() - began:.0f} s. Wrote {options.json}.", file=sys.stderr)
    return int(any(None in trials.values() for trials in results.values()))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
