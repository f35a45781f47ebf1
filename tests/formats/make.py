"""`make specimen`: uses a local network in many ways, and keeps what that stored as VERSION.tar.xz.

The archives of released versions are never made again. They are what users have on their disks.
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
from datetime import date
from importlib.metadata import version
from pathlib import Path

import psutil

from rvp import remembered
from rvp.local.record import read_record
from rvp_data.home import stored_identity
from rvp_node import curbs, releases
from rvp_protocol.curbs import Curb, Limits
from tests.formats import specimen as paths
from tests.formats.mishaps import add_mishaps
from tests.formats.specimen import EMAIL, edit, specimen_in, tables_of
from tests.harness import eventually
from tests.harness.programs import is_alive

LONG = "3650d"
"""The most that the settings take. What expired could no longer be checked."""
SETTINGS = {
    "directory": {"login_idle": LONG, "login_longest": LONG},
    "operating": {"keep_detail": LONG, "keep_trail": LONG},
    "payments": {"hold": "0s", "threshold": "0.01"},
    "alerts": {"allowed_addresses": ["127.0.0.1/32"]},
}
TERMS = {
    "memory": "2GiB",
    "disk": "4GiB",
    "cache": "1GiB",
    "network": "none",
    "gpus": "none",
    "price_per_cpu_hour": "36",
}

PIPELINE = """
name: words
inputs: {books: "data:books"}
stages:
  count:
    each_file: books
    run: 'wc -w < "$RVP_ITEM" | tee "$RVP_OUT/count"; echo {\\"loss\\": 1} >> "$RVP_METRICS"'
  total:
    needs: [count]
    run: cat /in/count/*/count > "$RVP_OUT/all"
"""

LASTING = """
region: us
stages:
  first: {run: 'echo 1 > "$RVP_OUT/one"'}
  second: {needs: [first], run: sleep 600}
"""

RESTORED = "restored/tracker.db"
"""The rest of its folder has the storage key's whole path."""

OF_THE_PAST = """
rvp jobs | status {words} | tasks {words} | show {words} | metrics {words} --stage count | tasks {failed}
rvp tasks {abroad} | compare {words} {failed} | balance | payments | trail | usage --since 2020-01-01
rvp data ls | secret ls | schedule ls | schedule show nightly | rent ls | alert ls
rvp org ls | team ls | project ls | member ls | service-account ls | token ls | key ls
rvp-node history | config get
rvp-tracker provider list | node list | reserve list | peer card | payments | payouts | trail
"""
"""Their answers must stay as they are."""

OF_THE_PRESENT = """
rvp whoami | nodes | budget | quote --run true | audit | serve ls | serve status web
rvp voucher ls --project acme/lab
rvp-node status | earnings | audit
rvp-tracker accounts list | quota list | peer list | payouts providers | reputation | audit
"""
"""Their answers depend on the time or the machine, and must only keep their fields."""


def answers_to(specimen, lines):
    questions = (
        f"{name} {each}"
        for name, _, rest in (line.partition(" ") for line in lines.strip().splitlines())
        for each in rest.split(" | ")
    )
    return {question: specimen.answer(question) for question in questions}


def start(specimen):
    specimen.up("--regions", "eu,us", "--nodes", "1", "--cpus", "1")
    specimen.down()
    for tracker in paths.TRACKER, paths.OTHER_TRACKER:
        edit(specimen.folder / tracker / "tracker.toml", {"keep_data": LONG}, SETTINGS)
    for node in paths.NODE, paths.OTHER_NODE:
        edit(specimen.folder / node / "node.toml", TERMS)
    specimen.up()


def set_up_a_tenant(specimen):
    rvp, tracker = specimen.rvp, specimen.tracker
    specimen.with_password("register", tracker("invite-tenant", EMAIL), "--profile", "ada")
    project = specimen.answer("rvp whoami")["project_name"]
    tracker("payments", "credit", project, "50", "--reference", "INV-1")
    tracker("payments", "refund", "INV-1", "--total", "1")
    rvp("org", "create", "acme")
    rvp("team", "create", "acme/vision")
    rvp("project", "create", "acme/lab", "--team", "vision")
    rvp("member", "add", "local", "--role", "viewer")
    rvp("service-account", "create", "robot")
    rvp("token", "create", "script", "--right", "read", "--expires", "3000d")
    rvp("budget", "set", "40")
    rvp("alert", "add", "balance", "0.01", "--webhook", "https://127.0.0.1:9/never-called")
    books = specimen.folder / "books"
    books.mkdir()
    (books / "one.txt").write_text("a b c\n")
    (books / "два.txt").write_text("d e\n")
    rvp("data", "put", "books", "books")
    rvp("secret", "set", "WORD", "--from-file", "books/два.txt")


def run_jobs(specimen):
    rvp = specimen.rvp

    def ended(*arguments, exits=0):
        job = rvp("run", "--detach", *arguments)
        rvp("wait", job, exits=exits)
        return job

    (specimen.folder / "words.yaml").write_text(PIPELINE)
    jobs = {
        "words": ended("words.yaml"),
        "failed": ended("--array", "1-2", "--run", "echo $RVP_TASK; [ $RVP_TASK = 1 ]", exits=1),
        "abroad": ended("--region", "us", "--run", "echo abroad"),
    }
    for _ in range(2):
        ended("--cache", "--run", "echo once")
    ended("--run", "cp /usr/bin/sleep xmrig; ./xmrig 600", exits=1)
    rvp("rent", "--for", "1m", "--yes")
    rvp("rent", "end", "last")
    saving = "cat $RVP_CHECKPOINT/state || { echo half > $RVP_CHECKPOINT/state; sleep 600; }"
    jobs["saved"] = rvp("run", "--detach", "--run", saving)
    eventually(lambda: any((specimen.folder / paths.NODE).glob("chunks/checkpoints/series/[!.]*")))
    eventually(lambda: float(specimen.answer(f"rvp status {jobs['saved']}")["accruing"]) > 0.05)
    rvp("cancel", jobs["saved"])
    rvp("wait", jobs["saved"], exits=1)
    reading = 'cat /in/books/one.txt; [ "$WORD" = "d e" ]'
    needs = "--label", "room=7", "--input", "books", "--secret", "WORD"
    jobs["waiting"] = rvp("run", "--detach", *needs, "--run", reading)
    rvp("serve", "up", "web", "--detach", "--yes", "--label", "room=8", "--port", "80", "--", "true")
    rvp("schedule", "add", "nightly", "@daily", "--yes", "--run", "true")
    rvp("schedule", "pause", "nightly")
    specimen.tracker("payments", "credit", "acme/lab", "50", "--reference", "INV-2")
    rvp("voucher", "create", "us", "10", "--project", "acme/lab")  # It must expire, and so changes a balance.
    [voucher] = specimen.answer("rvp voucher ls --project acme/lab")["vouchers"]
    rvp("run", "--project", voucher["id"], "--run", "true")
    return jobs


def administer(specimen):
    tracker, node = specimen.tracker, specimen.node
    owner = specimen.answer("rvp-node earnings")["owner"]
    tracker("quota", "set", "--team", "acme/vision", "--weight", "2", "--gpus", "16")
    when = "--start", f"{date.today().year + 10}-01-01T09:00Z", "--for", "3h"
    tracker("reserve", "add", "course", "--project", "acme/lab", "--all", *when)
    tracker("ban", "--image", "example.org/miner", "--reason", "It mines")
    tracker("reputation", owner, "--vouch")
    node("payouts", "--code", tracker("payouts", "code", owner), "--to", "Account 1234")
    tracker("payouts", "run")
    node("pause")
    node("resume")
    node("audit")
    specimen.rvp("audit", "--export", "statement.jsonl")
    tracker("invite-tenant", "never@example.org")
    tracker("backup", "backup")
    tracker("restore", "backup", "--storage-key", f"{paths.TRACKER}/storage.key", directory="restored")


def let_a_minute_end(specimen):
    """Only then does a tracker store its use over time."""
    database = specimen.folder / paths.TRACKER / "tracker.db"
    eventually(lambda: "periods" in tables_of(database, filled=True), patience_s=120)


def leave_work_abroad(specimen):
    """A job that is cancelled while its host is down, so that the two regions have yet to agree on it."""
    (specimen.folder / "lasting.yaml").write_text(LASTING)
    job = specimen.rvp("run", "--detach", "--project", "acme/lab", "lasting.yaml")

    def counts():
        return specimen.answer(f"rvp status {job} --project acme/lab")["tasks"]

    eventually(lambda: (tasks := counts())["succeeded"] and tasks["running"])
    host = psutil.Process(read_record((specimen.folder / paths.OTHER_TRACKER).parent).pid)
    host.terminate()
    eventually(lambda: not is_alive(host))
    specimen.rvp("cancel", job, "--project", "acme/lab")
    return job


def meet_a_peer(specimen):
    """Last, and from a folder that is not kept, so that no work or data depends on it."""
    where = "--dir", "visitor", "--listen", "127.0.0.1"
    specimen.run("rvp-node", "join", specimen.tracker("invite"), "--yes", "--dedicated", "--no-run", *where)
    edit(specimen.folder / "visitor/node.toml", TERMS)  # At its own prices, ours would be too dear.
    with specimen.spawn("rvp-node", "run", "--dir", "visitor") as visitor:
        try:
            eventually(lambda: "peers" in tables_of(specimen.folder / paths.NODE / "node.db", filled=True))
        finally:
            visitor.terminate()
    specimen.tracker("node", "drain", stored_identity(specimen.folder / "visitor").id)


def store_the_rest(folder):
    """These would take the single binary, a browser and an outage."""
    releases.save_publisher(folder / paths.NODE, releases.Publisher(key="0" * 64, source="releases"))
    curbs.save_curb(folder / paths.OTHER_NODE, Curb(1, Limits(slots=1)))
    os.environ["RVP_HOME"] = str(folder / "home")
    remembered.favour(stored_identity(folder / paths.TRACKER).id, None)


def pack(folder, archive):
    private = [os.fsencode(each) for each in (folder, paths.FOLDER.parents[1], sys.prefix, Path.home())]
    private.append(socket.gethostname().encode())

    def kept(member):
        if member.name.endswith(".log") or Path(member.name).name in ("sandboxes", "scratch"):
            return None
        data = (folder / member.name).read_bytes() if member.isfile() else b""
        for text in private:
            assert len(text) < 5 or text not in data, f"{member.name} holds {text}"
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "w:xz") as tar:
        for name in "home", "backup", "damaged", RESTORED, "statement.jsonl", paths.ANSWERS:
            tar.add(folder / name, name, filter=kept)


def main():
    archive = paths.FOLDER / f"{version('rvp-network')}.tar.xz"
    with tempfile.TemporaryDirectory() as name:
        with specimen_in(folder := Path(name)) as specimen:
            start(specimen)
            set_up_a_tenant(specimen)
            jobs = run_jobs(specimen)
            let_a_minute_end(specimen)
            administer(specimen)
            past = answers_to(specimen, OF_THE_PAST.format(**jobs))
            present = answers_to(specimen, OF_THE_PRESENT)
            kept = {"jobs": jobs, "past": past, "present": present, "invite": specimen.tracker("invite")}
            jobs["cut off"] = leave_work_abroad(specimen)
            meet_a_peer(specimen)
        (folder / paths.ANSWERS).write_text(json.dumps(kept))
        store_the_rest(folder)
        add_mishaps(folder)
        pack(folder, folder / archive.name)
        archive.write_bytes((folder / archive.name).read_bytes())
    print(f"Wrote {archive}, of {archive.stat().st_size >> 10} KiB.")


if __name__ == "__main__":
    main()
