"""A manifest's index: the one chunk that is not encrypted, so that a holder can hold what it can't read."""

from typing import Annotated

from msgspec import Meta, Struct

from rvp_data.store import MAX_CHUNK_BYTES, ChunkSink, ChunkStore
from rvp_protocol import wire
from rvp_protocol.errors import BadInput, Refused
from rvp_protocol.ids import Hash
from rvp_protocol.manifests import Manifest

MAX_CHUNKS = 200_000
"""At 40 bytes each, this many fit in an index that is itself one chunk."""
MAX_LISTING_CHUNKS = 128


class ChunkRef(Struct, frozen=True, array_like=True, gc=False):
    id: Hash
    size_bytes: Annotated[int, Meta(ge=1, le=MAX_CHUNK_BYTES)]


class Index(Struct, frozen=True):
    salt: Hash
    """With the writer's secret, it gives the manifest's key."""
    listing: Annotated[tuple[ChunkRef, ...], Meta(min_length=1, max_length=MAX_LISTING_CHUNKS)]
    content: Annotated[tuple[ChunkRef, ...], Meta(max_length=MAX_CHUNKS)]

    @property
    def chunks(self) -> tuple[ChunkRef, ...]:
        return self.listing + self.content


def write_index(store: ChunkSink, index: Index) -> Manifest:
    data = wire.encode(index)
    return Manifest(store.add(data), len(data) + sum(chunk.size_bytes for chunk in index.chunks))


def read_index(store: ChunkStore, manifest: Manifest) -> Index:
    """Needs only the chunk `manifest.id`. Whoever fetches the rest must hold each to its listed size."""
    data = store.get(manifest.id)
    name = manifest.id.hex()[:12]
    try:
        index = wire.decode(data, Index)
    except BadInput as error:
        raise Refused(f"Manifest {name} has no valid index. {error}") from None
    chunks = index.chunks
    size_bytes = len(data) + sum(chunk.size_bytes for chunk in chunks)
    if size_bytes != manifest.size_bytes:
        raise Refused(f"Manifest {name} claims {manifest.size_bytes:,} bytes, but lists {size_bytes:,}.")
    if len({chunk.id for chunk in chunks}) < len(chunks):
        raise Refused(f"Manifest {name} lists a chunk twice.")
    return index


def chunk_ids(manifest: Manifest, index: Index) -> list[Hash]:
    """Every chunk, in the order that a reader needs them: index, listing, content."""
    return [manifest.id, *(chunk.id for chunk in index.chunks)]
