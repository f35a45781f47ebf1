import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from blake3 import blake3

from rvp_data.store import MAX_CHUNK_BYTES, ChunkStore, MissingChunk
from rvp_protocol.errors import Refused

DATA = b"a chunk" * 100
ID = blake3(DATA).digest()


def test_a_chunk_outlives_the_process_that_stored_it(store):
    assert not store.has(ID)
    store.put(ID, DATA)
    assert ChunkStore(store.directory).get(ID) == DATA


def test_an_altered_or_oversized_chunk_is_refused(store):
    with pytest.raises(Refused, match="forged or altered"):
        store.put(ID, DATA + b"!")
    assert not store.has(ID)
    large = bytes(MAX_CHUNK_BYTES + 1)
    with pytest.raises(Refused, match="limit"):
        store.put(blake3(large).digest(), large)


@pytest.mark.parametrize("left", [b"", DATA[:50], bytes(len(DATA))], ids=["empty", "short", "zeros"])
def test_a_chunk_torn_by_a_power_cut_counts_as_missing_and_can_be_stored_again(store, left):
    store.put(ID, DATA)
    (store.directory / ID.hex()).write_bytes(left)
    restarted = ChunkStore(store.directory)
    assert not restarted.has(ID)
    restarted.put(ID, DATA)
    assert restarted.get(ID) == DATA


def test_a_synced_chunk_that_rots_is_removed_when_read(store):
    store.put(ID, DATA)
    store.sync([ID])
    path = store.directory / ID.hex()
    path.chmod(0o600)
    path.write_bytes(DATA[::-1])
    path.chmod(0o400)
    with pytest.raises(MissingChunk, match="damaged"):
        store.get(ID)
    assert not store.has(ID)


def test_sync_waits_for_chunks_and_their_folders_side_by_side_and_only_once(store, monkeypatch):
    ids = [store.add(bytes([number])) for number in range(5)]
    expected = [store.directory, store.directory.parent, *(store.directory / id.hex() for id in ids)]
    together, synced = threading.Barrier(len(expected), timeout=30), []

    def fsync(descriptor):
        synced.append(os.fstat(descriptor).st_ino)
        together.wait()

    monkeypatch.setattr(os, "fsync", fsync)
    store.sync(ids)
    ChunkStore(store.directory).sync(ids)
    assert sorted(synced) == sorted(path.stat().st_ino for path in expected)


def test_sync_does_not_vouch_for_a_missing_chunk(store):
    with pytest.raises(MissingChunk):
        store.sync([ID])


def test_a_full_disk_leaves_nothing_behind(store, monkeypatch):
    def rename(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(OSError, match="No space"):
        store.put(ID, DATA)
    assert not [path for path in store.directory.rglob("*") if path.is_file()]


def test_only_old_drafts_are_cleared_away(store):
    old, fresh = store.directory / "incoming/old", store.directory / "incoming/fresh"
    old.touch()
    fresh.touch()
    os.utime(old, (0, 0))
    ChunkStore(store.directory)
    assert (old.exists(), fresh.exists()) == (False, True)


def test_threads_may_store_and_sync_the_same_chunks(store):
    def work(number):
        id = store.add(bytes([number // 8]) * 1000)
        store.sync([id])
        return store.get(id)[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(80))) == [number // 8 for number in range(80)]
    assert not list((store.directory / "incoming").iterdir())
