"""A small network that is restored, stopped in mid-work and rolled back, for the rows that only that leaves.

It is apart from the specimen's own network, which could not go on after it.
"""

import shutil
from contextlib import closing

import psutil

from rvp.local.record import read_record
from rvp_data.records import RecordWriter
from rvp_tracker.config import load_config
from rvp_tracker.core.records import Remains
from rvp_tracker.store.key import keyed_schema
from tests.formats.specimen import DAMAGED_NODE, DAMAGED_TRACKER, NODE, TRACKER, edit, specimen_in, tables_of
from tests.harness import eventually
from tests.harness.programs import is_alive

TRACKER_FILES = "tracker.db", "tracker.toml", "storage.key", "identity.key"
HALF_DONE = """
verify: auto
stages:
  first: {run: "true"}
  second: {needs: [first], run: "true", gpus: 1}
"""


def rvp(specimen, *arguments):
    return specimen.run("rvp", *arguments)


def wait_for_row(database, table):
    eventually(lambda: table in tables_of(database, filled=True))


def lose_a_payment(specimen):
    specimen.tracker("backup", "backup")
    rvp(specimen, "run", "--", "sleep", "1")
    specimen.node("audit")
    specimen.down()
    specimen.tracker("restore", "backup")
    edit(specimen.folder / TRACKER / "tracker.toml", {}, {"sharing": {"preemption": True}})
    shutil.copytree(
        specimen.folder / TRACKER, specimen.folder / "stale", ignore=shutil.ignore_patterns("*.sock")
    )
    specimen.up()
    wait_for_row(specimen.folder / TRACKER / "tracker.db", "repaid")


def stop_in_mid_work(specimen):
    """A verified job waits for a node that fits, and another is being pre-empted."""
    tracker = specimen.folder / TRACKER
    (specimen.folder / "verified.yaml").write_text(HALF_DONE)
    rvp(specimen, "run", "--detach", "verified.yaml")
    wait_for_row(tracker / "tracker.db", "testimonies")
    stubborn = rvp(specimen, "run", "--detach", "--run", "trap '' TERM; echo up; sleep 600")
    eventually(lambda: rvp(specimen, "logs", stubborn) == "up")
    specimen.node("audit")
    rvp(specimen, "run", "--detach", "--priority", "10", "--", "true")
    wait_for_row(tracker / "tracker.db", "halts")
    process = psutil.Process(read_record(tracker.parent).pid)
    process.terminate()
    eventually(lambda: not is_alive(process))
    # Only a crash between two steps of pruning leaves this row, and that can't be timed.
    with closing(RecordWriter(tracker / "tracker.db", keyed_schema(tracker, load_config(tracker)))) as store:
        store.commit([Remains("pruned-local-1")])


def roll_back(specimen):
    """Without `restore`, so the node gets proof of a rewritten ledger."""
    specimen.down()
    shutil.rmtree(specimen.folder / TRACKER)
    (specimen.folder / "stale").rename(specimen.folder / TRACKER)
    specimen.up()
    wait_for_row(specimen.folder / NODE / "node.db", "conflicts")


def keep(source, pattern, target):
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in source.glob(pattern):
        shutil.copy(path, target)


def add_mishaps(folder):
    (scratch := folder / "mishaps").mkdir()
    with specimen_in(scratch) as specimen:
        specimen.up("--nodes", "1", "--cpus", "1")
        lose_a_payment(specimen)
        stop_in_mid_work(specimen)
        for each in TRACKER_FILES:
            keep(scratch / TRACKER, f"{each}*", folder / DAMAGED_TRACKER)
        roll_back(specimen)
    keep(scratch / NODE, "node.db*", folder / DAMAGED_NODE)
