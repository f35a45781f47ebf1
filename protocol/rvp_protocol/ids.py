"""Names of things.

Jobs, leases and projects are named `<unique>-<region>-<generation>`. The region says which tracker
answers for the thing, and the generation keeps ids apart across a restore from backup. The unique part
comes first so that a short prefix picks out a job.
"""

from typing import Annotated, NamedTuple

from msgspec import Meta

REGION_PATTERN = r"[a-z][a-z0-9-]{0,31}"

PeerId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
"""A peer's Ed25519 public key, in hex."""

Id = Annotated[str, Meta(pattern=rf"\A[a-z0-9]{{1,32}}-{REGION_PATTERN}-[0-9]{{1,9}}\Z")]

Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
"""A BLAKE3 hash. Chunks and manifests are named by one."""

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
"""A symmetric key, or a secret that keys derive from."""


class Origin(NamedTuple):
    region: str
    generation: int

    def name(self, unique: str | int) -> Id:
        return f"{unique}-{self.region}-{self.generation}"


def origin_of(name: Id) -> Origin:
    region, _, generation = name.partition("-")[2].rpartition("-")
    return Origin(region, int(generation))


def short(peer: PeerId) -> str:
    """Enough of a peer's id for a person to tell it from the others."""
    return peer[:8]
