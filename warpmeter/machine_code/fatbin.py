"""Taking uncompressed cubins out of a library without cuobjdump.

cuobjdump 13 calls a cubin invalid if the device linker of CUDA 12.0 to 12.2 made it. nvdisasm reads it.
"""

import struct
from collections.abc import Iterator

from warpmeter.machine_code.elf import Elf, is_cubin

FATBIN = b"\x50\xed\x55\xba"  # how one begins
_CUBIN = 2  # a kind of entry


def _cubin_entries(fatbins: bytes) -> Iterator[tuple[int, bytes]]:
    """The architecture and the content of each cubin in some fatbins that follow each other."""
    start = fatbins.find(FATBIN)
    while start >= 0:
        header_bytes, size_bytes = struct.unpack_from("<6xHQ", fatbins, start)
        at = start + header_bytes
        end = at + size_bytes
        while at < end:
            kind, entry_header_bytes, content_bytes, arch = struct.unpack_from("<H2xIQ12xI", fatbins, at)
            content_at = at + max(entry_header_bytes, 1)
            at = content_at + content_bytes
            if kind == _CUBIN:
                yield arch, fatbins[content_at:at]
        start = fatbins.find(FATBIN, max(end, start + 1))


def is_debug_information(file: bytes) -> bool:
    """Whether a file was split off a library. It still lists the sections of code, but has none."""
    try:
        sections = Elf(file).sections
    except (struct.error, IndexError, ValueError):
        return False
    return ".nv_fatbin" in sections and not sections[".nv_fatbin"].has_content


def plain_cubins(library: bytes) -> list[tuple[int, bytes]]:
    """Each cubin of a library for Linux, with its architecture. There are none if any is compressed."""
    try:
        cubins = list(_cubin_entries(Elf(library).content(".nv_fatbin")))
    except (struct.error, IndexError, ValueError):
        return []
    return cubins if all(is_cubin(content) for _, content in cubins) else []
