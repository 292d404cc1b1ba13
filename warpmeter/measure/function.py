"""A user's function as a workload. `bench`, `compare` and the `measure` fixture all start here."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu
from warpmeter.measure import limits, verify
from warpmeter.measure.call import Call, Function, first_call
from warpmeter.measure.on_gpu import GpuCall, locate
from warpmeter.measure.sampler import Plan, Sampler, sample_until
from warpmeter.measure.stopping import Either, WallTime
from warpmeter.measure.stopwatch import stopwatches
from warpmeter.measure.timers import Sample, TimedWorkload
from warpmeter.record import Result
from warpmeter.workload import (
    BadTiming,
    CallWithSetup,
    HostWorkload,
    Unit,
    Unsupported,
    Workload,
    repeat,
)

METHOD = 2  # raise this when some functions get another time: every user's series then starts anew
SAMPLE_WITH_SETUP_S = 0.01
SLOW_FUNCTION = WallTime(15, min_samples=3)  # which then gets fewer samples than its plan asks for

_cpu = cache(describe_cpu)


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

    flop: float | None = None
    bytes: float | None = None
    dtype: object = None
    setup: Function | None = None
    verify: Function | None = None
    cold_l2: bool = False
    device: object = None

    def __post_init__(self) -> None:
        if self.device is not None:
            object.__setattr__(self, "device", device_name(self.device))
        for name in ("flop", "bytes"):
            amount = getattr(self, name)
            if amount is None:
                continue
            if isinstance(amount, str) or not 0 < amount < math.inf:
                raise ValueError(f"{name}={amount!r} is no positive amount for one call")
            object.__setattr__(self, name, float(amount))
        for name in ("setup", "verify"):
            if getattr(self, name) is not None:
                _require_callable(name, getattr(self, name))
        if self.dtype is None or self.unit == "GB/s":  # the peak of memory is the same for any type
            object.__setattr__(self, "dtype", "fp32")
        object.__setattr__(self, "dtype", limits.dtype_name(self.dtype))

    @property
    def unit(self) -> Unit:
        """The unit of the function's result."""
        if self.flop:
            return "GFLOP/s"
        return "GB/s" if self.bytes else "ns"


def _require_callable(what: str, function: object) -> None:
    if not callable(function):
        kind = type(function).__name__
        raise TypeError(f"{what} is of the type {kind}; pass a function, as `lambda: f(x)`")


class TimedFunction:
    """A user's function, ready to be sampled. Making one calls it, verifies it, and finds where it runs.

    With `has_rivals`, other functions share its `verify`, which must therefore fail until this one has run.
    """

    def __init__(
        self,
        function: Function,
        options: Options,
        show_progress: Callable[[], None] = lambda: None,
        *,
        has_rivals: bool = False,
    ) -> None:
        _require_callable("what is to be timed", function)
        if options.device not in (None, "cpu"):
            try:
                usable_driver(suite=False)
            except NoGpu as reason:
                raise Unsupported(f"needs a GPU: {reason}") from None
        self.options = options
        self._has_rivals = has_rivals
        call = Call(function, None, options.setup, show_progress)
        self.call = first_call(call, before=self._refuse_idle_verify, after=self._verify_first_call)
        self.on_gpu = self._find_gpu()
        self.gpu = self.on_gpu.watch.gpu if self.on_gpu else None
        self.device: Cpu | Gpu = self.gpu or _cpu()
        self.sampler = Sampler(self._workload(), self.device)

    def _find_gpu(self) -> GpuCall | None:
        """Find the GPU that the function gives work to. None means that the host times it."""
        if self.options.device == "cpu":
            return None
        found = locate(self.call, stopwatches(), self.options.cold_l2)
        wanted = self.options.device
        if wanted and not found:
            raise BadTiming('nothing ran on a GPU; for CPU code, pass device="cpu"')
        if found and wanted not in (None, "gpu", found.watch.gpu.device):
            raise BadTiming(f"the function uses {found.watch.gpu.device}, but device= names {wanted}")
        return found

    def _workload(self) -> Workload:
        """The function as a workload, of which one call is an iteration."""
        options = self.options
        work = options.flop or options.bytes or 1
        evidence: dict[str, Any] = {"work_per_call": work}
        if options.flop and options.bytes:
            evidence["flop_per_byte"] = options.flop / options.bytes
        fields: dict[str, Any] = {
            "unit": options.unit,
            "work_per_iteration": work,
            "verify": lambda: None,  # the first call was verified
            "check": self._verify_again,
            "evidence": evidence,
        }
        if self.on_gpu:
            evidence["launch_s"] = float(f"{self.on_gpu.launch_s:.3g}")
            return TimedWorkload(sample=self.on_gpu.sample, max_iterations=self.on_gpu.batch, **fields)
        if self.call.setup:
            fields["with_setup"] = CallWithSetup(self.call.prepare, self.call.whole)
            # A slow setup of a quick function would otherwise make a sample last for minutes.
            fields["max_iterations"] = len(sample_until(self._call_untimed, WallTime(SAMPLE_WITH_SETUP_S)))
        return HostWorkload(call=repeat(self.call.whole), settle=self.call.show_progress, **fields)

    def _call_untimed(self) -> None:
        self.call.prepare()
        self.call.whole()

    def _refuse_idle_verify(self) -> None:
        if self.options.verify and self._has_rivals:
            verify.before_first_call(self.options.verify)

    def _verify_first_call(self) -> None:
        if self.options.verify:
            verify.after_first_call(self.options.verify)

    def _verify_again(self) -> None:
        """Verify one more call, since in `compare` the last timed one may have been another function's."""
        if self.options.verify:
            self._call_untimed()
            verify.after_timing(self.options.verify)

    def declare(self, named: Result) -> Result:
        """Add to `named` what is known of the function before it is sampled."""
        options = self.options
        return replace(
            named,
            device=self.gpu.device if self.gpu else "cpu",
            own=True,
            method=METHOD,
            bound=limits.bound_of(self.gpu, options.flop, options.bytes, str(options.dtype)),
        )

    def result(self, declared: Result, samples: Sequence[Sample]) -> Result:
        """Check the output again, and make the result. Raises `BadTiming` if that cannot be true."""
        self.sampler.check()
        result = self.sampler.result(declared, samples)
        options = self.options
        limits.refuse_impossible(result, self.gpu, options.flop, options.bytes)
        flags = list(result.flags)
        if self.on_gpu:
            flags += limits.peak_flags(result, self.on_gpu.watch.gpu, options.bytes, options.cold_l2)
            flags += self.on_gpu.flags(result.call_seconds[1])
        return replace(result, flags=tuple(flags))

    def measure(self, declared: Result, plan: Plan) -> Result:
        """Sample the function on its own, and give its result."""
        rule = Either(plan.rule, SLOW_FUNCTION)
        with self.sampler:
            return self.result(declared, self.sampler.run(replace(plan, rule=rule)))
