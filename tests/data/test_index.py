import pytest

from rvp_data.index import MAX_CHUNKS, MAX_LISTING_CHUNKS, ChunkRef, Index, chunk_ids, read_index, write_index
from rvp_data.store import MAX_CHUNK_BYTES, ChunkStore
from rvp_protocol.errors import Refused
from rvp_protocol.manifests import Manifest
from tests.data.trees import MIB, contents, noise, opened, upload_of


def test_a_holder_copies_a_tree_that_it_cannot_read(store, tmp_path):
    files = {"marker-name": b"marker-text", "large": noise(4 * MIB)}
    upload = upload_of(store, files)
    holder = ChunkStore(tmp_path / "holder")
    holder.put(upload.manifest.id, store.get(upload.manifest.id))
    ids = chunk_ids(upload.manifest, read_index(holder, upload.manifest))
    for id in ids:
        holder.put(id, store.get(id))
    held = b"".join(map(holder.get, ids))
    assert len(held) == upload.manifest.size_bytes
    assert b"marker" not in held
    assert contents(opened(holder, upload)) == files


def test_a_manifest_that_understates_its_size_is_refused(store):
    manifest = upload_of(store, {"a": b"a"}).manifest
    with pytest.raises(Refused, match="claims"):
        read_index(store, Manifest(manifest.id, manifest.size_bytes - 1))


@pytest.mark.parametrize("data", [b"\x01junk", b"\x02from a later version"])
def test_a_chunk_that_is_no_index_is_refused(store, data):
    with pytest.raises(Refused, match="no valid index"):
        read_index(store, Manifest(store.add(data), len(data)))


def test_a_chunk_is_counted_once(store):
    chunk = ChunkRef(bytes(32), 100)
    with pytest.raises(Refused, match="twice"):
        read_index(store, write_index(store, Index(bytes(32), (chunk,), (chunk,))))


def test_the_largest_index_fits_in_one_chunk(store):
    chunks = tuple(ChunkRef(n.to_bytes(32), MAX_CHUNK_BYTES) for n in range(MAX_LISTING_CHUNKS + MAX_CHUNKS))
    index = Index(bytes(32), chunks[:MAX_LISTING_CHUNKS], chunks[MAX_LISTING_CHUNKS:])
    assert read_index(store, write_index(store, index)) == index
