"""Collecting outputs, and removing trees."""

import os
import stat
from pathlib import Path

import pytest

from rvp_sandbox import Ending, remove_tree


def names(root: Path) -> list[str]:
    return sorted(
        os.path.relpath(f"{top}/{name}", root)
        for top, folders, files in os.walk(root)
        for name in folders + files
    )


@pytest.mark.parametrize("script", ["true", "touch /out/x /tmp/y; rm /out/x", "mkfifo /out/pipe"])
def test_nothing_creates_nothing(slot, tmp_path, script):
    slot.sh(script)
    assert not slot.sandbox.collect(tmp_path / "a/b", ["*.txt"])
    assert not slot.sandbox.collect(tmp_path / "a/b")
    assert names(tmp_path) == []


def test_outputs_become_the_nodes_own_plain_files(slot, tmp_path):
    slot.sh(
        "cd /out; mkdir d; echo x >d/f; mkfifo d/p; cp d/f s; chmod 6777 s; ln -s /usr l; chmod 0 d/f d ."
    )
    target = tmp_path / "a/b"
    assert slot.sandbox.collect(target)
    modes = {name: stat.filemode((target / name).lstat().st_mode) for name in names(target)}
    assert modes == {"d": "drwxr-xr-x", "d/f": "-rw-r--r--", "s": "-rwxr-xr-x", "l": "lrwxrwxrwx"}
    assert {(target / name).lstat().st_uid for name in modes} == {os.geteuid()}
    assert slot.sh("ls /out; touch /out/again") == ""


def test_a_killed_tasks_outputs_are_kept_but_never_an_earlier_tasks(slot, tmp_path):
    result = slot.run("sh", "-c", "touch /out/x; echo; sleep 600", on_stdout=lambda _: slot.stop.set())
    assert result.outcome.ending is Ending.STOPPED
    assert slot.sandbox.collect(tmp_path / "first")


def test_a_task_that_never_started_has_no_outputs(slot, tmp_path):
    slot.sh("touch /out/x")
    slot.run("nul\0")
    assert not slot.sandbox.collect(tmp_path / "second")


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        (["*.txt"], "notes.txt"),
        (["**/*.txt"], "lib lib/deep lib/deep/data.txt notes.txt"),
        (["./lib/", "lib/deep/*"], "lib lib/deep lib/deep/data.txt lib/made"),
        (["lib/**"], "lib lib/deep lib/deep/data.txt lib/made"),
        (["l?b/m[a-z]de", "link"], "lib lib/made link"),
    ],
)
def test_globs(open_slot, workdir, tmp_path, globs, expected):
    slot = open_slot(workdir)
    slot.sh("touch lib/made; chmod 0 lib")
    assert slot.sandbox.collect(tmp_path / "target", globs)
    assert names(tmp_path / "target") == expected.split()
    assert slot.sh("cat link lib/deep/data.txt; ls lib") == "notes\ndata\ndeep\n"


def test_a_collected_file_of_the_workdir_is_put_back(open_slot, workdir, tmp_path):
    slot = open_slot(workdir)
    for target in ("first", "second"):
        slot.sh("true")
        assert slot.sandbox.collect(tmp_path / target, ["notes.txt"])


def test_no_link_or_glob_leads_to_the_host(slot, tmp_path):
    host = tmp_path / "host"
    host.mkdir()
    (host / "key").touch(0o600)
    slot.sh(f"ln -s {host} way; ln -s {host}/key key; mkdir d; touch d/planted; ln -s {host} /out/d")
    globs = ["way/*", "**/key", "d/planted", f"{host}/key", "../*", "../../*", ""]
    assert slot.sandbox.collect(tmp_path / "target", globs)
    assert names(tmp_path / "target") == ["d", "key"]
    remove_tree(tmp_path / "target")
    assert names(tmp_path) == ["host", "host/key"]
    assert stat.S_IMODE((host / "key").stat().st_mode) == 0o600


def test_folders_are_joined_and_rvp_out_wins(slot, tmp_path):
    slot.sh("mkdir d /out/d; echo job | tee d/a >d/b; echo out | tee /out/d/b >/out/d/c")
    assert slot.sandbox.collect(tmp_path / "target", ["d"])
    assert [(tmp_path / "target/d" / name).read_text() for name in "abc"] == ["job\n", "out\n", "out\n"]


def test_trees_deeper_than_any_path_are_collected_and_removed(slot, tmp_path):
    script = """
        import os
        for root in ("/job", "/out"):
            os.chdir(root)
            for _ in range(1200):
                os.mkdir("deep"), os.chdir("deep"), os.chmod("..", 0)
    """
    slot.python(script)
    assert slot.sandbox.collect(tmp_path / "target", ["**/absent"])
    remove_tree(tmp_path / "target")
    remove_tree(tmp_path / "target")
    assert names(tmp_path) == []
