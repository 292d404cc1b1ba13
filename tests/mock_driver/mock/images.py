"""What a loaded module holds, and which kernel's source stands for it on the host."""

import ctypes
import re
import struct
from dataclasses import dataclass
from functools import cache, cached_property

from tests import emulation
from tests.mock_driver.mock import Refusal, plan
from warpmeter.cache import entry
from warpmeter.kernels._cuda import build
from warpmeter.kernels._cuda.backends import backend
from warpmeter.kernels._cuda.kernel import DTYPES, every_kernel
from warpmeter.kernels._cuda.sass import read_cubin

INVALID_IMAGE, NO_BINARY_FOR_GPU, LAUNCH_FAILED = 200, 209, 719
ELF = b"\x7fELF"


def read_image(address):
    """The cubin or PTX at this address. The driver is not told its length."""
    if ctypes.string_at(address, 4) != ELF:
        return ctypes.string_at(address)
    programs, sections, program_bytes, program_count, section_bytes, section_count = struct.unpack_from(
        "<32xQQ6xHHHH", ctypes.string_at(address, 64)
    )
    ends = programs + program_bytes * program_count, sections + section_bytes * section_count
    return ctypes.string_at(address, max(ends))


def _static_shared_bytes(image, symbol):
    table, entry_bytes, count, names_index = struct.unpack_from("<40xQ10xHHH", image)
    headers = [struct.unpack_from("<I20xQQ", image, table + i * entry_bytes) for i in range(count)]
    wanted, names = f".nv.shared.{symbol}\0".encode(), headers[names_index][1]
    return sum(size for name, _, size in headers if image.startswith(wanted, names + name))


def _code(image):
    """What two builds of one kernel have in common. numba numbers its symbols anew in each process."""
    return read_cubin(image).text if image.startswith(ELF) else re.sub(rb"//.*|\w*_Z\w+|\s|\0", b"", image)


@cache
def _declarations():
    return list(every_kernel())


class Function:
    """The one kernel of a module."""

    def __init__(self, image, card):
        self.image, self.card = image, card
        if image.startswith(ELF):
            flags = int.from_bytes(image[48:52], "little")
            arch = flags >> 8 & 0xFF if image[8] >= 8 else flags & 0xFF  # it moved in ABI version 8
            if arch // 10 != card.cc[0] or arch > card.arch:
                raise Refusal(NO_BINARY_FOR_GPU, f"code for sm_{arch} on sm_{card.arch}")
            cubin = read_cubin(image)
            self.symbol, self.registers, self.sizes = cubin.symbol, cubin.registers, cubin.parameter_bytes
            # From sm_90 on, the section takes in what the driver reserves.
            self.shared_bytes = max(_static_shared_bytes(image, self.symbol) - 1024 * (arch >= 90), 0)
        elif found := re.search(r"\.entry (\w+)\((.*?)\)", image.decode(errors="replace"), re.S):
            self.symbol, self.registers = found[1], 32
            self.sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", found[2])]
            self.shared_bytes = sum(map(int, re.findall(rb"\.shared .*?\[(\d+)\]", image)))
        else:
            raise Refusal(INVALID_IMAGE, "neither a cubin nor PTX")
        self.max_dynamic_bytes = (48 << 10) - self.shared_bytes

    @cached_property
    def route(self):
        """The declared kernel that compiles to this very code."""
        if self.symbol in plan().sources:
            return Route(None, "cupy", self.symbol)
        frontend = "numba" if "numba_cuda" in self.symbol else "cupy"
        candidates = [
            build.Build(kernel, backend(frontend), kernel.target(self.card.arch))
            for kernel in _declarations()
            if kernel.name in self.symbol and frontend in kernel.frontends and self.card.arch in kernel.archs
            if backend(frontend).parameter_bytes(kernel) == self.sizes
        ]
        code = _code(self.image)
        for candidate in sorted(candidates, key=lambda candidate: not entry(build._key(candidate)).exists()):
            if _code(build.image_of(candidate)) == code:
                return Route(candidate.kernel, frontend, str(candidate.kernel))
        raise Refusal(LAUNCH_FAILED, f"no declared kernel compiles to the code of {self.symbol}")


@dataclass(frozen=True)
class Route:
    kernel: object  # None for one of the plan's own sources
    frontend: str
    name: str

    def __str__(self):
        return f"{self.name} {self.frontend}"

    @cached_property
    def library(self):
        if self.kernel is None:
            return emulation.cpp_library(plan().sources[self.name], self.name, plan().sanitize)
        return emulation.library_of(self.kernel, self.frontend, plan().sanitize)

    @cached_property
    def parameters(self):
        """Each parameter's name in the C++ source, its declared type, and its place among the driver's."""
        source = (self.kernel.folder / "kernels.cu").read_text() if self.kernel else plan().sources[self.name]
        name = self.kernel.name if self.kernel else self.name
        written = re.search(rf"void\s+{name}\((.*?)\)", source, re.S)[1].split(",")
        names = [re.findall(r"\w+", text)[-1] for text in written]
        kinds = self.kernel.parameters if self.kernel else ["*" if "*" in text else "" for text in written]
        found, place = [], 0
        for index, kind in enumerate(kinds):
            whole_array = self.frontend == "numba" and kind.endswith("[]")
            if kind:
                name = names[index] if index < len(names) else f"argument{index}"
                found.append((name, DTYPES.get(kind), place + 4 * whole_array))
            place += 7 if whole_array else 1
        return found
