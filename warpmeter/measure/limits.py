"""What a user's function is compared with, and the rates that no device can reach."""

import math
import os
import re

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Bound, Result
from warpmeter.record.model import ABOVE_PEAK, WARM_L2
from warpmeter.reports.format import quantity
from warpmeter.reports.specs.catalog import UNITS, find_architecture, read_table
from warpmeter.reports.specs.peak_at_clock import IMPOSSIBLE, peak_at_clock
from warpmeter.reports.specs.peaks import GpuSpec, gflops
from warpmeter.workload import BadTiming

DTYPES = tuple(dict.fromkeys(unit.removeprefix("tensor_") for unit in UNITS))
_OTHER_NAMES = {"half": "fp16", "float": "fp32", "double": "fp64", "tensorfp32": "tf32"}
SPARSITY = 2  # tensor cores skip the zeros of a 2:4 sparse matrix
INT4_ARCHS = range(75, 90)  # whose tensor cores are twice as fast in int4 as in any type of our table
SM_BYTES_PER_CYCLE = 256  # twice what L1 or shared memory gives
# Of one hardware thread: AMX's int8 products, and three 64-byte accesses to L1, at 6 GHz.
CPU_GFLOPS = 2048 * 6
CPU_GBPS = 192 * 6


def dtype_name(dtype: object) -> str:
    """Our name for "bf16", for "bfloat16", or for the type of torch, JAX or NumPy."""
    name = "fp64" if dtype is float else str(getattr(dtype, "__name__", dtype))
    name = name.strip().lower().rpartition(".")[2]
    name = re.sub(r"float(\d+)(_\w+)?", r"fp\1", name).replace("bfp", "bf")
    name = _OTHER_NAMES.get(name, name)
    if name not in DTYPES:
        raise ValueError(f"dtype={dtype!r} has no peak; choose from {', '.join(DTYPES)}")
    return name


def _fastest_unit(gpu: Gpu | None, dtype: str) -> str:
    """The name of the fastest arithmetic unit that has this type."""
    rates = GpuSpec(gpu).rates if gpu else {}
    tensor = f"tensor_{dtype}"
    if tensor in UNITS and rates.get(tensor, math.inf) > rates.get(dtype, 0):
        return tensor
    return dtype


def bound_of(gpu: Gpu | None, flop: float | None, size_bytes: float | None, dtype: str) -> Bound:
    """The hardware that caps a function, by the work that it declares."""
    if flop and size_bytes:
        return Bound("roofline", arithmetic=_fastest_unit(gpu, dtype))
    if flop:
        return Bound(_fastest_unit(gpu, dtype))
    return Bound("dram") if size_bytes else Bound()


def _unreachable_rates(gpu: Gpu | None, clock_mhz: float) -> tuple[float, float]:
    """The GFLOP/s and GB/s that no unit of the device reaches."""
    if gpu is None:
        threads = os.cpu_count() or 1
        return threads * CPU_GFLOPS, threads * CPU_GBPS
    if not clock_mhz > 0:
        clock_mhz = 2 * gpu.clock_mhz
    clock_mhz = IMPOSSIBLE * max(gpu.clock_mhz, clock_mhz)
    architecture = find_architecture(gpu.cc)
    if architecture and "tensor_fp16" in architecture.rates:
        rate = max(architecture.rates.values())
        if gpu.arch in INT4_ARCHS:
            rate *= 2
    else:  # twice the fastest that we know of
        rate = 2 * max(int(row.get(unit, 0)) for row in read_table("architectures") for unit in UNITS)
    return gflops(SPARSITY * rate, gpu.sms, clock_mhz), SM_BYTES_PER_CYCLE * gpu.sms * clock_mhz / 1e3


def refuse_impossible(result: Result, gpu: Gpu | None, flop: float | None, size_bytes: float | None) -> None:
    """Raise `BadTiming` for a time that is no number, or a rate beyond every unit of the device."""
    seconds = result.call_seconds[1]
    if not 0 < seconds < math.inf:
        raise BadTiming(f"the timer gave {seconds} s for a call")
    most_gflops, most_gbps = _unreachable_rates(gpu, result.clock_mhz)
    amounts = ("flop", flop, "GFLOP/s", most_gflops), ("bytes", size_bytes, "GB/s", most_gbps)
    for name, amount, unit, most in amounts:
        rate = (amount or 0) / seconds / 1e9
        if rate > most > 0:
            unseen = "" if gpu else "nothing was seen to run on a GPU, so "
            raise BadTiming(
                f"{quantity(rate, unit)} is more than {gpu.name if gpu else 'this CPU'} can "
                f"possibly do: {unseen}"
                "the work was probably skipped, cached, or left to another thread or to a lazy result; "
                f"or {name}= is more than one call does"
            )


def peak_flags(result: Result, gpu: Gpu, size_bytes: float | None, cold_l2: bool) -> list[str]:
    """The flag of a rate that is above its peak, if it is."""
    peak = peak_at_clock(result, GpuSpec(gpu))
    if not result.value > IMPOSSIBLE * peak.value:
        return []
    stays_in_l2 = peak.bound == "dram" and not cold_l2 and (size_bytes or 0) <= gpu.l2_bytes
    return [WARM_L2 if stays_in_l2 else ABOVE_PEAK]
