"""The kernels of a cubin, with all that is known of them without a disassembler."""

import hashlib
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpmeter.machine_code import elf
from warpmeter.machine_code.elf import Elf
from warpmeter.machine_code.names import name_of, signature_of

RESERVED_SHARED_BYTES = 1024  # of each block, from sm_80 on. From sm_90 on, a linked cubin counts them.
OPCODE_MASK = 0xFFF  # of an instruction's first word
NOP = 0x918  # which pads a function's end
_UNKNOWN_STACK = 0xFFFFFFFF  # of a kernel that recurses


@dataclass(frozen=True, kw_only=True, eq=False)
class BuiltKernel:
    """One kernel's machine code, for one architecture. It includes the functions that the kernel calls."""

    name: str  # as `softmax<1024>`
    signature: str  # with its parameters
    arch: str  # as "sm_90a"
    file: str  # that holds it, relative to its side's folder or wheel
    cubin: Path
    is_linked: bool  # False in an object made with `-rdc`, which lacks the functions of other files
    functions: Mapping[str, int]  # its own symbol and then its callees', each with its index in the cubin
    code_hash: str
    registers: int
    stack_bytes: int  # these two are for each thread
    local_bytes: int
    shared_bytes: int  # for each block
    block_threads: int  # as it declares them, or 0
    parameter_count: int
    instructions: int
    opcodes: Mapping[int, int]  # how many instructions have each; empty before sm_70

    @property
    def arch_number(self) -> int:
        return arch_number(self.arch)

    @property
    def identity(self) -> tuple[object, ...]:
        """What two kernels of one name share if they are identical."""
        return self.arch, self.code_hash, self.resources

    @property
    def resources(self) -> tuple[int, ...]:
        return self.registers, self.stack_bytes, self.local_bytes, self.shared_bytes, self.block_threads


def arch_number(arch: str) -> int:
    """The 90 of "sm_90a"."""
    return int(arch.removeprefix("sm_").rstrip("af"))


class OpcodeSamples:
    """One instruction for each opcode of each architecture, from which a disassembler can name them all."""

    def __init__(self) -> None:
        self.by_arch: dict[str, dict[int, bytes]] = {}

    def count(self, arch: str, text: bytes) -> dict[int, int]:
        """Count the opcodes in some code, and keep a sample of each one that is new."""
        words = np.frombuffer(text, "<u8")[::2] & OPCODE_MASK
        opcodes, firsts, counts = np.unique(words, return_index=True, return_counts=True)
        samples = self.by_arch.setdefault(arch, {})
        for opcode, first in zip(opcodes.tolist(), firsts.tolist(), strict=True):
            if opcode not in samples:
                samples[opcode] = text[first * elf.INSTRUCTION_BYTES : (first + 1) * elf.INSTRUCTION_BYTES]
        counted = dict(zip(opcodes.tolist(), counts.tolist(), strict=True))
        counted.pop(NOP, None)
        return counted


class _Cubin:
    """Reads the kernels of one cubin."""

    def __init__(self, path: Path, arch: str) -> None:
        self.path = path
        self.arch = arch
        self.elf = Elf(path.read_bytes())
        self.functions = {
            index: symbol
            for index, symbol in enumerate(self.elf.symbols)
            if symbol.is_function and f".text.{symbol.name}" in self.elf.sections
        }
        self.registers = self.elf.by_function(elf.REGISTERS)
        self.frame_bytes = self.elf.by_function(elf.FRAME_SIZE)
        self.stack_bytes = self.elf.by_function(elf.MIN_STACK_SIZE)

    def with_callees(self, index: int) -> list[int]:
        """A function and all that it calls. With `-rdc`, those are not part of its own code."""
        found = [index]
        for caller in found:
            for _, callee in sorted(self.elf.references(f".text.{self.functions[caller].name}")):
                if callee in self.functions and callee not in found and not self.functions[callee].is_kernel:
                    found.append(callee)
        return found

    def roots(self) -> Iterator[list[int]]:
        """Each kernel with its callees, and each function of an unlinked object that is left for another."""
        kernels = [self.with_callees(index) for index, symbol in self.functions.items() if symbol.is_kernel]
        yield from kernels
        if self.elf.is_linked:
            return
        called = {index for indices in kernels for index in indices}
        for index, symbol in self.functions.items():
            if index not in called and not symbol.name.startswith(elf.HELPER_PREFIX):
                yield self.with_callees(index)

    def _stack_bytes(self, indices: list[int]) -> int:
        """The stack that the linker has worked out, or else the sum of the functions' frames."""
        linked = self.stack_bytes.get(indices[0], _UNKNOWN_STACK)
        if self.elf.is_linked and linked != _UNKNOWN_STACK:
            return linked
        return sum(self.frame_bytes.get(index, 0) for index in indices)

    def _shared_bytes(self, symbol: str) -> int:
        size_bytes = self.elf.size_bytes(f".nv.shared.{symbol}")
        if self.elf.is_linked and arch_number(self.arch) >= 90:
            return max(size_bytes - RESERVED_SHARED_BYTES, 0)
        return size_bytes

    def _block_threads(self, symbol: str) -> int:
        for kind in (elf.REQUIRED_THREADS, elf.MAX_THREADS):
            for payload in self.elf.attributes(f".nv.info.{symbol}", kind):
                return int(math.prod(struct.unpack("<III", payload)))
        return 0

    def kernel(
        self, indices: list[int], file: str, dynamic_bytes: int, samples: OpcodeSamples
    ) -> BuiltKernel:
        functions = {self.functions[index].name: index for index in indices}
        symbol = self.functions[indices[0]].name
        text = b"".join(self.elf.content(f".text.{name}") for name in functions)
        if arch_number(self.arch) >= 70:
            opcodes = samples.count(self.arch, text)
            instructions = sum(opcodes.values())
        else:
            opcodes = {}
            instructions = len(text) // 32 * 3  # three of 8 bytes share a control word
        return BuiltKernel(
            name=name_of(symbol),
            signature=signature_of(symbol),
            arch=self.arch,
            file=file,
            cubin=self.path,
            is_linked=self.elf.is_linked,
            functions=functions,
            code_hash=hashlib.sha256(text).hexdigest()[:16],
            registers=max(self.registers.get(index, 0) for index in indices),
            stack_bytes=self._stack_bytes(indices),
            local_bytes=self.elf.size_bytes(f".nv.local.{symbol}"),
            shared_bytes=self._shared_bytes(symbol) + dynamic_bytes,
            block_threads=self._block_threads(symbol),
            parameter_count=len(list(self.elf.attributes(f".nv.info.{symbol}", elf.PARAMETER))),
            instructions=instructions,
            opcodes=opcodes,
        )


def read_kernels(
    path: Path, *, arch: str, file: str, dynamic_shared_bytes: int, samples: OpcodeSamples
) -> list[BuiltKernel]:
    """The kernels of the cubin at `path`, which came from `file`."""
    cubin = _Cubin(path, arch)
    return [cubin.kernel(indices, file, dynamic_shared_bytes, samples) for indices in cubin.roots()]
