"""Tokens and invites are random, and only their hashes are stored."""

from blake3 import blake3


def hash_secret(secret: bytes) -> str:
    return blake3(secret, derive_key_context="rvp tracker 1 secret").hexdigest()
