"""A user's function as a workload. `bench`, `compare` and the `measure` fixture all start here."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

from warpmeter.clock import perf_counter
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu
from warpmeter.measure import limits
from warpmeter.measure.call import Call, Function, first_call, with_jax_barrier
from warpmeter.measure.call_timer import CallTimer
from warpmeter.measure.checks import Checks
from warpmeter.measure.inputs import RepeatWatch
from warpmeter.measure.options import Options, require_callable
from warpmeter.measure.placement import place
from warpmeter.measure.ranks import refusing_collectives
from warpmeter.measure.sampler import Sampler, sample_until
from warpmeter.measure.stopping import Count, Either, WallTime
from warpmeter.measure.timers import Sample, TimedWorkload
from warpmeter.record import Result
from warpmeter.record.model import CALLERS_TIME, FEW_SAMPLES, SAME_INPUTS
from warpmeter.reports.compare.runs import FEWEST_SAMPLES
from warpmeter.workload import HostWorkload, Unsupported, Workload, repeat

# A series holds the results of one method. When functions get another time, give that method a new number.
ON_CPU = 2
ON_GPU_WARM = 3
ON_GPU_COLD = 4
CALLER_SAMPLES = Either(Count(5), WallTime(0.02))
LONG_CALL_S = 0.1  # on a GPU; the calls that find its device are then warm-up enough
WARM_UP_CALLS = 10  # a budget for fewer has no room for a warm-up

_cpu = cache(describe_cpu)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


class TimedFunction:
    """A user's function, ready to be sampled. Making one calls it, checks it, and finds where it runs.

    With `has_rivals`, other functions share its `verify`, which must therefore fail until this one has run.
    """

    def __init__(
        self,
        function: Callable[..., object],
        options: Options,
        show_progress: Callable[[], None] = lambda: None,
        *,
        has_rivals: bool = False,
    ) -> None:
        require_callable("what is to be timed", function)
        if options.device not in (None, "cpu"):
            try:
                usable_driver(suite=False)
            except NoGpu as reason:
                raise Unsupported(f"needs a GPU: {reason}") from None
        self.options = options
        self._repeats = RepeatWatch(options.inputs) if options.inputs else None
        inputs: Function | None = self._repeats or (tuple if options.reference else None)
        call = Call(function, wait=None, setup=options.setup, inputs=inputs, show_progress=show_progress)
        self._checks = Checks(options, call.make_inputs, has_rivals)
        with nullcontext() if options.calls else refusing_collectives():
            call, self.first_call_s = first_call(call, self._checks.first_call)
        began = perf_counter()
        self.call = with_jax_barrier(call, is_counted=bool(options.calls))
        self.on_gpu, self._peak_bytes = place(self.call, options, self._checks.survey())
        self.gpu = self.on_gpu.watch.gpu if self.on_gpu else None
        self.device: Cpu | Gpu = self.gpu or _cpu()
        self.timer = CallTimer(self.call, self.on_gpu, self._checks.reference, checks_all=bool(options.calls))
        self._checks.before_timing(self.timer)
        self.sampler = Sampler(self._workload(), self.device)
        self.preparing_s = perf_counter() - began  # since the first call

    @property
    def has_device_time(self) -> bool:
        """Whether the time of its work on a GPU can be told from the host's."""
        return self.on_gpu is not None and not self.on_gpu.waits

    def _workload(self) -> Workload:
        """The function as a workload, of which one call is an iteration."""
        options = self.options
        work = options.flop or options.bytes or 1
        evidence: dict[str, Any] = {"work_per_call": work, "first_call_s": _rounded(self.first_call_s)}
        if options.flop and options.bytes:
            evidence["flop_per_byte"] = options.flop / options.bytes
        if self.on_gpu:
            evidence["launch_s"] = _rounded(self.on_gpu.launch_s)
        if self.on_gpu and self._peak_bytes:
            evidence["peak_memory_bytes"] = self._peak_bytes
        fields: dict[str, Any] = {
            "unit": options.unit,
            "work_per_iteration": work,
            "verify": lambda: None,  # the first call was verified
            "check": self._verify_again,
            "evidence": evidence,
        }
        if self.on_gpu or self.call.setup or self.call.inputs:
            return TimedWorkload(sample=self.timer.sample, **fields)
        return HostWorkload(call=repeat(self.call.whole), settle=self.call.show_progress, **fields)

    def warm_up(self, sample_s: float, settle_s: float, budget_s: float = math.inf) -> None:
        """Size the samples and let the clock settle, unless a call is too long for that to pay."""
        is_long = bool(self.on_gpu and self.on_gpu.whole_s > LONG_CALL_S)
        if not is_long and budget_s < WARM_UP_CALLS * self.first_call_s:  # which may have been compiling
            is_long = budget_s < WARM_UP_CALLS * self.sampler.take(1).seconds
        if not is_long:
            self.sampler.warm_up(sample_s, settle_s)
        self.start_sampling()

    def start_sampling(self) -> None:
        """From now on, read the GPU's sensors and check the timed calls."""
        self.sampler.watch.reads_state = True
        self.timer.checks_samples = True

    def _verify_again(self) -> None:
        self._checks.after_timing(self.timer)

    def declare(self, named: Result) -> Result:
        """Add to `named` what is known of the function before it is sampled."""
        options = self.options
        method = ON_CPU
        if self.gpu:
            method = ON_GPU_COLD if options.cold_l2 else ON_GPU_WARM
        return replace(
            named,
            device=self.gpu.device if self.gpu else "cpu",
            own=True,
            method=method,
            bound=limits.bound_of(self.gpu, options.flop, options.bytes, str(options.dtype)),
        )

    def _other_time(self) -> dict[str, float]:
        """Of the device's time and the caller's, the one that the samples are not, as evidence."""
        if not self.on_gpu or not self.has_device_time:
            return {}
        by_caller = not self.timer.by_caller
        if self.options.calls or self.on_gpu.whole_s > LONG_CALL_S:  # no further call is made
            return {"caller_s": _rounded(self.on_gpu.whole_s)} if by_caller else {}
        count = min(self.sampler.iterations, self.on_gpu.batch)
        samples = sample_until(lambda: self.timer.time_batch(count, by_caller), CALLER_SAMPLES)
        seconds = statistics.median(sample.seconds_each for sample in samples)
        return {"caller_s" if by_caller else "device_s": _rounded(seconds)}

    def result(self, declared: Result, samples: Sequence[Sample]) -> Result:
        """Check the output again, and make the result. Raises `BadTiming` if that cannot be true."""
        self.sampler.evidence |= self._other_time()
        self.sampler.check()
        self.sampler.evidence |= self._checks.evidence
        result = self.sampler.result(declared, samples)
        options = self.options
        limits.refuse_impossible(result, self.gpu, options.flop, options.bytes)
        flags = [*result.flags, *self._checks.flags]
        if self._repeats and self._repeats.has_repeated and SAME_INPUTS not in flags:
            flags.append(SAME_INPUTS)
        if len(samples) < FEWEST_SAMPLES:
            flags.append(FEW_SAMPLES)
        if self.on_gpu:
            self.on_gpu.watch.free_flush_buffer()
            flags += limits.peak_flags(result, self.on_gpu.watch.gpu, options.bytes, options.cold_l2)
            flags += self.on_gpu.flags(result.call_seconds[1], self.timer.by_caller)
            if self.timer.by_caller:
                result = replace(result, timer="host")
            if self.timer.by_caller and self.has_device_time:
                flags.append(CALLERS_TIME)
        return replace(result, flags=tuple(flags))
