"""The GPU's instructions. A new one is an entry of `ROWS`: its kernel, audit, check and benchmarks follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ARCHS = (75, 80, 86, 89, 90, 100, 120)


@dataclass(frozen=True)
class GpuInstruction:
    """One PTX instruction: what it must compile to, what it computes, and its documented rate."""

    ptx: str  # in which %0 is x, %1 is a and %2 is b
    opcode: str  # in the machine code
    dtype: str  # as which NumPy reads the operands
    model: Callable[[Array, Array, Array], Array]  # the results of a warp, from its x, a and b
    # Results a cycle for each SM, by architecture, from table 5 of the CUDA Best Practices Guide.
    documented: Mapping[int, int] = field(default_factory=dict)
    unconfirmed: Sequence[int] = ()  # the architectures for which the copies of that table differ
    a: float = 1  # the operand a; b is always 1
    counts: bool = False  # whether a chain's end shows how many steps it took
    leapfrog: bool = False  # whether two chains feed each other, so that the compiler cannot merge steps
    tolerance: float = 0  # of an approximation
    steps: int = 256  # per iteration; fewer where they would outgrow the instruction cache
    per_step: int = 1  # how many of `opcode` a step compiles to
    since: int = 70  # the first architecture that has it

    @property
    def word(self) -> type[np.uint32 | np.uint64]:
        """The unsigned type of an operand's size, as which the kernel moves it."""
        return np.uint64 if self.dtype == "f8" else np.uint32

    def apply(self, x: Array, a: Array, b: Array) -> Array:
        """Apply the model to words, and return words."""
        with np.errstate(all="ignore"):
            result = self.model(x.view(self.dtype), a.view(self.dtype), b.view(self.dtype))
        return np.asarray(result).view(self.word)

    def documented_on(self, arch: int) -> int:
        """NVIDIA's figure for the results a cycle on each SM; 0 where it states none."""
        return self.documented.get(arch, 0)


def _everywhere(rate: int) -> dict[int, int]:
    return dict.fromkeys(ARCHS, rate)


def _special_function(
    ptx: str, opcode: str, model: Callable[[Array], Array], documented: Mapping[int, int]
) -> GpuInstruction:
    """An approximate fp32 function of x alone."""
    return GpuInstruction(
        ptx, opcode, "f4", model=lambda x, a, b: model(x), documented=documented, tolerance=1e-3, since=75
    )


_LANES = np.arange(32, dtype=np.uint32)
_BITS = np.arange(32, dtype=np.uint32)


def _in_every_lane(value: Any) -> Array:
    return np.full(32, value, np.uint32)


def _high_word_of_product(x: Array, a: Array, _: Array) -> Array:
    return np.asarray((x.astype("u8") * a) >> 32).astype("u4")


def _reversed_bits(x: Array, *_: Array) -> Array:
    bits = (x[:, None] >> _BITS) & 1
    return np.asarray((bits << _BITS[::-1]).sum(axis=1, dtype="u4"))


def _packed_halves(x: Array, a: Array, _: Array) -> Array:
    return np.stack([a, x], axis=1).astype("f2").ravel()


_FP16_RATES = {75: 64, 80: 128, 86: 64, 89: 64, 90: 128, 100: 64, 120: 64}
_FP32_RATES = {75: 64, 80: 64, 86: 128, 89: 128, 90: 128, 100: 128, 120: 128}
_FP64_RATES = {75: 2, 80: 32, 86: 2, 89: 2, 90: 64, 100: 64, 120: 2}
_NEAR_MINUS_1 = -1 - 2**-22

