"""What `warpmeter.bench` returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True, repr=False)
class Timing:
    """The time of one call. What does not apply is None."""

    seconds: float  # the median: of the device's time where there is one, and otherwise of the caller's
    low: float  # and its 95% interval
    high: float
    device: str  # "cpu", "gpu0", ...
    flags: tuple[str, ...]
    rate: float | None  # in `unit`
    unit: str | None  # "GFLOP/s" with `flop=`, and otherwise "GB/s" with `bytes=`
    clock_mhz: float | None  # measured during the samples
    share_of_peak: float | None  # of the GPU's theoretical peak at that clock
    device_seconds: float | None  # that the GPU works
    caller_seconds: float  # that a caller waits, launches included
    samples: tuple[float, ...]  # of which `seconds` is the median
    first_call_seconds: float  # by the host's clock, with any compiling
    peak_memory_bytes: int | None  # of the GPU's, beyond what was in use before the call
    max_error: float | None  # against `reference`, as `tolerance` measures it
    _text: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"Timing({self._text})"
