"""A user's function, verified and ready to be sampled. `bench`, `compare` and `measure` all start here."""

import inspect
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from warpmeter.hardware import driver
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu, contexts
from warpmeter.measure import limits, on_cpu
from warpmeter.measure.call import Function, first_call, run_awaitable
from warpmeter.measure.on_gpu import GpuCall, locate
from warpmeter.measure.stopwatch import stopwatches
from warpmeter.measure.timers import TimedWorkload
from warpmeter.record import Result
from warpmeter.workload import BadTiming, Unsupported, WrongOutput

# Raise this when some functions get another time, and say which in `Subject.comparable_method`.
# 1 timed the default stream or the host, by what had been imported, and waited for no lazy result.
METHOD = 2

_cpu = cache(describe_cpu)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `warpmeter.bench`, which describes them."""

    flop: float | None = None
    bytes: float | None = None
    dtype: object = None
    setup: Function | None = None
    verify: Function | None = None
    cold_l2: bool = False
    device: str | None = None

    def __post_init__(self) -> None:
        if self.device not in (None, "cpu", "gpu"):
            raise ValueError(f'device={self.device!r} is neither "cpu" nor "gpu"')
        for name in ("flop", "bytes"):
            amount = getattr(self, name)
            if amount is not None and (isinstance(amount, str) or not 0 < amount < math.inf):
                raise ValueError(f"{name}={amount!r} is no positive amount for one call")
            object.__setattr__(self, name, amount and float(amount))
        for name in ("setup", "verify"):
            if getattr(self, name) is not None:
                _require_callable(name, getattr(self, name))
        object.__setattr__(self, "dtype", "fp32" if self.dtype is None else limits.dtype_name(self.dtype))


def _require_callable(what: str, function: object) -> None:
    if not callable(function):
        raise TypeError(
            f"{what} is of the type {type(function).__name__}; pass a function, as `lambda: f(x)`"
        )


def _verify(options: Options, when: str = "") -> None:
    if options.verify:
        with suppress(ImportError):  # without the bindings, only the host's time can be asked for
            for context in contexts():  # the user's check may read on another stream than the one that wrote
                with driver.current(context):
                    driver.call("cuCtxSynchronize")
        verdict = options.verify()
        verdict = run_awaitable(verdict) if inspect.isawaitable(verdict) else verdict
        if verdict is not None and not verdict:
            raise WrongOutput(f"verify() returned false{when}")


class Subject:
    """Making one calls the function, verifies it, and finds where it runs."""

    def __init__(self, function: Function, options: Options) -> None:
        _require_callable("what is to be timed", function)
        if options.device == "gpu":
            try:
                usable_driver(suite=False)
            except NoGpu as reason:
                raise Unsupported(f"needs a GPU: {reason}") from None
        self.options = options
        self.call = first_call(function, options.setup, partial(_verify, options))
        watches = [] if options.device == "cpu" else stopwatches()
        self.on_gpu: GpuCall | None = locate(self.call, watches, options.cold_l2) if watches else None
        if options.device == "gpu" and not self.on_gpu:
            raise BadTiming('nothing ran on a GPU; for CPU code, pass device="cpu"')
        self.gpu = self.on_gpu.watch.gpu if self.on_gpu else None
        self.device: Cpu | Gpu = self.gpu or _cpu()
        self.workload = self._workload()

    def _workload(self) -> TimedWorkload:
        flop, size_bytes, gpu = self.options.flop, self.options.bytes, self.on_gpu
        work = flop or size_bytes or 1
        evidence: dict[str, Any] = {"work_per_call": work}
        evidence |= {"flop_per_byte": flop / size_bytes} if flop and size_bytes else {}
        evidence |= {"launch_s": float(f"{gpu.launch_s:.3g}")} if gpu else {}
        return TimedWorkload(
            unit="GFLOP/s" if flop else "GB/s" if size_bytes else "ns",
            work_per_iteration=work,
            verify=lambda: None,  # the first call has been
            check=self.verify_again,
            evidence=evidence,
            max_iterations=gpu.batch if gpu else on_cpu.most_calls(self.call),
            sample=gpu.sample if gpu else partial(on_cpu.sample, self.call),
        )

    def verify_again(self) -> None:
        """Only a setup can undo what the timed calls did, so without one a second look may rightly fail."""
        if self.options.setup and self.options.verify:
            self.call.prepare()
            self.call.whole()
            _verify(self.options, " after the timing")

    @property
    def comparable_method(self) -> int:
        same = not (self.call.wait or self.call.setup) and (not self.on_gpu or self.on_gpu.as_method_1)
        return 1 if same else METHOD

    def declare(self, named: Result) -> Result:
        """`named` with what is known of the function before it is sampled."""
        options = self.options
        return replace(
            named,
            device=self.gpu.device if self.gpu else "cpu",
            own=True,
            method=METHOD,
            comparable_method=self.comparable_method,
            bound=limits.bound_of(self.gpu, options.flop, options.bytes, str(options.dtype)),
        )

    def conclude(self, result: Result) -> Result:
        """The sampled result with its flags. Raises `BadTiming` if it cannot be true."""
        options = self.options
        flags = limits.hold_to_limits(result, self.gpu, options.flop, options.bytes, options.cold_l2)
        flags += self.on_gpu.flags(result.call_seconds[1]) if self.on_gpu else []
        return replace(result, flags=(*result.flags, *flags))
