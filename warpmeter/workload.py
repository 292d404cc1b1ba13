"""What a kernel declares to the sampler: its work, its check and its counters.

A workload is sized in iterations. The kernel says how much work one is, and the sampler chooses
how many iterations make a sample.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from warpmeter.hardware.devices import Gpu

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
LEAST_DRAM_BYTES = 256 * MIB  # of a CPU's footprint in DRAM
FRONTENDS = ("cupy", "numba")

Unit = Literal["GFLOP/s", "GOP/s", "GB/s", "ns", "cycles"]


class Unsupported(RuntimeError):
    """This machine cannot run the benchmark, which is skipped with this reason."""


class WrongOutput(RuntimeError):
    """The kernel did not do the work that it declares, so it gets no timing."""


class DamagedData(WrongOutput):
    """The hardware changed data that only proven code had touched, so no experimental kernel did."""


class BadTiming(RuntimeError):
    """A user's function cannot be timed as it stands, or its time cannot be true."""


class AuditError(Exception):
    """The machine code does not bear out the kernel's claim, so it gets no timing."""


def expect(what: str, actual: ArrayLike, wanted: ArrayLike) -> None:
    """Raise `WrongOutput` unless every element is exactly as wanted."""
    got, want = np.broadcast_arrays(np.atleast_1d(actual), wanted)
    wrong = np.flatnonzero(got != want)
    if wrong.size:
        first = wrong[0]
        raise WrongOutput(
            f"{what}: {wrong.size} of {got.size} wrong; element {first} is {got.flat[first]}, "
            f"not {want.flat[first]}"
        )


def repeat(*steps: Callable[[], object]) -> Callable[[int], None]:
    """A function that takes `steps` in turn, as many times as it is told."""

    def run(iterations: int) -> None:
        for step in steps * iterations:
            step()

    return run


@dataclass(frozen=True)
class Frontend:
    """One way of writing kernels, on one GPU."""

    name: str
    gpu: Gpu


@dataclass(frozen=True)
class Counters:
    """What a kernel read from the GPU's own clocks."""

    cycles: float  # from an SM's first begin to its last end, on the SM that took longest
    clock_mhz: float


@dataclass(frozen=True)
class NativeCall:
    """A compiled `void f(int64 iterations, ...)` with up to five more arguments: int64s or addresses."""

    address: int
    arguments: tuple[int, ...] = ()
    keep: object = None  # whatever owns the code and the memory


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What every kind of workload declares."""

    unit: Unit
    work_per_iteration: float  # over all threads: FLOP, operations or bytes for a rate, events for a time
    verify: Callable[[], None]  # runs before any timing, and raises `WrongOutput`
    check: Callable[[], None] | None = None  # looks at what the timed launches left behind
    evidence: Mapping[str, Any] = field(default_factory=dict)  # read last, so checks may add to it
    warm_iterations: int = 0  # run untimed before the first sample
    max_iterations: int = 1 << 30
    keep: object = None  # memory that only the device's own pointers reach
    beside: "Workload | None" = None  # a stream through DRAM that takes turns with it under `--sustain`


@dataclass(frozen=True, kw_only=True)
class GpuWorkload(Workload):
    """Work on the default stream, timed by the device."""

    enqueue: Callable[[int], None]  # takes the iterations, and does not wait
    counters: Callable[[], Counters] | None = None  # of the last `enqueue`, once it has ended
    timer: Literal["events", "counters"] = "events"
    slope: bool = False  # time two lengths and take the difference, to cancel a fixed cost
    block_stream: Callable[[int], None] | None = None  # holds it while that many iterations are enqueued


@dataclass(frozen=True, kw_only=True)
class HostWorkload(Workload):
    """Calls from Python, timed by the host's clock."""

    call: Callable[[int], None]  # takes the iterations
    settle: Callable[[], None] | None = None  # runs after each sample, outside the timer


@dataclass(frozen=True, kw_only=True)
class CpuWorkload(Workload):
    """Compiled code on pinned threads that start together."""

    threads: int
    bind: Callable[[int], NativeCall]  # called once in each pinned thread, with its index: touch memory here
    places: tuple[int, ...] = ()  # the hardware threads to run on, if not the first ones
    divisible: bool = False  # whether a fast core may take some of a slow one's iterations
