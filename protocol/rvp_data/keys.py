"""How keys derive from a secret and the content, and how chunks are encrypted under them.

Every key is a keyed hash of all that it encrypts. So a key and a nonce never meet two different texts,
nonces can be counters, and the same secret and content give the same chunks.
"""

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rvp_data.index import Index
from rvp_protocol.errors import Refused
from rvp_protocol.ids import Hash, Key

TAG_BYTES = 16
"""What encryption adds to a chunk."""

Plain = bytes | bytearray | memoryview


def _derive(secret: Key, purpose: str, data: Plain) -> bytes:
    subkey = blake3(secret, derive_key_context=f"rvp data 1 {purpose}").digest()
    return blake3(data, key=subkey).digest()


def chunk_key(secret: Key, plain: Plain) -> Key:
    return _derive(secret, "chunk key", plain)


def listing_salt(secret: Key, listing: Plain) -> Hash:
    return _derive(secret, "salt", listing)


def salted_key(secret: Key, salt: Hash) -> Key:
    return _derive(secret, "manifest key", salt)


def manifest_key(secret: Key, index: Index) -> Key:
    """The key that opens this manifest, and no other, for the owner of the secret that wrote it."""
    return salted_key(secret, index.salt)


def cutting_seed(secret: Key) -> int:
    """Moves the cuts, so that a well-known file's chunks have other sizes under each secret."""
    return int.from_bytes(_derive(secret, "cuts", b"")[:7])


def encrypt(key: Key, plain: Plain, position: int = 0) -> bytes:
    return AESGCM(key).encrypt(position.to_bytes(12), plain, None)


def decrypt(key: Key, data: bytes, position: int = 0) -> bytes:
    try:
        return AESGCM(key).decrypt(position.to_bytes(12), data, None)
    except InvalidTag:
        raise Refused("A chunk does not open: the key is another manifest's, or it was forged.") from None
