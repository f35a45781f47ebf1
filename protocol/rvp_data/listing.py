"""A manifest's listing: its files, their hashes, and the keys of their chunks.

The content of a tree is a row of *pieces*, each the plain text of one chunk. A file starts at an offset in
one piece and runs on through the next ones. So small files share a piece, and a large one spans many.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from rvp_data import keys
from rvp_data.index import MAX_CHUNKS, MAX_LISTING_CHUNKS, ChunkRef, Index, write_index
from rvp_data.paths import MAX_ENTRIES, MAX_LINK_BYTES, check_path, parent, shown, to_bytes, to_text
from rvp_data.store import ChunkSink, ChunkStore
from rvp_protocol import wire
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import Key
from rvp_protocol.manifests import MAX_TREE_BYTES, Upload
from rvp_protocol.units import format_size

LISTING_CHUNK_BYTES = 1 << 20
MAX_LISTING_BYTES = MAX_LISTING_CHUNKS * LISTING_CHUNK_BYTES

Kind = Literal["file", "folder", "link"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_Size = Annotated[int, Meta(ge=0, le=MAX_TREE_BYTES)]


class Entry(Struct, frozen=True, gc=False):
    path: str
    """Names joined by '/'. Bytes that are not UTF-8 appear as in `os.fsdecode`."""
    kind: Kind
    size_bytes: int = 0
    executable: bool = False
    hash: bytes = b""
    """Of a file's plain content."""
    piece: int = 0
    offset: int = 0
    target: str = ""
    """Where a link points."""


class Row(Struct, array_like=True, gc=False):
    """An entry as it is stored."""

    path: bytes
    kind: Annotated[int, Meta(ge=0, lt=len(KINDS))]
    size_bytes: _Size
    executable: bool
    hash: bytes
    piece: _Size
    offset: _Size
    target: Annotated[bytes, Meta(max_length=MAX_LINK_BYTES)]


class Listing(Struct):
    keys: Annotated[Sequence[Key], Meta(max_length=MAX_CHUNKS)]
    """One for each chunk of the index's `content`."""
    pieces: Annotated[Sequence[Annotated[int, Meta(ge=0)]], Meta(max_length=MAX_CHUNKS)]
    """Positions in the index's `content`."""
    rows: Annotated[Sequence[Row], Meta(max_length=MAX_ENTRIES)]


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    return [
        Row(
            to_bytes(entry.path),
            KINDS.index(entry.kind),
            entry.size_bytes,
            entry.executable,
            entry.hash,
            entry.piece,
            entry.offset,
            to_bytes(entry.target),
        )
        for entry in entries
    ]


def entries_of(rows: Iterable[Row]) -> list[Entry]:
    """The entries, if they form a tree: each path once, in name order, and each in a folder."""
    entries = []
    folders = {""}
    previous = ""
    for row in rows:
        path, kind = to_text(row.path), KINDS[row.kind]
        check_path(path)
        if path <= previous:
            raise BadInput(f"{shown(path)} is listed twice or out of order.")
        if parent(path) not in folders:
            raise BadInput(f"{shown(path)} is not in a folder.")
        if kind == "folder":
            folders.add(path)
            entry = Entry(path, kind)
        elif kind == "link" and row.target and b"\0" not in row.target:
            entry = Entry(path, kind, target=to_text(row.target))
        elif kind == "file" and len(row.hash) == 32:
            entry = Entry(path, kind, row.size_bytes, row.executable, row.hash, row.piece, row.offset)
        else:
            raise BadInput(f"{shown(path)} is a malformed {kind}.")
        entries.append(entry)
        previous = path
    return entries


def write_listing(store: ChunkSink, secret: Key, listing: Listing, content: Iterable[ChunkRef]) -> Upload:
    """Store the listing and the index, which completes a manifest."""
    plain = memoryview(wire.encode(listing))
    if len(plain) > MAX_LISTING_BYTES:
        raise BadInput(
            f"The list of {len(listing.rows):,} files and folders passes {format_size(MAX_LISTING_BYTES)}. "
            "Split or archive them."
        )
    salt = keys.listing_salt(secret, plain)
    key = keys.salted_key(secret, salt)
    chunks = []
    for position, start in enumerate(range(0, len(plain), LISTING_CHUNK_BYTES)):
        data = keys.encrypt(key, plain[start : start + LISTING_CHUNK_BYTES], position)
        chunks.append(ChunkRef(store.add(data), len(data)))
    return Upload(write_index(store, Index(salt, tuple(chunks), tuple(content))), key)


def read_listing(store: ChunkStore, index: Index, key: Key) -> Listing:
    plain = bytearray()
    for position, chunk in enumerate(index.listing):
        part = keys.decrypt(key, store.get(chunk.id), position)
        if len(part) > LISTING_CHUNK_BYTES or len(part) + keys.TAG_BYTES != chunk.size_bytes:
            raise BadInput("A chunk of its listing has the wrong size.")
        plain += part
    listing = wire.decode(plain, Listing)
    if len(listing.keys) != len(index.content) or max(listing.pieces, default=-1) >= len(index.content):
        raise BadInput("Its listing and its index name different chunks.")
    return listing
