"""`rvp-node`, used rightly and wrongly."""

import os
import pty
import socket
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from rvp_protocol.access import Invite
from rvp_protocol.peers import Address
from tests.harness import run
from tests.system.errors import error_of

pytestmark = pytest.mark.slow


@pytest.fixture
def node(no_nodes):
    node = no_nodes.new_node()
    yield node
    node.stop()


@pytest.fixture(scope="module")
def invite(no_nodes):
    return no_nodes.tracker.invite(uses=100)


def policy_of(node):
    return tomllib.loads((node.directory / "node.toml").read_text())


def test_commands_in_a_folder_without_a_node_say_what_to_do(node):
    assert "rvp-node join" in error_of(node, "run")
    assert "rvp-node join" in error_of(node, "status")
    assert not node.directory.exists()


def test_a_wrong_join_makes_nothing(node, invite, tmp_path):
    (tmp_path / "typo.toml").write_text("slot = 2")
    for arguments, cause in [
        ((invite[:-10], "--yes"), "not a whole invite"),
        ((invite,), "Add --yes"),
        ((invite, "--yes", "--slots", "0"), "slots"),
        ((invite, "--yes", "--cpus", "nan"), "cpus"),
        ((invite, "--yes", "--config", tmp_path / "absent.toml"), "absent.toml"),
        ((invite, "--yes", "--config", tmp_path / "typo.toml"), "`slots`"),
    ]:
        assert cause in error_of(node, "join", *arguments)
    assert not node.directory.exists()


def test_an_invite_is_spent_only_by_a_join_that_succeeds(no_nodes, node):
    invite = Invite.parse(no_nodes.tracker.invite())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = replace(invite, tracker=replace(invite.tracker, addresses=(Address(*closed.getsockname()),)))
        assert "refused" in error_of(node, "join", down, "--yes", exits=4)
    node.run("join", invite, "--yes", "--dedicated", "--no-run")
    assert "already joined" in error_of(node, "join", invite, "--yes", exits=3)
    assert "used up" in error_of(no_nodes.new_node(), "join", invite, "--yes", exits=3)

    policy = policy_of(node)
    assert (policy["slots"], policy["system"]) == (len(os.sched_getaffinity(0)), False)
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert not first <= policy["port"] <= last, "an outgoing connection could take the port"


def test_join_asks_again_after_a_wrong_answer(node, invite):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as typed, open(terminal) as stdin:
        typed.write(b"cpus many\ncpus 1.5\nmemory lots\nmemory = 1 GB\nwhat\nprice_per_cpu_hour 0.5\n")
        typed.write(b"hours mon-fri 18:00-08:00; sat,sun\nsystem true\n\n")
        done = run(node.argv("join", invite, "--no-run"), stdin=stdin)
    assert "'lots' is not a size" in done.stderr
    wanted = {"cpus": 1.5, "slots": 1, "memory": "1 GB", "price_per_cpu_hour": "0.5", "system": True}
    wanted["hours"] = ["mon-fri 18:00-08:00", "sat,sun"]
    assert wanted.items() <= policy_of(node).items()


def test_a_taken_port_is_named_and_the_node_keeps_its_place(node, invite):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        error = error_of(
            node, "join", invite, "--yes", "--dedicated", "--listen", "127.0.0.1", "--port", port
        )
        assert f"Port {port} on 127.0.0.1 is taken" in error and "node.toml" in error
        node.configure(port=node.host.free_port())
        node.start()
    assert "already runs" in error_of(node, "run", exits=3)
    assert node.status().items() >= {"state": "online", "tracker_connected": True, "running": []}.items()
    assert node.stop() == 0

    (node.directory / "identity.key").unlink()
    assert "identity.key" in error_of(node, "run")
    assert not (node.directory / "identity.key").exists()
