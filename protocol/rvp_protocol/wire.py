"""Messages as bytes: one byte of version, then msgpack. Unknown fields are ignored."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from pyroaring import BitMap

from rvp_protocol.errors import BadInput

VERSION = 1
MAX_MESSAGE_BYTES = 10 << 20

T = TypeVar("T")


def _pack_tasks(tasks: BitMap) -> bytes:
    """Sets of tasks travel as Roaring bitmaps, in which a range of any length takes a few bytes."""
    tasks.run_optimize()
    return tasks.serialize()


def _unpack_tasks(_: type, data: bytes) -> BitMap:
    if not data:
        raise ValueError("Expected a set of tasks")
    return BitMap.deserialize(data)


_PREFIX = bytes([VERSION])
_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_tasks)


class Message(msgspec.Struct, frozen=True, tag=True, tag_field="is", omit_defaults=True):
    """Carries its class's name, so a receiver can accept a union of messages."""


def encode(value: object) -> bytes:
    buffer = bytearray(_PREFIX)
    _encoder.encode_into(value, buffer, 1)
    return bytes(buffer)


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_unpack_tasks)


def decode_any(data: bytes | bytearray | memoryview, kind: Any) -> Any:
    """As `decode`, for a union of messages, which a type checker does not take for a class."""
    if not data or data[0] != VERSION:
        found = f"version {data[0]}" if data else "no version"
        raise BadInput(f"A message has {found}, and this program reads version {VERSION}. Upgrade RVP.")
    try:
        return _decoder(kind).decode(memoryview(data)[1:])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"A message is malformed: {error}") from None


def decode(data: bytes | bytearray | memoryview, kind: type[T]) -> T:
    value: T = decode_any(data, kind)
    return value
