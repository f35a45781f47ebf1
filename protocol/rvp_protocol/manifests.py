"""How messages refer to trees of files. The trees themselves are `rvp_data`'s."""

from typing import Annotated

from msgspec import Meta, Struct

from rvp_protocol.ids import Hash, Key

MAX_TREE_BYTES = 200 << 30


class Manifest(Struct, frozen=True):
    """Enough to fetch and hold a tree, and not enough to read it."""

    id: Hash
    size_bytes: Annotated[int, Meta(ge=0, le=2 * MAX_TREE_BYTES)]
    """What holding all of its chunks takes."""


class Upload(Struct, frozen=True):
    """A tree that a tenant handed to nodes, with the key that opens it."""

    manifest: Manifest
    key: Key
