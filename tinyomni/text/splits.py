"""The hash that puts a file or a group into a split. It never changes, or samples would change sides."""

import hashlib


def split_hash(name: str) -> float:
    """From 0 to 1."""
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()) / 2**64
