"""How far a function's values are from the reference's, and how far they may be.

A value's error is its distance from the reference's, as a share of that value or of the array's typical
size, whichever is larger. A sum that happens to cancel is thus held to the size of those that do not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FP32_STEP = 2.0**-23
# The rounding of an fp32 sum grows with the root of its length. No shorter one is assumed, which leaves room
# for approximate functions, and no longer one, since the rounding of fp16 must not fit in.
FEWEST_TERMS = 512
MOST_TERMS = 1 << 18
# A dimension may not be summed over at all, so it counts only up to this length.
LONGEST_DIMENSION = 8192
TF32_TOLERANCE = 3e-3  # for products of operands that were cut to 10 bits, without rounding
# The narrow types are summed in fp32, so they may be off by six steps, and fp8 by one.
TOLERANCES = {"float64": 1e-11, "float128": 1e-11, "float16": 6 * 2.0**-10, "bfloat16": 6 * 2.0**-7}
FP8_TOLERANCES = {"e4m3": 2.0**-3, "e5m2": 2.0**-2}
REAL_TYPES = {"complex64": "float32", "complex128": "float64"}
SMALLEST_FP16 = 2.0**-14  # below which its steps get no finer
TYPICAL_QUANTILE = 0.9
SAMPLED_VALUES = 1 << 16
FEW_VALUES = 16  # too few to show their own typical size
MASK_FACTOR = 100  # a mask is so many times as large as every other value
# The bits of each type's fraction, and the error that a result rounded to a narrower type has at least.
PRECISIONS = {"float32": (23, 2e-5), "float16": (10, 2.0**-10), "bfloat16": (7, 2.0**-7)}


@dataclass(frozen=True)
class Values:
    """An array, copied to the host."""

    data: NDArray[Any]
    dtype: str  # that it had

    @property
    def is_floating(self) -> bool:
        return self.data.dtype.kind in "fc"


def summed_terms(shapes: Sequence[Sequence[int]], output: Values) -> int:
    """How many terms may have been added up for one value of `output`, by the shapes of the arguments."""
    longest = max((length for shape in shapes for length in shape), default=1)
    largest = max(map(math.prod, shapes), default=1)
    return max(min(longest, LONGEST_DIMENSION), largest // max(output.data.size, 1))


def default_tolerance(dtype: str, terms: int = 1) -> float:
    """The error that another order of summing can cause, and a narrower type exceeds. Integers have none."""
    real_type = REAL_TYPES.get(dtype, dtype)
    if real_type == "float32":
        return 8 * FP32_STEP * math.sqrt(min(max(terms, FEWEST_TERMS), MOST_TERMS))
    if real_type.startswith("float8_"):
        return FP8_TOLERANCES.get(real_type.removeprefix("float8_")[:4], 0)
    return TOLERANCES.get(real_type, 0)


def _as_floats(data: NDArray[Any]) -> NDArray[Any]:
    return data.astype(np.result_type(data, np.float32), copy=False)


def _without_mask(sizes: NDArray[Any]) -> NDArray[Any]:
    """Drop from sorted sizes those of values to which a mask such as -1e4 was added."""
    others = sizes[sizes < 0.99 * sizes.max(initial=0)]
    is_mask = others.size >= FEW_VALUES and others[-1] < sizes[-1] / MASK_FACTOR
    return others if is_mask else sizes


def typical_size(outputs: Sequence[Values]) -> float:
    """The size of the larger values in these outputs of the reference.

    Each distinct size counts once, so that zeros do not set the scale.
    """
    samples = []
    for output in outputs:
        flat = output.data.ravel()
        if flat.size > SAMPLED_VALUES:
            flat = flat[np.random.default_rng(0).integers(flat.size, size=SAMPLED_VALUES)]
        samples.append(np.abs(_as_floats(flat)))
    sizes = np.unique(np.concatenate(samples))
    sizes = sizes[np.isfinite(sizes)]
    sizes = _without_mask(sizes)
    least = SMALLEST_FP16 if outputs[0].dtype == "float16" else 0
    if not sizes.size:
        return least
    return max(float(np.quantile(sizes, TYPICAL_QUANTILE, method="lower")), least)


def errors_of(got: Values, wanted: Values, others: Sequence[Values] = ()) -> NDArray[Any]:
    """Each value's error. NaN and infinity have none where both sides agree, and otherwise an infinite one.

    `others` are the reference's outputs for other inputs, which help to tell the typical size.
    """
    is_same = (got.data == wanted.data) | ((got.data != got.data) & (wanted.data != wanted.data))
    if np.all(is_same):
        return np.zeros(())
    if wanted.data.dtype.kind not in "biufc":
        return np.where(is_same, 0, math.inf)
    with np.errstate(all="ignore"):
        sizes = np.maximum(np.abs(_as_floats(wanted.data)), typical_size([wanted, *others]))
        errors = np.abs(_as_floats(got.data) - _as_floats(wanted.data)) / sizes
    errors = np.maximum(errors, np.finfo(errors.dtype).tiny)  # two large integers may be one float
    return np.where(is_same, 0, np.where(np.isnan(errors), math.inf, errors))


def is_like_tf32(got: Values, wanted: Values, error: float) -> bool:
    """Whether TF32 can explain the error. It sums in fp32, so it never rounds a result to 16 bits."""
    if wanted.dtype not in ("float32", "complex64") or error > TF32_TOLERANCE:
        return False
    data = np.real(got.data).astype(np.float32)
    if not np.any(data.view(np.uint32) & 0xFFFF):
        return False
    with np.errstate(all="ignore"):
        return not np.array_equal(data.astype(np.float16), data, equal_nan=True)


def _unused_bits(values: Values) -> int:
    """How many of the last bits of the fraction are 0 in every value."""
    fraction_bits, _ = PRECISIONS[values.dtype]
    words = values.data.astype(np.float32).view(np.uint32)
    used = int(np.bitwise_or.reduce(words, axis=None)) >> (23 - fraction_bits) | 1 << fraction_bits
    return (used & -used).bit_length() - 1


@dataclass
class Rounding:
    """Gathers over several calls whether one output is always rounded to a narrower type than it has.

    The tolerance of a long sum is too wide to show that.
    """

    unused_bits: int = 23  # that were 0 in every value, and not in the reference's
    distinct_values: int = 0
    has_cost_accuracy: bool = False

    def add(self, got: Values, wanted: Values, error: float) -> None:
        if wanted.dtype not in PRECISIONS or got.dtype != wanted.dtype or not error or not self.unused_bits:
            return
        self.unused_bits = min(self.unused_bits, max(_unused_bits(got) - _unused_bits(wanted), 0))
        self.distinct_values += np.unique(got.data.ravel()[:SAMPLED_VALUES]).size
        self.has_cost_accuracy |= error > PRECISIONS[wanted.dtype][1]

    @property
    def is_certain(self) -> bool:
        """Whether chance, which gives it less than once in 2^32, is ruled out."""
        return (
            self.has_cost_accuracy and self.unused_bits >= 2 and self.unused_bits * self.distinct_values > 32
        )


class Difference(NamedTuple):
    """Where an array is furthest from the reference's."""

    got: Values
    wanted: Values
    errors: NDArray[Any]
    tolerance: float

    def __str__(self) -> str:
        index = tuple(map(int, np.unravel_index(self.errors.argmax(), self.errors.shape)))
        where = f" at {list(index)}" if index else ""
        text = f"is {self.got.data[index]!s}{where}, where the reference has {self.wanted.data[index]!s}"
        if np.isfinite(self.errors[index]) and (self.wanted.is_floating or self.tolerance):
            text += f". That is an error of {self.errors[index]:.2g}, and tolerance= is {self.tolerance:.2g}"
        if self.errors.size > 1:
            wrong = np.count_nonzero(self.errors > self.tolerance)
            text += f". {wrong:,} of its {self.errors.size:,} values {'is' if wrong == 1 else 'are'} wrong"
        return text
