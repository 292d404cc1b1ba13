"""The parts of a cubin, which is a 64-bit ELF file."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

ELF = b"\x7fELF"  # how such a file begins
HELPER_PREFIX = "__cuda_"  # of the functions that the compiler adds, such as a division's slow path
INSTRUCTION_BYTES = 16  # from sm_70 on

# Attributes in an `.nv.info` section, which cuobjdump calls EIATTR_...
MAX_THREADS = 0x05
REQUIRED_THREADS = 0x10
FRAME_SIZE = 0x11
MIN_STACK_SIZE = 0x12
PARAMETER = 0x17
REGISTERS = 0x2F
_SIZED = 0x04  # the form of an attribute that has a payload

_CUDA_MACHINE = 190
_UNLINKED = 1  # a type of file
_MANY_SECTIONS = 0xFFFF
_NO_CONTENT = 8  # a type of section
_FUNCTION = 2  # these two are types of symbol
_OBJECT = 1
_ENTRY = 0x10  # marks a function as a kernel


class Section(NamedTuple):
    number: int
    has_content: bool
    offset: int
    size_bytes: int


class Symbol(NamedTuple):
    name: str
    is_function: bool
    is_kernel: bool
    is_variable: bool
    section_index: int
    offset: int
    size_bytes: int


def is_cubin(start: bytes) -> bool:
    """Whether a file that begins so is a cubin, and not code for a CPU."""
    return start.startswith(ELF) and int.from_bytes(start[18:20], "little") == _CUDA_MACHINE


def is_cut_short(start: bytes, size_bytes: int) -> bool:
    """Whether a 64-bit ELF file that begins so has lost its end, where the table of its sections is."""
    if not start.startswith(ELF + b"\x02\x01"):
        return False
    if len(start) < 0x40:
        return True
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", start, 0x28)
    return bool(table + entry_bytes * count > size_bytes)


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.index(0, offset)].decode(errors="replace")


class Elf:
    """A cubin's sections and symbols."""

    def __init__(self, image: bytes) -> None:
        self.image = image
        self.is_linked = struct.unpack_from("<H", image, 0x10)[0] != _UNLINKED
        table, entry_bytes, count, names_index = struct.unpack_from("<Q10xHHH", image, 0x28)
        # A file with very many sections has these two numbers in its first section's header.
        large_count, large_names_index = struct.unpack_from("<32xQI", image, table)
        if names_index == _MANY_SECTIONS:
            names_index = large_names_index
        starts = range(table, table + (count or large_count) * entry_bytes, entry_bytes)
        headers = [struct.unpack_from("<II16xQQ", image, start) for start in starts]
        _, _, names_offset, names_bytes = headers[names_index]
        names = image[names_offset : names_offset + names_bytes]
        self.sections = {
            _string(names, name): Section(index, kind != _NO_CONTENT, offset, size_bytes)
            for index, (name, kind, offset, size_bytes) in enumerate(headers)
        }

    def size_bytes(self, name: str) -> int:
        """A section's size, or 0 if there is none. Shared memory has a size, but no content in the file."""
        return self.sections[name].size_bytes if name in self.sections else 0

    def content(self, name: str) -> bytes:
        """A section's content, which is empty if there is none."""
        if name not in self.sections:
            return b""
        _, _, offset, size_bytes = self.sections[name]
        return self.image[offset : offset + size_bytes]

    @cached_property
    def symbols(self) -> list[Symbol]:
        names = self.content(".strtab")
        symbols = []
        for name, info, other, section, offset, size in struct.iter_unpack(
            "<IBBHQQ", self.content(".symtab")
        ):
            is_function = info & 0xF == _FUNCTION
            symbol = Symbol(
                name=_string(names, name),
                is_function=is_function,
                is_kernel=is_function and bool(other & _ENTRY),
                is_variable=info & 0xF == _OBJECT,
                section_index=section,
                offset=offset,
                size_bytes=size,
            )
            symbols.append(symbol)
        return symbols

    def attributes(self, section_name: str, wanted: int) -> Iterator[bytes]:
        """Yield the payload of each attribute of the kind `wanted` in an `.nv.info` section."""
        section = self.content(section_name)
        at = 0
        while at < len(section):
            form, attribute, value = struct.unpack_from("<BBH", section, at)
            size = value if form == _SIZED else 0
            if attribute == wanted:
                yield section[at + 4 : at + 4 + size]
            at += 4 + size

    def by_function(self, wanted: int) -> dict[int, int]:
        """An attribute that each function has, such as `REGISTERS`, by the index of the function's symbol."""
        return dict(struct.unpack("<II", payload) for payload in self.attributes(".nv.info", wanted))

    def references(self, section_name: str) -> Iterator[tuple[int, int]]:
        """Yield each offset in a section at which the loader puts an address, with its symbol's index."""
        yield from struct.iter_unpack("<Q4xI", self.content(f".rel{section_name}"))
        yield from struct.iter_unpack("<Q4xI8x", self.content(f".rela{section_name}"))
