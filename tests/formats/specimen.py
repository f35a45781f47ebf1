"""A client's home with a local network in it: two trackers' folders, two nodes' folders, and a backup.

Its files name their ports, so it runs in a network namespace of its own, where those are free.
"""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import tomlkit

from tests.harness.hosts import Namespace
from tests.harness.programs import program, run, spawn

FOLDER = Path(__file__).parent
ANSWERS = "answers.json"
"""What the commands printed under --json when the specimen was made."""
EMAIL, PASSWORD = "ada@example.org", "only for this specimen"
TRACKER, NODE = "home/local/tracker", "home/local/node-1"
OTHER_TRACKER, OTHER_NODE = "home/local/regions/us/tracker", "home/local/regions/us/node-1"
DAMAGED_TRACKER, DAMAGED_NODE = "damaged/tracker", "damaged/node"
"""What is kept of another network. See `mishaps.py`."""


class Specimen:
    def __init__(self, folder, namespace):
        self.folder, self._prefix = folder, namespace.prefix
        self._place = {"cwd": folder, "env": {"RVP_HOME": str(folder / "home")}}

    def run(self, name, *arguments, **options):
        return run([*self._prefix, program(name), *arguments], **self._place, **options).stdout.strip()

    def spawn(self, name, *arguments):
        return spawn([*self._prefix, program(name), *arguments], **self._place, stderr=subprocess.DEVNULL)

    def rvp(self, *arguments, **options):
        return self.run("rvp", "--profile", "ada", *arguments, **options)

    def tracker(self, *arguments, directory=TRACKER):
        return self.run("rvp-tracker", *arguments, "--dir", directory)

    def node(self, *arguments, directory=NODE):
        return self.run("rvp-node", *arguments, "--dir", directory)

    def with_password(self, *arguments):
        (path := self.folder / "password").write_text(PASSWORD + "\n")
        with path.open() as stdin:
            self.run("rvp", *arguments, "--password-stdin", stdin=stdin)
        path.unlink()

    def answer(self, question):
        name, *arguments = question.split()
        ask = {"rvp": self.rvp, "rvp-tracker": self.tracker, "rvp-node": self.node}[name]
        return json.loads(ask(*arguments, "--json"))

    def up(self, *options):
        return json.loads(self.run("rvp", "local", "up", "--json", *options, patience_s=200))

    def down(self):
        self.run("rvp", "local", "down")


def edit(path, values, sections=()):
    document = tomlkit.parse(path.read_text())
    document.update(values)
    for name in sections:
        document.setdefault(name, {}).update(sections[name])
    path.write_text(document.as_string())


def tables_of(path, filled):
    with closing(sqlite3.connect(path)) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name for name in names if not filled or db.execute(f"SELECT 1 FROM {name}").fetchone()}


def empty_tables(folder):
    """Those that have a row in none of its databases."""
    databases = list(folder.rglob("*.db"))
    every, filled = (set().union(*(tables_of(each, only) for each in databases)) for only in (False, True))
    return sorted(every - filled)


@contextmanager
def specimen_in(folder):
    namespace = Namespace()
    specimen = Specimen(folder, namespace)
    try:
        namespace.shell("ip link set dev lo up")
        yield specimen
    finally:
        specimen.down()
        namespace.close()
