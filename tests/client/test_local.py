"""`rvp local up` and `down`, and throwaway networks."""

import json
import os
import signal
import socket
import subprocess
import sys
import tomllib
from urllib.parse import urlsplit

import psutil
import pytest

import rvp
from tests.client.harness import DEADLINE_S, eventually, read_until
from tests.harness.clerk import Visitor
from tests.harness.programs import program, run

pytestmark = pytest.mark.slow


def processes_under(home):
    return [
        process.pid
        for process in psutil.process_iter(["cmdline"])
        if any(word.startswith(str(home)) for word in process.info["cmdline"] or ())
    ]


@pytest.fixture
def owner(newcomer):
    yield newcomer
    if processes_under(newcomer.home):
        newcomer.run("local", "down")


def test_up_restarts_only_what_died_and_down_keeps_the_data(owner):
    first = owner.json("local", "up", "--nodes", "1", "--regions", "eu")
    (tracker,), (node,) = first["trackers"], first["nodes"]
    assert (tracker["region"], node["region"]) == ("eu", "eu")

    os.kill(node["pid"], signal.SIGSTOP)  # Or the job could end before the tracker does.
    run = owner.start("run", "--array", "1-2", "--run", "echo $RVP_TASK")
    read_until(run.stderr, "submitted")
    os.kill(tracker["pid"], signal.SIGKILL)
    os.kill(node["pid"], signal.SIGCONT)
    read_until(run.stderr, "Still trying, for up to 10m.")

    with socket.create_server(("127.0.0.1", port := urlsplit(tracker["url"]).port)):
        assert f"Port {port}" in owner.run("local", "up", exits=2).stderr

    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            record = owner.home / "local/network.json"
            record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
            second = owner.json("local", "up", "--nodes", "2")
            assert second["trackers"][0]["url"] == tracker["url"]
            assert second["trackers"][0]["pid"] not in (tracker["pid"], bystander.pid)
            assert second["nodes"][0] == node and len(second["nodes"]) == 2
            assert (run.communicate()[0], run.returncode) == (b"1\n2\n", 0)
            balance = owner.json("balance")
            assert 99 < float(balance["available"]) < 100

            owner.run("local", "down")
            assert processes_under(owner.home) == []
            record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
            assert "No local network" in owner.run("local", "down").stderr
            assert bystander.poll() is None
        finally:
            bystander.kill()

    third = owner.json("local", "up")
    assert [each["id"] for each in third["nodes"]] == [each["id"] for each in second["nodes"]]
    assert owner.json("balance") == balance
    assert owner.run("logs", "last").stdout == "1\n2\n"


def test_up_offers_a_gateway_and_a_link_that_logs_in(tenant, shared_home):
    link = tenant.run("local", "up").stderr.partition("logged in: ")[2].split()[0]
    gateway = tomllib.loads((shared_home / "local/node-1/node.toml").read_text())["gateway_url"]
    assert Visitor(gateway, link).get("/submissions") == {"submissions": []}


def test_up_leaves_nodes_that_were_set_aside_as_they_are_and_says_so(owner):
    network = owner.json("local", "up", "--nodes", "2")
    tracker, (drained, paused) = ("--dir", network["trackers"][0]["dir"]), network["nodes"]
    assert run([program("rvp-tracker"), "node", "list", *tracker]).stdout.count(" CPU") == 2
    run([program("rvp-tracker"), "node", "drain", drained["id"], "--reason", "new fans", *tracker])
    run([program("rvp-node"), "pause", "--dir", paused["dir"]])
    owner.run("local", "down")
    first, second = (line for line in owner.run("local", "up").stderr.splitlines() if "no work" in line)
    assert "node-1" in first and "new fans" in first
    assert "node-2" in second and "its owner" in second


def test_waiting_says_that_the_tracker_is_away_and_ends(owner, monkeypatch, caplog):
    (tracker,) = owner.json("local", "up", "--nodes", "1")["trackers"]
    monkeypatch.setenv("RVP_HOME", str(owner.home))
    monkeypatch.setattr("rvp.feed.TRACKER_PATIENCE_S", 0.2)
    monkeypatch.setattr("rvp.waiting._UNANNOUNCED_S", 0)
    with rvp.connect(profile="local") as network:
        job = network.submit(["true"])
        os.kill(tracker["pid"], signal.SIGKILL)
        eventually(lambda: tracker["pid"] not in processes_under(owner.home))
        for call in job.wait, lambda: list(job.results()):
            caplog.clear()
            with pytest.raises(rvp.Unreachable):
                call()
            assert "Still trying" in caplog.text

    # A fixed patience would make this a race against the restart.
    script = "from rvp.cli import main, results; results._RESTART_S = 600; main.main()"
    command = [sys.executable, "-c", script, "wait", job.id]
    with subprocess.Popen(command, env=owner.environment(), stderr=subprocess.PIPE) as wait:
        try:
            read_until(wait.stderr, "Still trying")
            owner.run("local", "up")
            assert wait.wait(DEADLINE_S) == 0
        finally:
            wait.kill()


def test_results_whose_holder_is_dead_come_back_with_it(owner):
    (node,) = owner.json("local", "up", "--nodes", "1")["nodes"]
    owner.run("run", "--", "echo", "kept")
    os.kill(node["pid"], signal.SIGKILL)
    eventually(lambda: node["pid"] not in processes_under(owner.home))
    _cause, remedy = owner.run("logs", "last", exits=4).stderr.splitlines()
    assert "See `rvp nodes`" in remedy
    owner.run("local", "up")
    assert owner.run("logs", "last").stdout == "kept\n"


def test_regions_are_peered_and_what_died_in_either_is_restarted(owner):
    first = owner.json("local", "up", "--regions", "eu,us", "--nodes", "1")
    assert [each["region"] for each in first["trackers"] + first["nodes"]] == ["eu", "us", "eu", "us"]
    os.kill(dead := first["trackers"][1]["pid"], signal.SIGKILL)
    eventually(lambda: owner.json("nodes")["regions"][0]["state"] == "offline")

    second = owner.json("local", "up")
    assert second["trackers"][0] == first["trackers"][0] and second["nodes"] == first["nodes"]
    assert second["trackers"][1]["pid"] != dead
    eventually(lambda: owner.json("nodes")["regions"][0]["free_slots"])
    assert owner.run("nodes").stdout.splitlines()[-1].split()[:3] == ["us", "online", "1"]
    assert "home region is 'eu'" in owner.run("local", "up", "--regions", "us", exits=2).stderr
    owner.run("local", "down")
    assert processes_under(owner.home) == []


@pytest.mark.parametrize(("regions", "said"), [("eu,", "can't name"), ("eu,us,eu", "twice")])
def test_bad_regions_start_nothing(newcomer, regions, said):
    assert said in newcomer.run("local", "up", "--regions", regions, exits=2).stderr
    assert not (newcomer.home / "local").exists()


def test_a_throwaway_network_is_removed_on_ctrl_c(newcomer):
    run = newcomer.start("run", "--local", "--run", "echo hello; sleep 600")
    try:
        read_until(run.stdout, "hello\n")
        assert len(processes_under(newcomer.home)) >= 3
    finally:
        run.send_signal(signal.SIGINT)
        said = run.communicate()[1].decode()
    assert run.returncode == 130 and "Traceback" not in said and "rvp cancel" not in said
    eventually(lambda: not processes_under(newcomer.home))
    assert not [path for path in (newcomer.home / "throwaway").iterdir() if path.is_dir()]
    assert not (newcomer.home / "profiles.json").exists()
