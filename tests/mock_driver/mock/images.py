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

INVALID_IMAGE = 200
NO_BINARY_FOR_GPU = 209
LAUNCH_FAILED = 719
ELF = b"\x7fELF"
NUMBA_ARRAY_FIELDS = 7  # numba passes a whole array as this many arguments
NUMBA_ARRAY_DATA_FIELD = 4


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
    """The size of the kernel's section of shared memory in a cubin."""
    table, entry_bytes, count, names_index = struct.unpack_from("<40xQ10xHHH", image)
    headers = [struct.unpack_from("<I20xQQ", image, table + i * entry_bytes) for i in range(count)]
    wanted = f".nv.shared.{symbol}\0".encode()
    names = headers[names_index][1]
    return sum(size for name, _, size in headers if image.startswith(wanted, names + name))


def _code(image):
    """What two builds of one kernel have in common. numba numbers its symbols anew in each process."""
    if image.startswith(ELF):
        return read_cubin(image).text
    return re.sub(rb"//.*|\w*_Z\w+|\s|\0", b"", image)


@cache
def _declarations():
    return list(every_kernel())


class Function:
    """The one kernel of a module."""

    def __init__(self, image, card, context):
        self.image = image
        self.card = card
        self.context = context
        if image.startswith(ELF):
            self._read_cubin()
        else:
            self._read_ptx()
        self.max_dynamic_bytes = (48 << 10) - self.shared_bytes

    def _read_cubin(self):
        flags = int.from_bytes(self.image[48:52], "little")
        arch = flags >> 8 & 0xFF if self.image[8] >= 8 else flags & 0xFF  # it moved in ABI version 8
        if arch // 10 != self.card.cc[0] or arch > self.card.arch:
            raise Refusal(NO_BINARY_FOR_GPU, f"code for sm_{arch} on sm_{self.card.arch}")
        cubin = read_cubin(self.image)
        self.symbol = cubin.symbol
        self.registers = cubin.registers
        self.sizes = cubin.parameter_bytes
        self.shared_bytes = _static_shared_bytes(self.image, self.symbol)
        if arch >= 90:  # there the section takes in what the driver reserves
            self.shared_bytes = max(self.shared_bytes - 1024, 0)

    def _read_ptx(self):
        found = re.search(r"\.entry (\w+)\((.*?)\)", self.image.decode(errors="replace"), re.S)
        if not found:
            raise Refusal(INVALID_IMAGE, "neither a cubin nor PTX")
        self.symbol = found[1]
        self.registers = 32
        self.sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", found[2])]
        self.shared_bytes = sum(map(int, re.findall(rb"\.shared .*?\[(\d+)\]", self.image)))

    @cached_property
    def source(self):
        """The declared kernel that compiles to this very code."""
        if self.symbol in plan().sources:
            return KernelSource(None, "cupy", self.symbol)
        frontend = "numba" if "numba_cuda" in self.symbol else "cupy"
        candidates = [
            build.Build(kernel, backend(frontend), kernel.target(self.card.arch))
            for kernel in _declarations()
            if kernel.name in self.symbol and frontend in kernel.frontends and self.card.arch in kernel.archs
            if backend(frontend).parameter_bytes(kernel) == self.sizes
        ]
        code = _code(self.image)
        # The right one has just been built, so those in the cache come first.
        for candidate in sorted(candidates, key=lambda candidate: not entry(build._key(candidate)).exists()):
            if _code(build.image_of(candidate)) == code:
                return KernelSource(candidate.kernel, frontend, str(candidate.kernel))
        raise Refusal(LAUNCH_FAILED, f"no declared kernel compiles to the code of {self.symbol}")


def template_name(kernel):
    """The name of a declared kernel's template, as "fma.chains"."""
    return f"{kernel.family.lstrip('_')}.{kernel.name}"


@dataclass(frozen=True)
class KernelSource:
    """The source that runs on the host in place of a loaded kernel."""

    kernel: object  # None for one of `Plan.sources`
    frontend: str
    name: str

    def __str__(self):
        return f"{self.name} {self.frontend}"

    @property
    def template_name(self):
        return template_name(self.kernel) if self.kernel else f"user.{self.name}"

    @cached_property
    def library(self):
        if self.kernel is None:
            return emulation.cpp_library(plan().sources[self.name], self.name, plan().sanitize)
        return emulation.library_of(self.kernel, self.frontend, plan().sanitize)

    @cached_property
    def parameters(self):
        """Each parameter's name in the C++ source, its dtype, and its place among the driver's arguments.

        A pointer has no dtype. A user's kernel declares no types, so only its pointers are listed.
        """
        if self.kernel:
            written = _written_parameters((self.kernel.folder / "kernels.cu").read_text(), self.kernel.name)
            kinds = self.kernel.parameters
        else:
            written = _written_parameters(plan().sources[self.name], self.name)
            kinds = ["*" if "*" in text else "" for text in written]
        names = [re.findall(r"\w+", text)[-1] for text in written]
        found = []
        place = 0
        for index, kind in enumerate(kinds):
            name = names[index] if index < len(names) else f"argument{index}"
            if self.frontend == "numba" and kind.endswith("[]"):
                found.append((name, None, place + NUMBA_ARRAY_DATA_FIELD))
                place += NUMBA_ARRAY_FIELDS
                continue
            if kind:
                found.append((name, DTYPES.get(kind), place))
            place += 1
        return found


def _written_parameters(source, name):
    """The text of each parameter of the C++ function `name`."""
    return re.search(rf"void\s+{name}\((.*?)\)", source, re.S)[1].split(",")
