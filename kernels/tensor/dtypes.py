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
TURING = range(75, 80)
FROM_AMPERE = range(80, 1000)
# The compute capabilities whose peak needs `tcgen05`, for which we have no kernel.
TCGEN05 = ("10.0", "10.3", "11.0")


class Sass(NamedTuple):
    """What one `mma.sync` of the kernel must compile to."""

    opcode: str
    times: int = 1
    arch_specific: bool = False


class Gemm(NamedTuple):
    """How cuBLAS multiplies a type."""

    operand: int  # a cudaDataType
    result: str  # the type of the product, as a key of `TYPES`; empty for int32
    compute: int  # a cublasComputeType_t
    needs_lt: bool = False  # whether only cuBLASLt has it


@dataclass(frozen=True)
class TensorType:
    """A type of operand, and the instructions and library calls that multiply it."""

    bits: int
    exponent_bits: int  # 0 for an integer
    first_arch: int  # the first whose tensor cores have it
    mma: Mapping[Collection[int], Sass] = field(default_factory=dict)  # by architectures
    wgmma: str = ""  # its opcode on Hopper
    gemm: Gemm | None = None

    @property
    def word_bits(self) -> int:
        """The bits in a register of operands, and in a sum."""
        return max(self.bits, 32)

    @property
    def depth(self) -> int:
        """How many products one instruction adds to each sum."""
        return 8 * self.word_bits // self.bits

    @property
    def sums(self) -> np.dtype[Any]:
        """The NumPy type of the sums."""
        kind = "f" if self.exponent_bits else "i"
        return np.dtype(f"{kind}{self.word_bits // 8}")

    @property
    def unit(self) -> Unit:
        return "GFLOP/s" if self.exponent_bits else "GOP/s"

    def _pack(self, codes: NDArray[np.uint64]) -> NDArray[Any]:
        """Pack the bit patterns of numbers into words, the first in the lowest bits."""
        shifts = np.arange(0, self.word_bits, self.bits, dtype=np.uint64)
        return np.asarray((codes.reshape(-1, len(shifts)) << shifts).sum(axis=1), f"u{self.word_bits // 8}")

    def words(self, numbers: ArrayLike) -> NDArray[Any]:
        """Numbers that the type holds exactly, packed into words."""
        values = np.ravel(numbers).astype(np.float64)
        if not self.exponent_bits:
            return self._pack((values % (1 << self.bits)).astype(np.uint64))
        fraction, exponent = np.frexp(np.abs(values))
        fraction_bits = self.bits - 1 - self.exponent_bits
        bias = (1 << (self.exponent_bits - 1)) - 1
        magnitude = np.where(values, (exponent + bias - 2 + 2 * fraction) * 2.0**fraction_bits, 0)
        sign = (values < 0).astype(np.uint64) << np.uint64(self.bits - 1)
        return self._pack(magnitude.astype(np.uint64) | sign)

    def word_of(self, number: float) -> int:
        """A word that is full of this number."""
        return int(self.words(np.full(self.word_bits // self.bits, number))[0])

    def random_bits(self, zeros: bool) -> tuple[int, int]:
        """The bits to keep and the bits to set that make random words into operands.

        Floats come out of size 0.5 to 1.
        """
        if zeros:
            return 0, 0
        all_bits = (1 << self.word_bits) - 1
        if self.exponent_bits < 3:  # every integer is finite, and every fp4
            return all_bits, 0
        exponent_mask = self.word_of(1) | self.word_of(2)
        return all_bits & ~exponent_mask, self.word_of(0.5)


# A new type is an entry here, its PTX in `ptx.cuh`, and a column of peaks in `architectures.csv`. fp8 has no
# `mma.sync` for sm_90 and sm_100, where ptxas emulates it. Other GPUs accept fp64 too, and crawl.
TYPES = {
    "fp16": TensorType(
        bits=16,
        exponent_bits=5,
        first_arch=70,
        mma={TURING: Sass("HMMA", times=2), FROM_AMPERE: Sass("HMMA")},
        wgmma="HGMMA",
        gemm=Gemm(operand=2, result="fp16", compute=68),
    ),
    "bf16": TensorType(
        bits=16,
        exponent_bits=8,
        first_arch=80,
        mma={FROM_AMPERE: Sass("HMMA.BF16")},
        wgmma="HGMMA.BF16",
        gemm=Gemm(operand=14, result="bf16", compute=68),
    ),
    "tf32": TensorType(
        bits=32,
        exponent_bits=8,
        first_arch=80,
        mma={FROM_AMPERE: Sass("HMMA.TF32")},
        wgmma="HGMMA.TF32",
        gemm=Gemm(operand=0, result="tf32", compute=77),
    ),
    "int8": TensorType(
        bits=8,
        exponent_bits=0,
        first_arch=75,
        mma={TURING: Sass("IMMA", times=4), FROM_AMPERE: Sass("IMMA")},
        wgmma="IGMMA",
        gemm=Gemm(operand=3, result="", compute=72),
    ),
    "fp8": TensorType(
        bits=8,
        exponent_bits=4,
        first_arch=89,
        mma={(89, 120, 121): Sass("QMMA.E4M3")},
        wgmma="QGMMA.E4M3",
        gemm=Gemm(operand=28, result="bf16", compute=68, needs_lt=True),
    ),
    "fp4": TensorType(
        bits=4,
        exponent_bits=2,
        first_arch=100,
        mma={(120, 121): Sass("OMMA.SF.E2M1", arch_specific=True)},
    ),
    "fp64": TensorType(
        bits=64,
        exponent_bits=11,
        first_arch=80,
        mma={(80, 100): Sass("DMMA", times=4), (90,): Sass("DMMA.16x8x8")},
    ),
}


def has(gpu: Gpu, dtype: str) -> bool:
    """Whether this GPU has tensor cores for the type."""
    return gpu.arch >= TYPES[dtype].first_arch and not re.search(PLAIN_TURING, gpu.name)


def require(gpu: Gpu, dtype: str) -> TensorType:
    """The type, if this GPU's tensor cores have it. Raises `Unsupported`."""
    if not has(gpu, dtype):
        raise Unsupported(f"this GPU has no tensor cores for {dtype}")
    return TYPES[dtype]
