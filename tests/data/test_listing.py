"""Listings that no writer would make, encrypted as a stranger could."""

from contextlib import suppress

import pytest
from blake3 import blake3
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rvp_data import keys
from rvp_data.index import MAX_CHUNKS, ChunkRef
from rvp_data.listing import Entry, Listing, rows_of, write_listing
from rvp_data.store import MAX_CHUNK_BYTES
from rvp_protocol.errors import Refused
from tests.data.trees import MIB, SECRET, contents, layout_of, make, opened

PLAIN = b"0123456789"


def forged(store, entries, pieces=(0,), claimed_bytes=None):
    key = keys.chunk_key(SECRET, PLAIN)
    data = keys.encrypt(key, PLAIN)
    chunk = ChunkRef(store.add(data), claimed_bytes or len(data))
    return opened(store, write_listing(store, SECRET, Listing([key], pieces, rows_of(entries)), [chunk]))


def file(path, **changes):
    return replace(Entry(path, "file", len(PLAIN), hash=blake3(PLAIN).digest()), **changes)


def test_a_sound_listing_made_this_way_opens(store):
    assert contents(forged(store, [file("a")])) == {"a": PLAIN}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([file("../a")], "no path inside"),
        ([file("/a")], "no path inside"),
        ([Entry("..", "folder")], "no path inside"),
        ([file("n" * 256)], "too long"),
        ([Entry("/".join("d" * depth), "folder") for depth in range(1, 102)], "deep"),
        ([Entry("a", "link", target=".."), file("a/b")], "not in a folder"),
        ([file("a"), file("a/b")], "not in a folder"),
        ([Entry("a", "link", target=".."), Entry("a", "folder")], "twice"),
        ([file("b"), file("a")], "out of order"),
        ([Entry("a", "link", target="\0")], "malformed link"),
        ([file("a", hash=b"")], "malformed file"),
        ([file("a", size_bytes=-1)], "malformed"),
        ([file("a", size_bytes=11)], "outside its chunks"),
        ([file("a", offset=1)], "outside its chunks"),
        ([file("a", piece=1)], "outside its chunks"),
    ],
)
def test_a_hostile_listing_is_refused_when_opened(store, entries, cause):
    with pytest.raises(Refused, match=cause):
        forged(store, entries)


def test_a_listing_may_name_only_the_chunks_of_its_index(store):
    with pytest.raises(Refused, match="different chunks"):
        forged(store, [], pieces=[1])


def test_a_small_manifest_cannot_expand_without_bound(store):
    with pytest.raises(Refused, match="pass 200 GiB"):
        forged(store, [file(f"{n:05}", size_bytes=7 * MIB) for n in range(30_000)], [0], MAX_CHUNK_BYTES)
    with pytest.raises(Refused, match="repeats its chunks"):
        forged(store, [], [0] * MAX_CHUNKS, MAX_CHUNK_BYTES)
    with pytest.raises(Refused, match="other files span"):
        forged(store, [file("a", size_bytes=1000), file("b", size_bytes=1000)], [0] * 100)


@pytest.mark.parametrize("lie", [{"hash": bytes(32)}, {"size_bytes": 0}, {"size_bytes": 9}])
def test_a_file_that_differs_from_its_hash_is_not_written(store, tmp_path, lie):
    tree = forged(store, [file("a", **lie)])
    with pytest.raises(Refused, match="listed hash"):
        tree.extract(tree.entries, tmp_path / "target")
    assert layout_of(tmp_path / "target") == {}


def test_a_chunk_of_another_size_than_listed_is_refused(store):
    with pytest.raises(Refused, match="wrong size"):
        contents(forged(store, [file("a")], claimed_bytes=100))


paths = st.sampled_from(["a", "a/b", "a/b/c", "b", "b/a", "a/..", "../outside/a", "a/../../outside/a"])
entries = st.one_of(
    st.builds(file, paths),
    st.builds(file, paths, size_bytes=st.integers(0, 21), offset=st.integers(0, 11), piece=st.integers(0, 2)),
    st.builds(Entry, paths, st.just("folder")),
    st.builds(Entry, paths, st.just("link"), target=st.sampled_from(["../outside", "../outside/a", ".."])),
)


@settings(
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(entries, max_size=3))
def test_no_listing_writes_outside_its_target(store, tmp_path_factory, listed):
    root = make(tmp_path_factory.mktemp("hostile"), {"outside/a": b"a", "target/b": "../outside"})
    with suppress(Refused):
        tree = forged(store, sorted(listed, key=lambda entry: entry.path), [0, 0])
        tree.extract(tree.entries, root / "target")
    around = {path: what for path, what in layout_of(root).items() if not path.startswith("target/")}
    assert around == {"outside": None, "outside/a": b"a", "target": None}
