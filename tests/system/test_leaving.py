"""`rvp-node leave`."""

import os
import pty
from pathlib import Path

import pytest

from tests.harness import Network, eventually, run
from tests.harness.programs import is_alive, spawn
from tests.system.errors import error_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("leaving"), heartbeat_s=1.0) as network:
        yield network
        assert not network.tracebacks()


def cgroups_of(node):
    return [Path(line) for line in (node.directory / "sandboxes/cgroups").read_text().splitlines()]


def test_a_busy_node_hands_on_its_task_and_its_data_and_leaves_nothing(network):
    (node,), tenant = network.add_nodes(1), network.add_tenant()
    (tenant.directory / "book").write_text("only here\n")
    tenant.run("data", "put", "book", "book")
    job = tenant.submit("--", "sh", "-c", 'test "$RVP_ATTEMPT" -gt 1 || exec sleep 600')
    (task,) = eventually(lambda: node.sandboxed("sleep"))
    cgroups = cgroups_of(node)
    node.run("drain")
    assert "--yes" in error_of(node, "leave")

    with (
        (tenant.directory / "said").open("w+") as said,
        spawn(node.argv("leave", "--yes"), stderr=said) as leave,
    ):
        eventually(lambda: "take over the data" in Path(said.name).read_text())
        assert node.running and not is_alive(task)
        (heir,) = network.add_nodes(1)
        assert leave.wait(90) == 0
    assert node.process.wait() == 0
    assert not node.directory.exists() and not any(cgroup.exists() for cgroup in cgroups)
    tenant.run("wait", job)
    tenant.run("data", "get", "book", "copy")
    assert [path.read_text() for path in tenant.directory.glob("copy/*")] == ["only here\n"]
    assert tenant.node_states().get(node.id, "offline") == "offline"
    tenant.run("data", "rm", "book")
    heir.run("leave", "--yes", "--force")
    assert not heir.directory.exists()


def test_a_stopped_node_is_started_to_leave_and_the_owners_files_stay(network, tmp_path):
    (node,) = network.add_nodes(1)
    node.stop()
    (node.directory / "notes.txt").write_text("mine")
    (tmp_path / "precious").write_text("mine")
    (node.directory / "chunks/link").symlink_to(tmp_path)
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as typed, open(terminal) as stdin:
        typed.write(b"\n")
        run(node.argv("leave"), stdin=stdin, exits=1)
        assert (node.directory / "identity.key").exists()
        typed.write(b"y\n")
        said = run(node.argv("leave"), stdin=stdin).stderr
    assert "Starting the node" in said and "notes.txt" in said
    assert os.listdir(node.directory) == ["notes.txt"] and (tmp_path / "precious").exists()


def test_a_node_that_cannot_start_leaves_only_by_force(network):
    (node,) = network.add_nodes(1)
    cgroups = cgroups_of(node)
    node.kill()
    assert all(cgroup.exists() for cgroup in cgroups)
    (node.directory / "node.toml").write_text("slots = ")
    error = error_of(node, "leave", "--yes", exits=1)
    assert "node.toml" in error and "--force" in error
    assert "tenants lose" in node.run("leave", "--yes", "--force").stderr
    assert not node.directory.exists() and not any(cgroup.exists() for cgroup in cgroups)


def test_a_folder_that_is_no_nodes_is_left_alone(network):
    stranger = network.new_node()
    stranger.directory.symlink_to(network.tracker.directory)
    assert "No node has joined" in error_of(stranger, "leave", "--yes", "--force")
    assert (network.tracker.directory / "identity.key").exists()
    assert "rvp-node join" in error_of(stranger, "status")


def test_a_trackers_key_is_not_taken_for_a_nodes(network):
    node = network.new_node()
    node.directory.mkdir()
    for name in ("identity.key", "tracker.toml"):
        (node.directory / name).write_bytes((network.tracker.directory / name).read_bytes())
    assert "identity.key" in error_of(node, "join", network.tracker.invite(), "--yes", "--no-run")


def test_another_programs_region_toml_does_not_make_a_folder_a_nodes(network):
    node = network.new_node()
    (node.directory / "images").mkdir(parents=True)
    (node.directory / "region.toml").write_text('name = "Tuscany"\n')
    assert "No node has joined" in error_of(node, "leave", "--yes", "--force")
    (node.directory / "images").rmdir()
    assert "region.toml" in error_of(node, "join", network.tracker.invite(), "--yes", "--no-run")
