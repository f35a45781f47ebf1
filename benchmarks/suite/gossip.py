"""A cell of 16 nodes, then 16 Serf agents: what an idle one sends, and how soon all see a killed one dead."""

import json
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from benchmarks.benchmark import Benchmark, Figures, Row, check, under

if TYPE_CHECKING:
    from benchmarks.systems.rvp import Rvp

MEMBERS = 16
SIMULATED = 1000
KILLS = 3
CALM_S = 15
"""For the connections and rumours of the start to die down."""
WINDOW_S = 30
"""Serf's full exchange comes once in this time."""
PAUSE_S = 3
TIMEOUT_S = 60
SERF = Path(__file__).parents[2] / ".venv-bench/serf/usr/bin/serf"
SERF_PORT = 21_000


def _sent_bytes() -> int:
    """By all in this namespace, headers included."""
    (line,) = (line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)
    return int(line.partition(":")[2].split()[8])


def _cpu_s(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _idle(pids: list[int]) -> tuple[float, float]:
    """The mean member's bytes a second, and the costliest one's share of a core."""
    time.sleep(CALM_S)
    before_bytes, before_s = _sent_bytes(), {pid: _cpu_s(pid) for pid in pids}
    time.sleep(WINDOW_S)
    cpu_s = max(_cpu_s(pid) - before_s[pid] for pid in pids)
    return (_sent_bytes() - before_bytes) / WINDOW_S / MEMBERS, cpu_s / WINDOW_S * 100


def _median_s(kill_and_wait: Callable[[], None]) -> float:
    times_s = []
    for _ in range(KILLS):
        start = time.perf_counter()
        kill_and_wait()
        times_s.append(time.perf_counter() - start)
        time.sleep(PAUSE_S)
    return statistics.median(times_s)


def _measure_rvp(folder: Path) -> Figures:
    from rvp_net import control
    from rvp_node.status import AskStatus, Status
    from tests.harness import Network, Node, eventually

    def alive_for(node: Node) -> set[str]:
        members = control.ask(node.directory, AskStatus(), Status).members
        return {member.id for member in members if member.state != "dead"}

    def kill_and_wait() -> None:
        (victim := nodes.pop()).kill()
        for node in nodes:
            eventually(lambda node=node: victim.id not in alive_for(node), every_s=0.02)

    with Network(folder) as network:
        nodes = network.add_nodes(MEMBERS)
        eventually(lambda: all(len(alive_for(node)) == MEMBERS for node in nodes))
        bytes_per_s, cpu_percent = _idle([node.pid for node in nodes])
        dead_s = _median_s(kill_and_wait)
        check(all(len(alive_for(node)) == len(nodes) for node in nodes), "A live node is taken for dead.")
    return {"bytes_per_s": bytes_per_s, "cpu_percent": cpu_percent, "dead_s": dead_s}


class _Agent:
    """With Serf's default profile, which is for a LAN."""

    def __init__(self, number: int, stack: ExitStack) -> None:
        self.name, self._log = f"agent-{number:02}", b""
        argv = [SERF, "agent", f"-node={self.name}", f"-bind=127.0.0.1:{SERF_PORT + number}"]
        argv += [f"-rpc-addr=127.0.0.1:{SERF_PORT + MEMBERS + number}"]
        argv += [f"-join=127.0.0.1:{SERF_PORT}"] if number else []
        self.process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, bufsize=0))
        stack.callback(self.process.kill)
        self.wait_for("Join", self)

    def wait_for(self, event: str, other: "_Agent") -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while f"EventMember{event}: {other.name}".encode() not in self._log:
            ready, _, _ = select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))
            more = self.process.stdout.read(1 << 16) if ready else b""
            check(more, f"Serf's {self.name} never logged {event} for {other.name}.")
            self._log += more


def _measure_serf() -> Figures:
    def kill_and_wait() -> None:
        (victim := agents.pop()).process.kill()
        for agent in agents:
            agent.wait_for("Failed", victim)

    with ExitStack() as stack:
        agents = [_Agent(number, stack) for number in range(MEMBERS)]
        for agent in agents:
            for other in agents:
                agent.wait_for("Join", other)
        bytes_per_s, _ = _idle([agent.process.pid for agent in agents])
        return {"serf_bytes_per_s": bytes_per_s, "serf_dead_s": _median_s(kill_and_wait)}


def _simulated_bytes_per_s() -> float:
    """Of the busiest node."""
    argv = [
        Path(sys.executable).with_name("rvp-sim"),
        "run",
        "idle",
        "--nodes",
        str(SIMULATED),
        "--duration",
        "30s",
    ]
    said = subprocess.run([*argv, "--no-twin", "--json"], check=True, capture_output=True).stdout
    return json.loads(said)["gossip"]["most_bytes_per_s"]


def measure(system: "Rvp") -> Figures:
    import rvp

    check(SERF.exists(), f"{SERF} is missing. Put Serf there, or run benchmarks/run.sh on Debian or Ubuntu.")
    rvp.local_down()  # Or its two nodes would add to the bytes.
    figures = _measure_rvp(system.folder / "cell") | _measure_serf()
    figures["simulated_bytes_per_s"] = _simulated_bytes_per_s()
    return figures | {"dead_ratio": figures["dead_s"] / figures["serf_dead_s"]}


_KILLED = f"One of {MEMBERS} killed, until all see it dead"
_IDLE = f"An idle member of {MEMBERS}"
ROWS = [
    Row("dead_s", _KILLED, "{:.2f} s"),
    Row("serf_dead_s", f"{_KILLED}: Serf's time", "{:.2f} s"),
    Row("dead_ratio", f"{_KILLED}: RVP ÷ Serf", "{:.2f}", under(1, "")),
    Row("bytes_per_s", f"{_IDLE}: sent", "{:.0f} B/s", under(2048, " B/s")),
    Row("serf_bytes_per_s", f"{_IDLE}: sent by Serf", "{:.0f} B/s"),
    Row("cpu_percent", f"{_IDLE}: share of a core", "{:.2f}%", under(0.5, "%")),
    Row(
        "simulated_bytes_per_s",
        f"The busiest idle member of {SIMULATED:,}, simulated",
        "{:.0f} B/s",
        under(2048, " B/s"),
    ),
]
GOSSIP = Benchmark("gossip", measure, ROWS, systems=("rvp",))
