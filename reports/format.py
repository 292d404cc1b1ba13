"""Numbers and names as a reader sees them."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")
_MARKUP = re.compile(r"[\\`*\[\]<>|#~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
# For each unit, the larger ones with their divisors, the largest first.
_LARGER_UNITS = {
    "GFLOP/s": ((1e3, "TFLOP/s"),),
    "GOP/s": ((1e3, "TOP/s"),),
    "GFLOP/J": ((1e3, "TFLOP/J"),),
    "GOP/J": ((1e3, "TOP/J"),),
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "us")),
}
_ROUNDS_TO_ONE = 0.9995  # at three digits
HOW_TO_BISECT = "To find the commit, run:"
_BINARY_PREFIXES = ("", "Ki", "Mi", "Gi", "Ti")


def _reciprocal(value: float) -> float:
    return 1 / value if value else math.inf


@dataclass(frozen=True)
class Estimate:
    """A value inside its interval. Arithmetic keeps the widest interval that its operands allow."""

    low: float
    value: float
    high: float

    def __mul__(self, factor: "Estimate | float") -> "Estimate":
        other = exactly(factor)
        return Estimate(self.low * other.low, self.value * other.value, self.high * other.high)

    def __truediv__(self, divisor: "Estimate | float") -> "Estimate":
        other = exactly(divisor)
        return self * Estimate(_reciprocal(other.high), _reciprocal(other.value), _reciprocal(other.low))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.low - other.high, self.value - other.value, self.high - other.low)

    def __str__(self) -> str:
        if not self.known:
            return "unknown"
        return self._with_own_decimals(round(self.value, self.decimals))

    def _with_own_decimals(self, value: float) -> str:
        return f"{value:,.{max(self.decimals, 0)}f}"

    def _end_text(self, end: float, round_outwards: Callable[[float], int]) -> str:
        step = 10.0**-self.decimals
        steps = end / step
        if not math.isfinite(steps):
            return "unknown"
        # Rounding to nine places first keeps the division's own error from adding a step.
        return self._with_own_decimals(round_outwards(round(steps, 9)) * step)

    @property
    def interval(self) -> str:
        """The interval as text, rounded outwards to the value's digits, so the printed value lies inside."""
        return f"{self._end_text(self.low, math.floor)} to {self._end_text(self.high, math.ceil)}"

    @property
    def known(self) -> bool:
        return math.isfinite(self.value)

    @property
    def decimals(self) -> int:
        """How many decimal places to print. A negative number rounds to tens, hundreds and so on.

        They reach down to the first uncertain digit, but give at most three digits or the whole part.
        """
        if not self.value or not self.known:
            return 0
        rounded = float(f"{self.value:.3g}")
        first_digit = -math.floor(math.log10(abs(rounded)))
        most = max(first_digit + 2, 0)
        half_width = (self.high - self.low) / 2
        if not half_width > 0:
            return most
        first_uncertain_digit = -math.floor(math.log10(min(half_width, 1e300)))
        return max(min(most, first_uncertain_digit), first_digit)

    def differs(self, other: "Estimate", by: float = 0.05) -> bool:
        """Whether the intervals do not overlap, and the values are more than the share `by` apart."""
        apart = self.low > other.high or other.low > self.high
        return apart and max(self.value, other.value) > (1 + by) * min(self.value, other.value)


def exactly(value: Estimate | float) -> Estimate:
    """Turn a plain number into an estimate whose interval has no width. An estimate stays as it is."""
    return value if isinstance(value, Estimate) else Estimate(value, value, value)


def number(value: float) -> str:
    """Write a value that has no interval, such as a datasheet's: three digits, without trailing zeros."""
    text = str(exactly(value))
    return text.rstrip("0").rstrip(".") if "." in text else text


def scale(value: float, unit: str) -> tuple[float, str]:
    """The divisor and the unit in which `value` reads best."""
    for divisor, larger_unit in _LARGER_UNITS.get(unit, ()):
        if value >= divisor * _ROUNDS_TO_ONE:
            return divisor, larger_unit
    return 1, unit


def quantity(estimate: Estimate | float, unit: str) -> str:
    """Write a value with the unit in which it reads best, as `66.9 TFLOP/s`."""
    divisor, unit = scale(exactly(estimate).value, unit)
    if isinstance(estimate, Estimate):
        return f"{estimate / divisor} {unit}"
    return f"{number(estimate / divisor)} {unit}"


def percent(share: Estimate | float) -> str:
    """Write a share as a percentage, to a tenth of a point at most, unless that would show nothing."""
    if not isinstance(share, Estimate):
        return f"{number(round(share * 100, 1))}%"
    points = share * 100
    if points.decimals > 1 and abs(points.value) >= 0.1:
        return f"{points.value:.1f}%"
    return f"{points}%"


def times(ratio: Estimate, faster: bool = False) -> str:
    """Write a ratio of speeds, as `14x slower` or `157x`. With `faster`, the latter reads `157x faster`."""
    slower = 0 < ratio.value < 1
    size = str(exactly(1) / ratio if slower else ratio)
    if re.fullmatch(r"1(\.0*)?", size):
        return f"{size}x as fast" if faster else f"{size}x"
    if slower:
        return f"{size}x slower"
    return f"{size}x faster" if faster else f"{size}x"


def as_fast(rate: Estimate, other: Estimate) -> str:
    """Say how one rate compares with another, as `3 times as fast as`. The other's name comes next."""
    if not rate.differs(other):
        if exactly(rate.value).differs(exactly(other.value), by=0.1):
            return "not measurably faster or slower than"
        return "about as fast as"
    if rate.value > other.value:
        return f"{rate / other} times as fast as"
    return f"{other / rate} times slower than"


def binary(count: float, unit: str = "B") -> str:
    """Write a count with a binary prefix, as `48 KiB`, or with no unit as `12 Mi`."""
    power = int(math.log2(max(count, 1))) // 10
    power = min(power, len(_BINARY_PREFIXES) - 1)
    return f"{number(count / 1024**power)} {_BINARY_PREFIXES[power]}{unit}".strip()


def counted(count: float, noun: str, plural: str = "") -> str:
    """Write a count with its noun, as `1 core` or `8 cores`. Give `plural` where an s does not make it."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{number(count)} {noun}"


def listed(items: Iterable[str], most: int = 12) -> str:
    """Join items as `a, b and c`. Of more than `most`, the last ones are only counted."""
    names = list(items)
    if len(names) > most:
        shown = names[: most - 1]
        names = [*shown, f"{len(names) - len(shown)} more"]
    if not names:
        return ""
    all_but_last = ", ".join(names[:-1])
    return " and ".join(part for part in (all_but_last, names[-1]) if part)


def capitalised(text: str) -> str:
    """Make the first letter a capital. Unlike `str.capitalize`, this leaves the others as they are."""
    return text[:1].upper() + text[1:]


def commit_text(commit: str | None, dirty: bool | None = False) -> str:
    """Write a commit's short id, and say if the files differed from it. Empty without a commit."""
    if not commit:
        return ""
    return f"{commit[:7]} with uncommitted changes" if dirty else commit[:7]


def printable(text: object) -> str:
    """Put untrusted text on one line, without the characters that steer a terminal or break a file."""
    return _UNPRINTABLE.sub(" ", str(text))


def markdown_text(value: object) -> str:
    """Escape untrusted text, so that Markdown shows it as it is."""
    text = _MARKUP.sub(r"\\\g<0>", printable(value).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)  # or "1. " would start a list
