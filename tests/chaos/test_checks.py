"""Each check of `make chaos` passes on a sound region, and fails on one with a fault planted in it."""

import signal
import sys

import pytest

from tests.chaos import checks, gauges
from tests.chaos.disks import filled, own_disk
from tests.chaos.faults import Faults
from tests.chaos.jobs import Order
from tests.chaos.schedule import AT_ONCE, KILLING_SHARE, TRACKER, VETERAN, schedule
from tests.chaos.tenants import Tenant
from tests.harness import Network, eventually

pytestmark = pytest.mark.slow

LEAKY_NODE = """
import signal, sys, tempfile
from rvp_node.cli import main

def leak(*_):
    files = [tempfile.TemporaryFile(dir=sys.argv[-1], buffering=0) for _ in range(20)]
    leaked.append((files, b"x" * (64 << 20)))
    files[0].write(leaked[0][1])

leaked = []
signal.signal(signal.SIGUSR1, leak)
main()
"""
GREEDY_TRACKER = """
from rvp_protocol import prices
cost_of = prices.cost_of
prices.cost_of = lambda *arguments: 2 * cost_of(*arguments)
from rvp_tracker.cli import main
main()
"""


def hello(chance, folder):
    return Order({"run": "echo hello $(cat /proc/sys/kernel/random/uuid)"}, {("main", 0): "hello"})


def say(*_, **__):
    pass


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chaos")
    with own_disk(folder / "node-0"), Network(folder) as network:
        node = network.new_node()
        node.command = [sys.executable, "-P", "-c", LEAKY_NODE]
        node.launch_join(network.tracker.invite(), price_per_cpu_hour=str(checks.PRICE_PER_CPU_HOUR))
        node.wait_until_ready()
        yield network


@pytest.fixture
def tenant(network, tmp_path, monkeypatch):
    monkeypatch.setenv("RVP_HOME", str(tmp_path))
    tenant = Tenant(network.tracker, tmp_path.name.replace("_", "-"), 0, say)
    with tenant.network:
        yield tenant


def found(check, tenant):
    return "\n".join(check(tenant, checks.jobs_of(tenant)))


def test_what_is_held_and_not_given_back_is_found(network, tenant):
    [node] = network.nodes
    before = {"node": gauges.use_of(node)}

    def grown():
        now = {"node": gauges.use_of(node)}
        return {gauge for gauge in gauges.Use._fields if any(gauges.grown(before, now, gauge))}

    assert not grown() and not any(gauges.still_pinned([node]))
    node.process.send_signal(signal.SIGUSR1)
    eventually(lambda: grown() == {"memory_bytes", "descriptors", "disk_bytes"})
    tenant.run(hello)
    assert "sandboxes" in grown() and any(gauges.still_pinned([node]))


def test_a_result_that_is_lost_or_made_again_is_found(network, tenant, monkeypatch):
    first, second = tenant.run(hello), tenant.run(hello)
    assert not found(checks.lost_results, tenant) + found(checks.unfinished, tenant)

    assert list(checks.untried([tenant], [hello, say])) == ["No say job was acknowledged."]

    first.digests, first.printed = second.digests, second.printed  # As if its task had run again since.
    assert "was acknowledged as" in (faults := found(checks.lost_results, tenant)) and "at first" in faults
    assert second.id not in faults
    second.order.answers["main", 0] = "goodbye"
    assert "the answer is goodbye" in found(checks.lost_results, tenant)
    assert "the tracker does not have it" in "".join(checks.lost_results(tenant, []))

    monkeypatch.setattr("rvp.reading.HOLDER_PATIENCE_S", 0)
    tenant.network.close()  # It has copies.
    tenant.network = Tenant(network.tracker, tenant.name, 0, say).network
    for path in filter(lambda path: path.is_file(), network.nodes[0].directory.glob("chunks/*")):
        path.unlink()
    with tenant.network:
        assert found(checks.lost_results, tenant).count("can't be fetched") == 2


def test_a_job_that_fails_is_found(tenant):
    tenant.run(lambda *_: Order({"run": "false"}, {}))
    assert "is failed" in found(checks.unfinished, tenant)


def test_a_run_that_is_paid_twice_is_found(network, tenant):
    tenant.run(hello)
    assert not found(checks.overpaid, tenant)
    assert "its jobs cost 0" in "".join(checks.overpaid(tenant, []))

    network.tracker.kill()
    network.tracker.command, honest = [sys.executable, "-P", "-c", GREEDY_TRACKER], network.tracker.command
    network.tracker.start()
    network.tracker.command = honest
    assert f"{tenant.run(hello).id} cost" in found(checks.overpaid, tenant)
    assert "do not justify" in "".join(checks.unsound_books(network.tracker))


def test_a_filled_disk_takes_nothing_more_and_a_process_that_ends_unasked_is_found(network):
    [node] = network.nodes
    faults = Faults(network, say)
    node.kill()
    faults.restart_ended()
    assert faults.crashes[0].startswith("node-0 ended with -9")
    with filled(node.directory), pytest.raises(OSError, match="No space"):
        (node.directory / "more").write_bytes(bytes(1 << 16))
    (node.directory / "more").write_bytes(bytes(1 << 16))


@pytest.mark.parametrize("seed", range(3))
def test_a_seed_deals_every_fault_and_leaves_time_for_leaks_to_show(seed):
    nodes = [VETERAN, "node-1", "node-2", "node-3"]
    faults = schedule(seed, 1200, nodes)
    assert faults == schedule(seed, 1200, nodes) != schedule(seed + 1, 1200, nodes)
    assert {fault.kind for fault in faults} == {"kill", "stop", "freeze", "cut", "split", "lose", "fill"}
    for fault in faults:
        beside = [each for each in faults if each.at_s <= fault.at_s < each.until_s]
        struck = [party for each in beside for party in each.parties]
        assert len(beside) <= AT_ONCE and len(struck) == len(set(struck))
        if fault.kind in ("kill", "stop", "fill") and fault.at_s > KILLING_SHARE * 1200:
            assert {TRACKER, VETERAN}.isdisjoint(fault.parties)