ROWS = {
    "add.s32": GpuInstruction(
        "add.s32 %0, %0, %1;",
        "IADD3|IADD|IMAD.IADD",
        "u4",
        model=lambda x, a, b: x + a,
        documented=_everywhere(128),
        counts=True,
        leapfrog=True,
    ),
    "mul.lo.s32": GpuInstruction(
        "mul.lo.s32 %0, %0, %1;",
        "IMAD",
        "u4",
        model=lambda x, a, b: x * a,
        documented=_everywhere(64),
        a=69069,
        counts=True,
    ),
    "mul.hi.u32": GpuInstruction(
        "mul.hi.u32 %0, %0, %1;", "IMAD.HI", "u4", model=_high_word_of_product, a=69069
    ),
    "mad.lo.s32": GpuInstruction(
        "mad.lo.s32 %0, %0, %1, %2;",
        "IMAD",
        "u4",
        model=lambda x, a, b: x * a + b,
        documented=_everywhere(64),
        a=69069,
        counts=True,
    ),
    "shl.b32": GpuInstruction(
        "shl.b32 %0, %0, %1;", "SHF", "u4", model=lambda x, a, b: x << a, documented=_everywhere(64)
    ),
    "lop3.b32": GpuInstruction(
        "lop3.b32 %0, %0, %1, %2, 0xE8;",
        "LOP3",
        "u4",
        model=lambda x, a, b: (x & a) | (x & b) | (a & b),
        documented=_everywhere(64),
        a=69069,
        leapfrog=True,
    ),
    "min.s32": GpuInstruction(
        "min.s32 %0, %0, %1;",
        "IMNMX|VIMNMX",
        "i4",
        model=lambda x, a, b: np.minimum(x, a),
        documented=_everywhere(64) | {120: 128},
        unconfirmed=[100],
        leapfrog=True,
    ),
    "popc.b32": GpuInstruction(
        "popc.b32 %0, %0;",
        "POPC",
        "u4",
        model=lambda x, a, b: np.bitwise_count(x).astype("u4"),
        documented=_everywhere(16),
    ),
    "bfind.u32": GpuInstruction(
        "bfind.u32 %0, %0;",
        "FLO",
        "u4",
        model=lambda x, a, b: np.frexp(x)[1] - np.int32(1),
        documented=_everywhere(16),
    ),
    "brev.b32": GpuInstruction("brev.b32 %0, %0;", "BREV", "u4", model=_reversed_bits, documented={90: 16}),
    # The chain is the divisor. Of a constant one, the compiler would take the reciprocal before the loop.
    "div.u32": GpuInstruction(
        "div.u32 %0, %1, %0;", "MUFU.RCP", "u4", model=lambda x, a, b: a // x, a=0xFFFFFFFF, steps=32
    ),
    "fma.f16x2": GpuInstruction(
        "fma.rn.f16x2 %0, %0, %1, %2;",
        "HFMA2",
        "f2",
        model=lambda x, a, b: x * a + b,
        documented=_FP16_RATES,
        counts=True,
    ),
    "add.f32": GpuInstruction(
        "add.rn.f32 %0, %0, %1;",
        "FADD",
        "f4",
        model=lambda x, a, b: x + a,
        documented=_FP32_RATES,
        counts=True,
    ),
    "mul.f32": GpuInstruction(
        "mul.rn.f32 %0, %0, %1;",
        "FMUL",
        "f4",
        model=lambda x, a, b: x * a,
        documented=_FP32_RATES,
        a=_NEAR_MINUS_1,
        counts=True,
    ),
    "fma.f32": GpuInstruction(
        "fma.rn.f32 %0, %0, %1, %2;",
        "FFMA",
        "f4",
        model=lambda x, a, b: x * a + b,
        documented=_FP32_RATES,
        counts=True,
    ),
    "div.f32": GpuInstruction(
        "div.rn.f32 %0, %0, %1;",
        "FCHK",
        "f4",
        model=lambda x, a, b: x / a,
        a=_NEAR_MINUS_1,
        counts=True,
        steps=32,
    ),
    "add.f64": GpuInstruction(
        "add.rn.f64 %0, %0, %1;",
        "DADD",
        "f8",
        model=lambda x, a, b: x + a,
        documented=_FP64_RATES,
        counts=True,
    ),
    "fma.f64": GpuInstruction(
        "fma.rn.f64 %0, %0, %1, %2;",
        "DFMA",
        "f8",
        model=lambda x, a, b: x * a + b,
        documented=_FP64_RATES,
        counts=True,
    ),
    # The abs and the neg are free in the machine code. Without them a chain would cancel out, or overflow.
    "rcp.f32": _special_function(
        "abs.f32 %0, %0; rcp.approx.ftz.f32 %0, %0;",
        "MUFU.RCP",
        model=lambda x: 1 / abs(x),
        documented=_everywhere(16),
    ),
    "sqrt.f32": _special_function("sqrt.approx.ftz.f32 %0, %0;", "MUFU.SQRT", model=np.sqrt, documented={}),
    "ex2.f32": _special_function(
        "neg.f32 %0, %0; ex2.approx.ftz.f32 %0, %0;",
        "MUFU.EX2",
        model=lambda x: np.exp2(-x),
        documented=_everywhere(16),
    ),
    "lg2.f32": _special_function(
        "lg2.approx.ftz.f32 %0, %0;", "MUFU.LG2", model=np.log2, documented=_everywhere(16)
    ),
    "sin.f32": _special_function(
        "sin.approx.ftz.f32 %0, %0;", "MUFU.SIN", model=np.sin, documented=_everywhere(16)
    ),
    "tanh.f32": _special_function("tanh.approx.f32 %0, %0;", "MUFU.TANH", model=np.tanh, documented={}),
    "cvt.f32.s32": GpuInstruction(
        "cvt.rn.f32.s32 %0, %0;",
        "I2F|I2FP",
        "i4",
        model=lambda x, a, b: x.astype("f4"),
        documented=_everywhere(64) | {75: 16, 80: 16},
        unconfirmed=[86, 89, 90],
    ),
    "cvt.s32.f32": GpuInstruction(
        "cvt.rzi.s32.f32 %0, %0;",
        "F2I",
        "f4",
        model=lambda x, a, b: x.astype("i4"),
        documented=_everywhere(16),
    ),
    "cvt.f16x2.f32": GpuInstruction(
        "cvt.rn.f16x2.f32 %0, %0, %1;", "F2FP", "f4", model=_packed_halves, since=80
    ),
    "cvt.f32.f64 and back": GpuInstruction(
        "{ .reg .b32 t; cvt.rn.f32.f64 t, %0; cvt.f64.f32 %0, t; }",
        "F2F",
        "f8",
        model=lambda x, a, b: x.astype("f4").astype("f8"),
        documented={75: 1, 80: 8, 86: 1, 89: 1, 90: 8, 100: 8, 120: 1},
        unconfirmed=[100],
        steps=64,
        per_step=2,
    ),
    "shfl.bfly": GpuInstruction(
        "shfl.sync.bfly.b32 %0, %0, 1, 31, 0xFFFFFFFF;",
        "SHFL",
        "u4",
        model=lambda x, a, b: x[_LANES ^ 1],
        documented=_everywhere(32) | {75: 16},
    ),
    # A vote takes a predicate, so each step needs a comparison too. Together they have half the rate of each.
    "setp and vote.ballot": GpuInstruction(
        "{ .reg .pred p; setp.gt.u32 p, %0, %1; vote.sync.ballot.b32 %0, p, 0xFFFFFFFF; }",
        "VOTE|VOTEU",
        "u4",
        model=lambda x, a, b: _in_every_lane(((x > a) << _LANES).sum()),
        documented=_everywhere(32) | {120: 64},
        unconfirmed=[100],
        a=1 << 31,
    ),
    "redux.add": GpuInstruction(
        "redux.sync.add.u32 %0, %0, 0xFFFFFFFF;",
        "REDUX",
        "u4",
        model=lambda x, a, b: _in_every_lane(x.sum(dtype="u4")),
        documented={90: 16},
        since=80,
    ),
}
