"""The harness leaves nothing behind, however its user ends."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.harness import Network, eventually, is_alive
from tests.harness.programs import spawn

pytestmark = pytest.mark.slow

USER = """
import sys, time
from tests.harness import Network

with Network(sys.argv[1], namespaces=True) as network:
    network.tracker.freeze()
    print("up", flush=True)
    time.sleep(3600)
"""


def test_an_error_ends_frozen_parties_and_sweeps_up_after_killed_ones(tmp_path):
    others = psutil.Process().children(recursive=True)
    with pytest.raises(KeyError), Network(tmp_path, namespaces=True) as network:
        (node,) = network.add_nodes(1)
        ours = set(psutil.Process().children(recursive=True)) - set(others)
        cgroups = os.fsdecode((node.directory / "sandboxes/cgroups").read_bytes()).splitlines()
        node.kill()
        network.tracker.freeze()
        raise KeyError
    assert len(ours) >= 5 and not any(map(is_alive, ours))
    assert cgroups and not any(map(os.path.exists, cgroups))


def test_killing_the_user_ends_its_processes_and_so_its_namespaces(tmp_path):
    root = Path(__file__).parents[2]
    with spawn([sys.executable, "-c", USER, tmp_path], cwd=root, stdout=subprocess.PIPE) as user:
        try:
            assert user.stdout.readline() == b"up\n"
            processes = psutil.Process(user.pid).children(recursive=True)
        finally:
            user.kill()
    assert len(processes) == 3
    eventually(lambda: not any(map(is_alive, processes)))
