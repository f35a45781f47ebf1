import errno
import os
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rvp_data import paths
from rvp_data.index import chunk_ids, read_index
from rvp_data.scan import scan
from rvp_data.tree import Tree, manifest_key
from rvp_data.writer import TreeWriter
from rvp_protocol.errors import BadInput, Refused
from tests.data.trees import MIB, SECRET, contents, make, noise, opened, tree_at, upload_of


def new_content(store, before, after):
    old, new = (set(read_index(store, upload_of(store, files).manifest).content) for files in (before, after))
    return new - old


def test_the_same_secret_and_content_give_the_same_manifest_and_another_secret_shares_nothing(store):
    files = {"small": b"small", "large": noise(3 * MIB)}
    mine, theirs = upload_of(store, files), upload_of(store, files, b"t" * 32)
    assert upload_of(store, files) == mine
    ids = [set(chunk_ids(each.manifest, read_index(store, each.manifest))) for each in (mine, theirs)]
    assert not ids[0] & ids[1]


def test_the_secret_opens_any_of_its_manifests_and_a_key_only_its_own(store):
    first, second = upload_of(store, {"a": b"1"}), upload_of(store, {"a": b"2"})
    assert manifest_key(SECRET, read_index(store, first.manifest)) == first.key
    with pytest.raises(Refused, match="does not open"):
        Tree(store, second.manifest, first.key)


@settings(
    derandomize=True,
    max_examples=6,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, 24 * MIB), st.integers(1, MIB))
def test_an_insertion_changes_few_chunks(store, at, size_bytes):
    data = noise(24 * MIB)
    changed = new_content(store, {"f": data}, {"f": data[:at] + noise(size_bytes, 1) + data[at:]})
    assert 0 < sum(chunk.size_bytes for chunk in changed) < 8 * MIB


def test_small_files_share_packs_and_one_more_changes_few_of_them(store):
    files = {f"{number:04}": noise(8000, number) for number in range(2000)}
    assert 5 <= len(new_content(store, {}, files)) <= 30
    assert 1 <= len(new_content(store, files, {"0": b"first", **files})) <= 2


def test_repeated_content_is_stored_once(store):
    large, small = noise(2 * MIB), noise(100_000, 1)
    files = {"a": large, "b": small, "c": large, "d": small}
    upload = upload_of(store, files)
    assert upload.manifest.size_bytes < len(large) + len(small) + 2000
    assert contents(opened(store, upload)) == files


def test_a_large_file_is_streamed_in_and_out(store, tmp_path):
    source = make(tmp_path / "source", {"large": noise(64 * MIB)})
    tracemalloc.start()
    try:
        tree = tree_at(store, source)
        tree.extract(tree.entries, tmp_path / "target")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20 * MIB
    assert (tmp_path / "target/large").read_bytes() == (source / "large").read_bytes()


def test_progress_adds_up_to_the_scanned_size(store, tmp_path):
    scanned, steps = scan(make(tmp_path / "source", {"a": noise(5 * MIB), "b/c": b"c"})), []
    TreeWriter(store, SECRET, steps.append).add_scanned(scanned)
    assert len(steps) > 2
    assert sum(steps) == scanned.size_bytes == 5 * MIB + 1


@pytest.mark.parametrize(
    "path", ["", "/a", "a/", "a//b", ".", "../a", "a/../b", "a\0", "n" * 256, "d/" * 100 + "f", "ddd/" * 600]
)
def test_a_path_that_no_tree_may_hold_is_refused(store, path):
    with pytest.raises(BadInput):
        TreeWriter(store, SECRET).add_bytes(path, b"")


@pytest.mark.parametrize("both", [("a", "a/b"), ("a/b", "a"), ("é", "\udcc3\udca9")])
def test_a_path_is_one_thing(store, both):
    with pytest.raises(BadInput, match="twice"):
        upload_of(store, dict.fromkeys(both, b""))


def test_an_add_that_fails_leaves_the_rest_of_the_tree_usable(store, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "MAX_TREE_BYTES", 10)
    writer = TreeWriter(store, SECRET)
    writer.add_bytes("0/out", b"12345")
    with pytest.raises(BadInput, match="'1/b'"):
        writer.add_path("1", make(tmp_path / "source", {"a": b"123", "b": b"456"}))
    writer.add_bytes("2/out", b"67890")
    tree = opened(store, writer.finish())
    assert [entry.path for entry in tree.entries] == ["0", "0/out", "2", "2/out"]
    assert contents(tree) == {"0/out": b"12345", "2/out": b"67890"}


def test_a_link_given_as_the_source_is_not_followed(store, tmp_path):
    make(tmp_path, {"private/key": b"key", "out": "private"})
    tree = tree_at(store, tmp_path / "out", "out")
    assert [(entry.kind, entry.target) for entry in tree.entries] == [("link", "private")]
    with pytest.raises(BadInput, match="a folder is needed"):
        tree_at(store, tmp_path / "out")


def test_a_folder_swapped_for_a_link_after_the_scan_is_not_read_through(store, tmp_path):
    make(tmp_path, {"private/key": b"key", "out/sub/key": b"own"})
    scanned = scan(tmp_path / "out")
    (tmp_path / "out/sub").rename(tmp_path / "moved")
    make(tmp_path, {"out/sub": "../private"})
    with pytest.raises(BadInput, match="replaced"):
        TreeWriter(store, SECRET).add_scanned(scanned)


def test_a_file_that_vanishes_or_turns_into_a_fifo_is_named(store, tmp_path):
    scanned = scan(make(tmp_path / "source", {"a": b"a"}))
    (tmp_path / "source/a").unlink()
    with pytest.raises(BadInput, match="source/a' does not exist"):
        TreeWriter(store, SECRET).add_scanned(scanned)
    os.mkfifo(tmp_path / "source/a")
    with pytest.raises(BadInput, match="source/a' was replaced"):
        TreeWriter(store, SECRET).add_scanned(scanned)


def test_a_full_store_is_not_blamed_on_the_input(store, tmp_path, monkeypatch):
    def add(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "add", add)
    with pytest.raises(OSError, match="No space"):
        tree_at(store, make(tmp_path / "source", {"large": noise(2 * MIB)}))
