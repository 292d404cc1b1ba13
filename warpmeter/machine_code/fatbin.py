"""Leaving the old architectures out of a fatbin.

cuobjdump 13 gives up on a whole library at the first cubin that CUDA 12.0 to 12.2 made for sm_70.
"""

import re
import struct
from collections.abc import Iterator

FATBIN = b"\x50\xed\x55\xba"  # how one begins
OLDEST_ARCH = 75  # that CUDA 13 knows
_START = FATBIN + struct.pack("<HH", 1, 16)  # with its version and the size of its header
_CUBIN = 2  # a kind of entry


def _entries(content: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The kind, the architecture and the bytes of each entry of each fatbin that lies in a file."""
    for match in re.finditer(re.escape(_START), content):
        (size_bytes,) = struct.unpack_from("<Q", content, match.end())
        at = match.end() + 8
        end = at + size_bytes
        while at < end <= len(content):
            kind, header_bytes, payload_bytes, arch = struct.unpack_from("<H2xIQ12xI", content, at)
            if not header_bytes:
                break
            yield kind, arch, content[at : at + header_bytes + payload_bytes]
            at += header_bytes + payload_bytes


def without_old_archs(content: bytes) -> bytes | None:
    """A fatbin with a file's cubins from `OLDEST_ARCH` on. None unless it has both those and older ones."""
    cubins = [(arch, entry) for kind, arch, entry in _entries(content) if kind == _CUBIN]
    kept = [entry for arch, entry in cubins if arch >= OLDEST_ARCH]
    if not 0 < len(kept) < len(cubins):
        return None
    return _START + struct.pack("<Q", sum(map(len, kept))) + b"".join(kept)
