import argparse
import random
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

import psutil

from tests.fuzz import parsers
from tests.harness import Network
from tests.harness.enclosure import enclose
from tests.harness.programs import spawn

LIVE = {"api": 1, "pages": 1, "clerk": 1, "signed_jobs": 1, "node_messages": 0}
"""Against a real tracker, with so many real nodes."""
INPUT_S = 10
INPUT_BYTES = 16 << 10
MEMORY_MIB = 1024
_DONE = re.compile(r"#(\d+)\s+DONE\s+cov: (\d+)")
_UNLIMITED = {
    "directory": {"requests_per_minute": 10**9, "strangers_requests_per_minute": 10**9},
    "signin": {"attempts_per_minute": 10**6, "registration": "open"},
}


def fuzz_parser(name, folder, seconds, seed, replay=None):
    """With all else read-only, since a manifest's paths and links are written to disk."""
    (corpus := folder / "corpus").mkdir()
    argv = [
        *("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", folder, folder, "--die-with-parent"),
        *(sys.executable, "-m", "tests.fuzz.parsers", name, replay or corpus, f"-artifact_prefix={folder}/"),
        *(f"-max_total_time={seconds}", f"-seed={seed}", f"-timeout={INPUT_S}", f"-max_len={INPUT_BYTES}"),
        *(f"-rss_limit_mb={MEMORY_MIB}", "-print_final_stats=1"),
    ]
    with (folder / "log").open("w") as log:
        exit_code = spawn(argv, env={"TMPDIR": str(folder)}, stdout=log, stderr=subprocess.STDOUT).wait()
    said = (folder / "log").read_text(errors="replace")
    assert exit_code == 0, "\n".join(line[:300] for line in said.splitlines()[-40:] if line[:1] != "#")
    yield "replayed" if replay else "{:,} inputs, {:,} edges".format(*map(int, _DONE.search(said).groups()))


def fuzz_live(name, folder, seconds, seed):
    settings = {"heartbeat_s": 5.0 if LIVE[name] else 600.0, **_UNLIMITED}
    with Network(folder, **settings) as network:
        if LIVE[name]:
            network.add_nodes(LIVE[name], slots=4, cpus=4)
        parties = network.tracker, *network.nodes
        for party in parties:  # Threads' stacks count too. It keeps a runaway from taking the machine.
            psutil.Process(party.pid).rlimit(psutil.RLIMIT_DATA, (4 * MEMORY_MIB << 20,) * 2)
        try:
            yield from import_module(f"tests.fuzz.{name}").fuzz(network, seconds, seed)
        finally:
            for log in network.tracebacks():
                raise AssertionError(log[log.index("Traceback") :][:6000])
        for party in network.tracker, *network.nodes:  # A target may have added one.
            assert party.running, f"{party.name} has ended"
            peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{party.pid}/status").read_text())[1])
            assert peak_kib >> 10 <= MEMORY_MIB, f"{party.name} took {peak_kib >> 10:,} MiB"
        network.tracker.kill()  # What it has stored must not keep it from starting.
        network.tracker.start()
        network.tracker.audit()


def main():
    names = (*parsers.NAMES, *LIVE)
    parser = argparse.ArgumentParser(
        prog="python -m tests.fuzz", description=sys.modules[__package__].__doc__
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 1_000_000))
    parser.add_argument("--replay", type=Path, metavar="FILE", help="an input that a parser failed on")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(names):
        parser.error(f"{min(unknown)} is no target. Choose from: {', '.join(names)}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.replay and not (len(options.targets) == 1 and options.targets[0] in parsers.NAMES):
        parser.error("--replay takes one parser")
    enclose()
    print(f"Seed {options.seed}, {options.seconds} s for each target.", flush=True)
    has_failed = False
    for name in options.targets or names:
        folder = Path(tempfile.mkdtemp(prefix=f"rvp-fuzz-{name}-"))
        arguments = name, folder, options.seconds, options.seed
        try:
            done = "; ".join(
                fuzz_live(*arguments) if name in LIVE else fuzz_parser(*arguments, options.replay)
            )
        except Exception:
            has_failed = True
            print(
                f"FAILED  {name}. Its input and logs are in {folder}.\n{traceback.format_exc()}", flush=True
            )
        else:
            shutil.rmtree(folder)
            print(f"ok      {name}: {done}", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(int(main()))
