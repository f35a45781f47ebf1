import errno
import os
import subprocess

import pytest

from rvp_data import paths
from rvp_data.scan import scan, scan_workdir
from rvp_protocol.errors import BadInput
from rvp_protocol.manifests import MAX_TREE_BYTES
from tests.data.trees import make


def files_of(scanned):
    return [found.path for found in scanned.found if found.kind == "file"]


def links_of(scanned):
    return {found.path: found.source for found in scanned.found if found.kind == "link"}


def test_a_scan_counts_regular_files_and_does_not_enter_what_it_skips(tmp_path):
    make(tmp_path, {"a": b"12", "b/c": b"345", "link": "a", "skipped/d": b"6"})
    scanned = scan(tmp_path, skip=lambda path, is_folder: is_folder and path == "skipped")
    assert (files_of(scanned), scanned.files, scanned.size_bytes) == (["a", "b/c"], 2, 5)


def test_one_file_keeps_the_name_that_it_was_given_by(tmp_path):
    make(tmp_path, {"blob": b"1", "model.bin": "blob"})
    assert files_of(scan(tmp_path / "model.bin")) == ["model.bin"]


def test_what_cannot_be_read_is_named(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(BadInput, match="absent' does not exist"):
        scan(tmp_path / "absent")
    with pytest.raises(BadInput, match="fifo' is neither"):
        scan(tmp_path / "fifo")

    def scandir(_):  # Modes would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied")

    make(tmp_path, {"locked": None})
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="locked' can't be read: Permission"):
        patch.setattr(os, "scandir", scandir)
        scan(tmp_path / "locked")


def test_links_that_lead_outside_are_followed_only_on_request(tmp_path):
    make(tmp_path, {"else/f": b"f", "else/back": "../in/a", "in/a": b"a", "in/sub/near": "../a"})
    source = make(tmp_path / "in", {"file": "../else/f", "dir": "../else", "far": str(tmp_path / "in/a")})
    assert files_of(scan(source)) == ["a"]
    followed = scan(source, follow_links=True)
    assert files_of(followed) == ["a", "dir/f", "file"]
    assert links_of(followed) == {"dir/back": "../a", "far": "a", "sub/near": "../a"}


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"in/up": ".."}, "loop of links"),
        ({"in/out": "../else", "else/again": "."}, "loop of links"),
        ({"in/out": "../self", "self": "self"}, "loop of links"),
        ({"in/out": "../absent"}, "in/out' does not exist"),
    ],
)
def test_a_link_that_cannot_be_followed_is_refused(tmp_path, layout, cause):
    with pytest.raises(BadInput, match=cause):
        scan(make(tmp_path, layout) / "in", follow_links=True)


def test_a_tree_past_a_limit_is_refused_unread(tmp_path, monkeypatch):
    make(tmp_path, {"sparse/huge": b"", "deep/" + "d/" * 101: None, "many/a": b"", "many/b": b""})
    os.truncate(tmp_path / "sparse/huge", MAX_TREE_BYTES + 1)
    with pytest.raises(BadInput, match="huge' the files pass 200 GiB"):
        scan(tmp_path / "sparse")
    with pytest.raises(BadInput, match="100 folders deep"):
        scan(tmp_path / "deep")
    monkeypatch.setattr(paths, "MAX_ENTRIES", 1)
    with pytest.raises(BadInput, match="over 1 files"):
        scan(tmp_path / "many")


@pytest.mark.parametrize(
    ("top", "nested"),
    [
        (b"*.log\nbuild/\n", b"!keep.log\n/a.py\n"),
        (b"\xef\xbb\xbf*.log\r\n\r\n# note\r\n/build\r\n", b""),
        (b"*\n!*/\n!*.py\n", b""),
        (b"build/*\n!build/keep.log\n", b"build\n"),
        (b"build/**\n!build/keep.log\n", b""),
        (b"build\n", b"!build\n"),
        (b"build/\n!build/keep.log\nsrc/**/a.py\n", b""),
        (b"*.log\n!src/\n", b""),
        (b"*.log\n", b"!build/\n"),
        (b"/*\n!/src/ \n", b"**/\n"),
        (b"src/**/\na.py/\n", b""),
        (b"!\n*.log\nbad\\\n[z-a]\n", b""),
    ],
)
def test_a_workdir_holds_what_git_would_add(tmp_path, top, nested):
    folders, names = ["", "build/", "src/", "src/build/"], ["a.py", "x.log", "keep.log"]
    make(tmp_path, {folder + name: b"" for folder in folders for name in names})
    make(tmp_path, {".gitignore": top, "src/.gitignore": nested})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert files_of(scan_workdir(tmp_path, [])) == sorted(expected)


def test_rvpignore_wins_and_inputs_and_outputs_stay_out(tmp_path):
    make(tmp_path, {".gitignore": b"*.bin", ".rvpignore": b"!model.bin\n.*ignore"})
    make(tmp_path, dict.fromkeys(["model.bin", "other.bin", "main.py", "books/a", "out/b"], b""))
    leave_out = [tmp_path / "out/../books", tmp_path / "out", tmp_path, tmp_path.parent]
    assert files_of(scan_workdir(tmp_path, leave_out)) == ["main.py", "model.bin"]
