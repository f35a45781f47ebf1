"""Where peers are."""

from typing import Annotated

from msgspec import Meta, Struct

from rvp_protocol.ids import PeerId

Port = Annotated[int, Meta(ge=1, le=65535)]


class Address(Struct, frozen=True):
    host: Annotated[str, Meta(min_length=1, max_length=253)]
    """An IPv4 or IPv6 address, or a DNS name."""
    port: Port

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Peer(Struct, frozen=True):
    id: PeerId
    addresses: Annotated[tuple[Address, ...], Meta(max_length=8)] = ()
    """Empty for a peer that can only be reached over a connection that it made."""
