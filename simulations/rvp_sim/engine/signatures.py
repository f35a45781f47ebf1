"""Real Ed25519, with no work done twice.

A signature that a simulated key has just made is known to be good, by its exact bytes. Any other goes
to libsodium, so a forgery fails as it does in production.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from nacl.signing import VerifyKey

from rvp_protocol import signing
from rvp_protocol.signing import Identity, Signed

T = TypeVar("T")

MAX_REMEMBERED = 200_000

_good: set[tuple[bytes, bytes, bytes]] = set()


class RememberedIdentity(Identity):
    def sign(self, message: T) -> Signed[T]:
        signed = super().sign(message)
        if len(_good) >= MAX_REMEMBERED:
            _good.clear()
        _good.add((bytes.fromhex(self.id), signing._covered(type(message), signed.body), signed.signature))
        return signed


class _RememberingKey:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def verify(self, covered: bytes, signature: bytes) -> None:
        if (self._key, covered, signature) not in _good:
            VerifyKey(self._key).verify(covered, signature)
            _good.add((self._key, covered, signature))


@contextmanager
def remembering() -> Iterator[None]:
    before = vars(signing)["VerifyKey"]
    vars(signing)["VerifyKey"] = _RememberingKey
    try:
        yield
    finally:
        vars(signing)["VerifyKey"] = before
        _good.clear()
