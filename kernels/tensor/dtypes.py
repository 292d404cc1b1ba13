"""The tensor cores' types: how each holds a number, and what multiplies it on which GPU."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpmeter.hardware.devices import Gpu
from warpmeter.workload import Unit, Unsupported

PLAIN_TURING = r"GTX 16\d\d|\bT(400|500|550|600|1000|1200|2000)\b|MX[45]50"  # these have no tensor cores
TURING, FROM_AMPERE = range(75, 80), range(80, 1000)
TCGEN05 = ("10.0", "10.3", "11.0")  # whose peak needs an instruction that we have no kernel for


class Sass(NamedTuple):
    """What one `mma.sync` of the kernel must compile to."""

    opcode: str
    times: int = 1
    arch_specific: bool = False


class Gemm(NamedTuple):
    """How cuBLAS multiplies a type."""

    operand: int  # a cudaDataType
    result: str  # the row in whose form the product comes; empty for int32
    compute: int  # a cublasComputeType_t
    light: bool = False  # only cuBLASLt has it


@dataclass(frozen=True)
class TensorType:
    bits: int
    exponent_bits: int  # 0 for an integer
    first_arch: int  # whose tensor cores have it
    mma: Mapping[Collection[int], Sass] = field(default_factory=dict)  # by architectures
    wgmma: str = ""  # its opcode on Hopper
    gemm: Gemm | None = None

    @property
    def word_bits(self) -> int:
        """Of a register of operands, and of a sum."""
        return max(self.bits, 32)

    @property
    def depth(self) -> int:
        """How many products one instruction adds to each sum."""
        return 8 * self.word_bits // self.bits

    @property
    def sums(self) -> np.dtype[Any]:
        return np.dtype(f"{'f' if self.exponent_bits else 'i'}{self.word_bits // 8}")

    @property
    def unit(self) -> Unit:
        return "GFLOP/s" if self.exponent_bits else "GOP/s"

    def _pack(self, codes: NDArray[np.uint64]) -> NDArray[Any]:
        shifts = np.arange(0, self.word_bits, self.bits, dtype=np.uint64)
        return np.asarray((codes.reshape(-1, len(shifts)) << shifts).sum(axis=1), f"u{self.word_bits // 8}")

    def words(self, numbers: ArrayLike) -> NDArray[Any]:
        """Numbers that the type holds exactly, packed into words."""
        values = np.ravel(numbers).astype(np.float64)
        if not self.exponent_bits:
            return self._pack((values % (1 << self.bits)).astype(np.uint64))
        fraction, exponent = np.frexp(np.abs(values))
        fraction_bits, bias = self.bits - 1 - self.exponent_bits, (1 << self.exponent_bits - 1) - 1
        size = np.where(values, (exponent + bias - 2 + 2 * fraction) * 2.0**fraction_bits, 0)
        return self._pack(size.astype(np.uint64) | (values < 0).astype(np.uint64) << np.uint64(self.bits - 1))

    def word_of(self, number: float) -> int:
        return int(self.words(np.full(self.word_bits // self.bits, number))[0])

    def random_bits(self, zeros: bool) -> tuple[int, int]:
        """The bits kept and those set that make random words into operands. Floats are of size 0.5 to 1."""
        every = (1 << self.word_bits) - 1
        if zeros or self.exponent_bits < 3:  # every integer is finite, and every fp4
            return 0 if zeros else every, 0
        return every & ~(self.word_of(1) | self.word_of(2)), self.word_of(0.5)


# A new type is a row here, its PTX in `ptx.cuh`, and a column of peaks in `architectures.csv`. fp8 has no
# `mma.sync` for sm_90 and sm_100, where ptxas emulates it. Other GPUs accept fp64 too, and crawl.
TYPES = {
    "fp16": TensorType(
        16, 5, 70, {TURING: Sass("HMMA", 2), FROM_AMPERE: Sass("HMMA")}, "HGMMA", Gemm(2, "fp16", 68)
    ),
    "bf16": TensorType(16, 8, 80, {FROM_AMPERE: Sass("HMMA.BF16")}, "HGMMA.BF16", Gemm(14, "bf16", 68)),
    "tf32": TensorType(32, 8, 80, {FROM_AMPERE: Sass("HMMA.TF32")}, "HGMMA.TF32", Gemm(0, "tf32", 77)),
    "int8": TensorType(
        8, 0, 75, {TURING: Sass("IMMA", 4), FROM_AMPERE: Sass("IMMA")}, "IGMMA", Gemm(3, "", 72)
    ),
    "fp8": TensorType(
        8, 4, 89, {(89, 120, 121): Sass("QMMA.E4M3")}, "QGMMA.E4M3", Gemm(28, "bf16", 68, light=True)
    ),
    "fp4": TensorType(4, 2, 100, {(120, 121): Sass("OMMA.SF.E2M1", arch_specific=True)}),
    "fp64": TensorType(64, 11, 80, {(80, 100): Sass("DMMA", 4), (90,): Sass("DMMA.16x8x8")}),
}


def has(gpu: Gpu, dtype: str) -> bool:
    return gpu.arch >= TYPES[dtype].first_arch and not re.search(PLAIN_TURING, gpu.name)


def on(gpu: Gpu, dtype: str) -> TensorType:
    """The type, if this GPU's tensor cores have it. Raises `Unsupported`."""
    if not has(gpu, dtype):
        raise Unsupported(f"this GPU has no tensor cores for {dtype}")
    return TYPES[dtype]
