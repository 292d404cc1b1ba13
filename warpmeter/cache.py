"""Compiled code and its audits, kept on disk under a hash of everything that made them.

What is read from here is run. The checksum finds damage, and is no defence against whoever can write there.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir

from warpmeter.atomic import write_atomically

Key = Sequence[str | bytes]


def digest(parts: Key) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:32]


@cache
def source_digest(*files: Path) -> str:
    return digest([file.read_bytes() for file in files])


def entry(key: Key) -> Path:
    """Where the bytes for this key are, or will be."""
    folder = os.environ.get("WARPMETER_CACHE") or user_cache_dir("warpmeter", appauthor=False)
    return Path(folder, digest(key))


def _checksum(path: Path, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(4)


def fetch(key: Key) -> bytes | None:
    """What was stored under `key`; None if there is nothing, or if it fails the checksum that ends it."""
    with suppress(OSError):
        path = entry(key)
        stored = path.read_bytes()
        if stored[-4:] == _checksum(path, stored[:-4]):
            return stored[:-4]
    return None


def store(key: Key, content: bytes) -> bytes:
    """Keep `content`, and return it. A cache that cannot be written only costs time."""
    with suppress(OSError):
        path = entry(key)
        write_atomically(path, content + _checksum(path, content), sync=False)
    return content


def cached(key: Key, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, made only once for each key."""
    return fetch(key) or store(key, make())
