"""A task that counts slowly and saves each step, and ways to find it on a network."""

from decimal import Decimal

from tests.harness import eventually

COUNT = """
import os, signal, sys, time
from pathlib import Path

saved = Path(os.environ["RVP_CHECKPOINT"], "step")
step = int(saved.read_text()) if saved.exists() else 0
print("from", step, flush=True)
while step < int(sys.argv[1]):
    time.sleep(1)
    step += 1
    saved.write_text(str(step))
    print("step", step, flush=True)
"""


def count_to(steps):
    return ["--", "python3", "-c", COUNT, str(steps)]


def running_on(nodes, *, epoch=None):
    """The one node that runs a task, and what it says of it."""

    def find():
        for node in nodes:
            for running in node.status()["running"] if node.running else ():
                if epoch in (None, running["epoch"]):
                    return node, running
        return None

    return eventually(find)


def backed_up(network):
    """The executor and its backup."""
    executor, _ = running_on(network.nodes)
    backup = eventually(lambda: executor.status()["running"][0]["backup"])
    return executor, network.node(backup)


def saved_step(tenant, job):
    """In the checkpoint that the tracker knows of, or 0."""
    done = tenant.run("get", job, "saved", "--checkpoint", exits=None)
    return int((tenant.directory / "saved" / "step").read_text()) if done.returncode == 0 else 0


def first_step(tenant, job):
    """Where the accepted attempt began."""
    return int(tenant.run("logs", job).stdout.split()[1])


def shares(status):
    return {each["node"]: (each["run_s"], Decimal(each["cost"])) for each in status["nodes"]}


def histories(tenant, job):
    (task,) = tenant.tasks(job)
    return [(each["node"], each["placed_by"], each["outcome"]) for each in task["attempts"]]
