"""The arguments of `warpmeter.bench`, checked."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

from warpmeter.measure import limits
from warpmeter.measure.call import Function
from warpmeter.workload import Unit


def device_name(device: object) -> str:
    """Our name for a device, as a word or as that of torch, JAX or cupy: "cpu", "gpu", or one like "gpu1"."""
    if hasattr(device, "platform"):  # JAX's
        text = f"{device.platform}:{getattr(device, 'local_hardware_id', 0)}"
    elif hasattr(device, "id"):  # cupy's
        text = f"gpu{device.id}"
    else:
        text = str(device)  # torch's prints as "cuda:1"
    found = re.fullmatch(r"(cpu|gpu|cuda):?(\d*)", text)
    if not found:
        raise ValueError(f'device={device!r} is neither a CPU nor a GPU; give "cpu", "gpu" or "cuda:0"')
    return "cpu" if found[1] == "cpu" else f"gpu{found[2]}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `warpmeter.bench`, which describes them. Wrong ones are refused."""

    inputs: Function | None = None
    reference: Callable[..., object] | None = None
    tolerance: float | None = None
    flop: float | None = None
    bytes: float | None = None
    dtype: object = None
    setup: Function | None = None
    verify: Function | None = None
    cold_l2: bool = True
    device: object = None
    budget_s: float | None = None
    calls: int | None = None

    def __post_init__(self) -> None:
        if self.device is not None:
            object.__setattr__(self, "device", device_name(self.device))
        for name in ("flop", "bytes"):
            amount = getattr(self, name)
            if amount is None:
                continue
            if isinstance(amount, str) or not 0 < amount < math.inf:
                raise ValueError(f"{name}={amount!r} must be a positive number, the amount for one call")
            object.__setattr__(self, name, float(amount))
        self._check_limits()
        for name in ("inputs", "reference", "setup", "verify"):
            if getattr(self, name) is not None:
                require_callable(name, getattr(self, name))
        if self.dtype is None or self.unit == "GB/s":  # the peak of memory is the same for any type
            object.__setattr__(self, "dtype", "fp32")
        object.__setattr__(self, "dtype", limits.dtype_name(self.dtype))

    def _check_limits(self) -> None:
        if self.tolerance is not None:
            if not isinstance(self.tolerance, Real) or not 0 <= self.tolerance < math.inf:
                raise ValueError(f"tolerance={self.tolerance!r} must be a relative error, such as 1e-3")
            if self.reference is None:
                raise ValueError("tolerance= needs a reference= to compare with")
        if self.budget_s is not None and not (isinstance(self.budget_s, Real) and self.budget_s > 0):
            raise ValueError(f"budget_s={self.budget_s!r} must be a positive number of seconds")
        if self.calls is not None:
            if not isinstance(self.calls, Integral) or self.calls < 1:
                raise ValueError(f"calls={self.calls!r} must be a positive whole number")
            if self.budget_s is not None:
                raise ValueError("give calls= or budget_s= but not both, since each decides when to stop")

    @property
    def unit(self) -> Unit:
        """The unit of the function's result."""
        if self.flop:
            return "GFLOP/s"
        return "GB/s" if self.bytes else "ns"


def require_callable(what: str, function: object) -> None:
    if not callable(function):
        kind = type(function).__name__
        raise TypeError(f"{what} is of the type {kind}; pass a function, as `lambda: f(x)`")
