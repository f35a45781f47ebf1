"""What each released version has stored must open whole in this one. `make.py` made the specimens."""

import base64
import json
from importlib.metadata import version

import pytest

from rvp_data.store import ChunkStore
from rvp_protocol.access import Invite
from rvp_protocol.errors import BadInput
from rvp_protocol.regions.cards import Card
from tests.formats.kinds import CHUNK, VERSIONED, kind_of, missing
from tests.formats.specimen import (
    ANSWERS,
    DAMAGED_TRACKER,
    EMAIL,
    FOLDER,
    NODE,
    OTHER_TRACKER,
    TRACKER,
    empty_tables,
    specimen_in,
    tables_of,
)
from tests.harness import eventually, run
from tests.harness.programs import program

SPECIMENS = sorted(FOLDER.glob("*.tar.xz"))
PRESENT = FOLDER / f"{version('rvp-network')}.tar.xz"
CHANGING = {"reason", "waiting_because", "placed_because", "ended_because", "storage_gib_h"}
"""Words, which may be put otherwise, and what grows by itself. They must only be there."""


def unpack(archive, folder, monkeypatch):
    """Gives the files."""
    run(["tar", "--extract", "--no-same-owner", "--file", archive, "--directory", folder])
    monkeypatch.setenv("RVP_HOME", str(folder / "home"))
    return sorted(path for path in folder.rglob("*") if path.is_file())


def fields_of(value, where=""):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, f"{where}[]")}
    inside = value.items() if isinstance(value, dict) else ()
    return {where, *(field for key, each in inside for field in fields_of(each, f"{where}.{key}"))}


def by_name(path):
    return path.name.removesuffix(".tar.xz")


@pytest.mark.parametrize("archive", SPECIMENS, ids=by_name)
def test_every_file_and_every_row_is_read_with_no_field_lost(archive, tmp_path, monkeypatch):
    for path in unpack(archive, tmp_path, monkeypatch):
        kind = kind_of(path)
        assert kind, f"{path} is of no known kind"
        if kind in VERSIONED:
            VERSIONED[kind][0](path)
        elif kind == CHUNK:
            assert ChunkStore(path.parent).get(bytes.fromhex(path.name))
    kept = json.loads((tmp_path / ANSWERS).read_text())
    assert (
        Invite.parse(kept["invite"]).tracker
        == Card.parse(kept["past"]["rvp-tracker peer card"]["card"]).tracker
    )


@pytest.mark.parametrize("archive", SPECIMENS, ids=by_name)
def test_the_network_goes_on_where_it_was(archive, tmp_path, monkeypatch):
    unpack(archive, tmp_path, monkeypatch)
    kept = json.loads((tmp_path / ANSWERS).read_text())
    jobs = kept["jobs"]
    with specimen_in(tmp_path) as specimen:
        rvp, network = specimen.rvp, specimen.up()
        changed = []
        for question, old in kept["past"].items():
            changed += missing(old, specimen.answer(question), f"{question}: ", CHANGING)
        for question, old in kept["present"].items():
            gone = fields_of(old) - fields_of(specimen.answer(question))
            changed += (f"{question}: {field} is gone" for field in gone)
        assert not changed, "\n".join(changed)

        assert rvp("logs", jobs["abroad"]) == "abroad"
        rvp("get", jobs["words"], "results")
        assert (tmp_path / "results/total/all").read_text() == "3\n2\n"
        rvp("data", "get", "books", "fetched")
        assert (tmp_path / "fetched/два.txt").read_text() == "d e\n"

        specimen.tracker("node", "label", network["nodes"][0]["id"], "room=7")
        rvp("wait", jobs["waiting"])
        assert rvp("logs", jobs["waiting"]) == "a b c"
        assert rvp("resume", jobs["saved"]) == "half"
        assert rvp("run", "--cache", "--run", "echo once") == "once"
        assert specimen.answer("rvp status last")["reused"] == 1

        cut_off = f"rvp status {jobs['cut off']} --project acme/lab"
        eventually(lambda: specimen.answer(cut_off)["settled"])

        specimen.with_password("login", network["trackers"][0]["url"], "--email", EMAIL)
        for question in "rvp audit", "rvp-node audit":
            assert specimen.answer(question)["grew_from"]
        specimen.tracker("audit", directory=OTHER_TRACKER)
        specimen.tracker("restore", "backup", "--storage-key", f"{TRACKER}/storage.key", directory="spare")
        specimen.tracker("audit", directory="spare")
    assert not [log for log in tmp_path.rglob("*.log") if "Traceback" in log.read_text()]


def test_every_table_has_a_row_to_lose(tmp_path, monkeypatch):
    unpack(PRESENT, tmp_path, monkeypatch)
    assert empty_tables(tmp_path) == []


@pytest.mark.parametrize("archive", SPECIMENS, ids=by_name)
def test_a_tracker_that_was_restored_and_stopped_in_mid_work_goes_on(archive, tmp_path, monkeypatch):
    unpack(archive, tmp_path, monkeypatch)

    def filled():
        return tables_of(tmp_path / DAMAGED_TRACKER / "tracker.db", filled=True)

    with (
        specimen_in(tmp_path) as specimen,
        specimen.spawn("rvp-tracker", "run", "--dir", DAMAGED_TRACKER) as run,
    ):
        try:
            eventually(lambda: "remains" not in filled())  # It has loaded the rest, and finished pruning.
            specimen.tracker("audit", directory=DAMAGED_TRACKER)
            assert run.poll() is None and {"repaid", "testimonies"} <= filled()
        finally:
            run.terminate()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.match("*.db-*"))
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("kind", VERSIONED)
def test_a_newer_file_is_refused_by_name_and_nothing_changes(kind, tmp_path, monkeypatch):
    read, make_newer = VERSIONED[kind]
    path = [each for each in unpack(PRESENT, tmp_path, monkeypatch) if kind_of(each) == kind][-1]
    make_newer(path)
    before = contents(tmp_path)
    with pytest.raises(BadInput, match=r"is from a newer RVP: it has version \d.* Upgrade RVP\.$") as refusal:
        read(path)
    assert str(path) in str(refusal.value) and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "database"), [("rvp-tracker", f"{TRACKER}/tracker.db"), ("rvp-node", f"{NODE}/node.db")]
)
def test_a_program_does_not_start_in_a_newer_folder(name, database, tmp_path, monkeypatch):
    unpack(PRESENT, tmp_path, monkeypatch)
    path = tmp_path / database
    VERSIONED[path.name][1](path)
    (tmp_path / NODE / "chunks/pins/unknown-to-this-version").touch()
    before = contents(tmp_path)
    own_ports = "unshare", "--net", "sh", "-c", 'ip link set dev lo up && exec "$@"', "sh"
    refusal = run([*own_ports, program(name), "run", "--dir", path.parent], exits=2).stderr
    assert f"{path} is from a newer RVP" in refusal and contents(tmp_path) == before


@pytest.mark.parametrize(("kind", "prefix"), [(Invite, "rvp-invite-"), (Card, "rvp-region-")])
def test_a_newer_invite_or_card_is_not_called_incomplete(kind, prefix):
    with pytest.raises(BadInput, match="is from a newer RVP"):
        kind.parse(prefix + base64.urlsafe_b64encode(b"\x02any shape").decode())
