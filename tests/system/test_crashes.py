"""Nodes and trackers that are killed, frozen or stopped in mid-job."""

import os
from decimal import Decimal
from pathlib import Path

import pytest

from tests.harness import eventually, is_alive
from tests.system.jobs import STAYS_AT_FIRST, available, outcomes, settled, sleeper


def test_killing_a_node_and_the_tracker_loses_nothing_and_pays_nothing_twice(network, tenant):
    before = available(tenant)
    script = '[ "$RVP_TASK $RVP_ATTEMPT" != "20 1" ] || sleep 3600; sleep 0.1; echo "$RVP_TASK"'
    job = tenant.submit("--array", "1-90", "--run", script)
    victim, _ = sleeper(network)
    eventually(lambda: 20 in [task["task"] for task in tenant.tasks(job, "--state", "running")])

    victim.kill()
    network.tracker.kill()
    assert Decimal(network.tracker.audit()["held"]) > 0
    victim.launch()
    network.tracker.start()

    tenant.run("wait", job)
    status, tasks = settled(tenant, job), tenant.tasks(job)
    assert [outcomes(task).count("succeeded") for task in tasks] == [1] * 90
    assert outcomes(tasks[19]) == ["lost", "succeeded"]
    assert sum(share["tasks"] for share in status["nodes"]) == 90
    assert tenant.run("logs", job).stdout.split() == [str(number) for number in range(1, 91)]
    assert before - available(tenant) == Decimal(status["cost"]) >= Decimal("0.009")
    assert Decimal(network.tracker.audit()["held"]) == 0
    victim.wait_until_ready()
    assert tenant.node_states().keys() == {node.id for node in network.nodes}


@pytest.mark.slow
def test_a_restarted_tracker_adopts_running_work_and_takes_the_receipts_that_it_missed(network, tenant):
    job = tenant.submit("--run", "sleep 3600; echo woken")
    node, sleep = sleeper(network)
    network.tracker.kill()
    network.tracker.start()
    eventually(lambda: tenant.node_states()[node.id] == "online")
    assert is_alive(sleep)

    network.tracker.kill()
    sleep.kill()
    eventually(lambda: node.status()["unsettled_receipts"])
    node.kill()
    node.launch()
    network.tracker.start()

    tenant.run("wait", job)
    assert outcomes(tenant.tasks(job)[0]) == ["succeeded"]
    assert tenant.run("logs", job).stdout == "woken\n"
    eventually(lambda: node.status()["unsettled_receipts"] == 0)


def test_a_killed_node_leaves_no_sandbox(network, tenant):
    job = tenant.submit("--run", f"setsid sleep 3599 & {STAYS_AT_FIRST}")
    node, _ = sleeper(network)
    processes = node.sandboxed()
    marks = [folder / "from-the-last-start" for folder in node.directory.glob("sandboxes/sandbox-*")]
    roots = map(Path, os.fsdecode((node.directory / "sandboxes/cgroups").read_bytes()).splitlines())
    cgroups = {root: root.stat().st_ino for root in roots}
    assert len(processes) > 3 and marks and cgroups

    node.kill()
    eventually(lambda: not any(map(is_alive, processes)))
    assert tenant.run("logs", "-f", job).stdout == "attempt 2\n"
    for mark in marks:  # The next start uses the same names.
        mark.touch()
    node.start()
    assert not any(mark.exists() for mark in marks)
    assert not any(root.stat().st_ino == inode for root, inode in cgroups.items())


def test_a_frozen_node_leaves_the_pool_and_drops_its_stale_work_unpaid_when_it_wakes(network, tenant):
    job = tenant.submit("--run", STAYS_AT_FIRST)
    node, sleep = sleeper(network)
    node.freeze()
    eventually(lambda: tenant.node_states()[node.id] == "offline")
    tenant.run("wait", job)
    status, (task,) = settled(tenant, job), tenant.tasks(job)
    assert outcomes(task) == ["lost", "succeeded"]
    assert node.id not in [share["node"] for share in status["nodes"]]
    balance = available(tenant)

    node.thaw()
    eventually(lambda: not is_alive(sleep))
    eventually(lambda: not (now := node.status())["running"] and not now["unsettled_receipts"])
    eventually(lambda: tenant.node_states()[node.id] == "online")
    assert available(tenant) == balance
    assert network.tracker.audit()["sound"]


def test_a_node_that_is_stopped_hands_its_work_back_and_cleans_up(network, tenant):
    job = tenant.submit("--run", STAYS_AT_FIRST)
    node, sleep = sleeper(network)
    assert node.stop() == 0
    assert not is_alive(sleep)
    assert not list((node.directory / "sandboxes").iterdir())
    tenant.run("wait", job)
    assert outcomes(tenant.tasks(job)[0]) == ["stopped", "succeeded"]


def test_results_outlive_the_node_that_made_them(network, tenant, tmp_path):
    status = tenant.json("run", "--run", 'echo kept > "$RVP_OUT/result"')
    network.node(status["nodes"][0]["node"]).kill()
    tenant.run("get", status["id"], tmp_path / "out")
    assert (tmp_path / "out/result").read_text() == "kept\n"


def test_a_chunk_that_rots_on_one_holder_comes_from_the_other(network, tenant, tmp_path):
    earlier = set(network.directory.glob("node-*/chunks/*"))
    status = tenant.json("run", "--run", 'seq 100000 > "$RVP_OUT/numbers"')
    chunks = set(network.node(status["nodes"][0]["node"]).directory.glob("chunks/*")) - earlier
    assert chunks
    for path in chunks:
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(data[::-1])
        path.chmod(0o400)
    tenant.run("get", status["id"], tmp_path / "out")
    assert (tmp_path / "out/numbers").read_text().split() == [str(n) for n in range(1, 100_001)]
