"""A run and its results."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypedDict, cast

from msgspec import Meta

from warpmeter.hardware.devices import Count, Cpu, Gpu, Reading, UserDatasheet
from warpmeter.stats import median_interval

FORMAT = 3
Unit = Literal["", "GFLOP/s", "GOP/s", "GB/s", "ns", "cycles"]
RATES = ("GFLOP/s", "GOP/s", "GB/s")
TIMES = ("ns", "cycles")
SHARED_CHECKS = ("fp32", "fp64", "dram", "tensor", "pcie")  # any other check is named after its family
SUSTAIN = "sustain"  # the family that only --sustain measures
UNSETTLED = "unsettled"  # the flag of a sustained rate whose clock was still moving
WRONG_OUTPUT = "wrong output"  # the flag of a benchmark that failed for that
UNSCHEDULED = "not as scheduled"  # the flag of a latency that the compiler's stall counts do not predict
UNRELIABLE = "unreliable"  # the flag of a result that is too uncertain for a ratio or a share
OLD_METHOD = "old method"  # the flag of a result whose method is known to distort it
POSITIONAL = "positional id"  # the flag of a benchmark that is named by its place in a list
NOT_LOADED = "not loaded"  # the flag of a result that stands for a file, folder or class that did not import
# The flags of a user's function.
WAITS = "waits"
SIDE_STREAMS = "side streams"
HOST_BOUND = "host-bound"
CALLERS_TIME = "caller's time"
TF32 = "tf32"
SAME_INPUTS = "caching not ruled out"
FEW_SAMPLES = "few samples"
ABOVE_PEAK = "above peak"
WARM_L2 = "try cold_l2"
FLAGS = {  # what each one means
    "invalid": "zero, infinite, NaN or beyond the theoretical peak, so kept out of the answers",
    "throttled": "NVML named a reason for a lowered clock during a sample",
    "shared": "another process was using the device when the run began",
    "unsteady": "the time budget ended with the interval still wider than 5% of the median",
    UNRELIABLE: "the interval's upper end is over twice its lower end, so no sentence or plot uses it",
    OLD_METHOD: "this version of the benchmark gave distorted figures, so no sentence or plot uses it",
    UNSETTLED: "the clock was still moving under the power limit when the time ended",
    UNSCHEDULED: "the latency is over 10% from what the compiler's stall counts predict",
    "unpinned": "the threads could not be pinned to cores",
    "shrunk": "there was too little free memory for the usual size",
    POSITIONAL: "a parameter has no stable text, so the id uses its position in the list of parameters",
    WAITS: "the function waits for the GPU or fills its launch queue, so only the caller's time is known",
    CALLERS_TIME: "another function has no time on the device, so all are compared by the caller's time",
    TF32: "the fp32 result is only as exact as TF32",
    SAME_INPUTS: "inputs= gave equal values twice, so the function may have remembered its result",
    FEW_SAMPLES: "there are fewer than six samples, which give no 95% interval",
    SIDE_STREAMS: "the function uses other streams than the default one, and all were timed",
    HOST_BOUND: "the time is the GPU's, and the host takes longer than that to launch the work",
    ABOVE_PEAK: "the rate is above the peak, so check flop= and bytes=, and also dtype=, which "
    "selects the peak",
    WARM_L2: "the data fits in L2 and stays there between calls; to time DRAM, use measure(cold_l2=True)",
    "not audited": "no disassembler was found for this code",
}
MAX_REASON_CHARACTERS = 400
MAX_INTERVAL_RATIO = 2  # of an interval's upper end to its lower one, in a result that can bear a ratio
LONG_LAUNCH_S = 1e-3  # a host that takes longer for a call is doing work of its own

Param = str | int | float
Json = dict[str, Any]
Positive = Annotated[float, Meta(gt=0)]


def is_too_wide(low: float, high: float) -> bool:
    """Whether an interval is too wide for a ratio or a share."""
    return high > MAX_INTERVAL_RATIO * low


@dataclass(frozen=True)
class Bound:
    """The hardware that caps a benchmark. `specs.peaks` knows the peaks of the usual ones by name."""

    name: str = ""  # "fp32", "tensor_fp16", "dram", "host_link", ...; empty for nothing
    saturates: bool = True  # whether the benchmark is meant to come near the peak
    per_sm_cycle: Positive | None = None  # a family's own peak: the work of one SM in one cycle
    rate: Positive | None = None  # or one that follows no clock, in the result's unit
    arithmetic: str | None = None  # of the bound "roofline", where that is not fp32
    reach: Annotated[float, Meta(gt=0, le=1)] = 1.0  # the share of the peak that its instruction can give


class Burst(TypedDict):
    """The first samples after a rest, in the form of a result's own."""

    samples_s: Annotated[list[float], Meta(min_length=1)]
    clocks_mhz: list[float]


class Energy(TypedDict):
    """The board's mean power once only this work had run for a while, and the work's rate meanwhile."""

    power_w: Positive
    rate: Positive


class SensorValues(TypedDict, total=False):
    """What NVML read while a benchmark ran."""

    temperature_c: float | None
    memory_clock_mhz: Reading | None
    pcie_generation: Count | None
    pcie_width: Count | None
    throttle: list[str]
    throttled_samples: Count
    slowdown_samples: Count  # of those, the ones that named "hardware_slowdown"


class Trace(TypedDict, total=False):
    """What the sensors read during a sustained load, with an entry for each sample."""

    time_s: list[float]
    power_w: list[float | None]
    temperature_c: list[float | None]
    throttle: list[list[str] | None]
    dram_gbps: list[Positive | None]  # of the stream through DRAM that took turns with it


class Evidence(TypedDict, total=False):
    """The keys of `Result.evidence` that reports read where a result has them. A family may add others."""

    audit: list[str]
    code_hash: str
    shape: Json
    shapes_tried: int
    rounds: Count  # of equally many samples, which were spread over the run
    sensors: SensorValues
    trace: Trace
    burst: Burst
    energy: Energy
    registers: Count
    resident_warps: Count
    active_lanes: Reading
    lane_utilisation: Reading
    lanes: Count
    footprint_bytes: Count
    fits_last_cache: bool
    page_bytes: Count
    flop_per_byte: float
    work_per_call: Positive
    launch_s: Reading
    first_call_s: Reading
    peak_memory_bytes: Count
    files_used: list[str]  # by a benchmark's file, of the code in its repository
    files_timed: list[str]  # of those, the ones that its timed call enters
    extra_info: Json  # of a test of pytest-benchmark
    link: Literal["nvlink", "pcie", "host"]  # between two GPUs
    nvlinks: Count  # that join them; 0 for none, or unknown
    gpus: list[str]  # that take part
    free_bytes: Count
    leaves_half: bool  # whether the memory test had to leave half of the memory to the system
    sass: str  # what one step of an instruction's chain became; on the CPU, its mnemonic
    sass_count: Count
    alternates: bool  # whether the steps take turns between two instructions, for two pipes
    scheduled_cycles: Positive  # of that step, by the compiler's stall counts
    documented_per_sm_cycle: Positive
    documented_unconfirmed: bool
    bytes_per_load: Reading  # that others read from DRAM during one load of a chase


@dataclass(frozen=True, kw_only=True)
class Result:
    """One benchmark on one device: what it declares, and its samples or why it has none."""

    family: str
    name: str
    device: str  # "cpu", "gpu0", ...
    frontend: str
    params: dict[str, Param] = field(default_factory=dict)
    version: int = 1  # of the benchmark's definition
    method: int = 1  # of timing a user's function
    bound: Bound = Bound()
    compute_bound: bool = False  # its work per cycle should not move with the clock
    library: bool = False  # a vendor's library on real data, which meets the power limit
    own: bool = False  # the user's benchmark, and not the suite's
    headline: bool = False  # able to fail the gate; --quick measures it, and a few others
    label: str = ""  # its name in the table of headline results, which it may share with its rivals
    check: str = ""  # the verdict's check that holds it to its peak
    experimental: str = ""  # names its kernel, until that has passed on hardware; see `fails`
    origin: str = ""  # a hash that tells a user's benchmark from any other of the same name
    group: str = ""  # that a test of pytest-benchmark puts itself in
    status: Literal["ok", "skipped", "failed"] = "ok"
    reason: str = ""
    unit: Unit = ""
    timer: str = ""  # "device" or "host" on a GPU; "cpu" on the CPU
    samples_s: tuple[float, ...] = ()  # seconds per 10^9 of a rate's unit, or per event of a time
    clocks_mhz: tuple[float, ...] = ()  # one for each sample, or none
    flags: tuple[str, ...] = ()
    evidence: Json = field(default_factory=dict)
    wall_s: Reading | None = None  # all that the benchmark took, with its set-up and verification

    @cached_property
    def key(self) -> str:
        """What was measured, whichever device it was on."""
        params = (f"{name}={value}" for name, value in sorted(self.params.items()))
        return "/".join([self.family, self.name, self.frontend, *params])

    @property
    def id(self) -> str:
        return f"{self.device}/{self.key}"

    @property
    def aliases(self) -> tuple[str, ...]:
        """What a setting may call it, besides its id."""
        return (self.key, self.group) if self.group else (self.key,)

    @property
    def check_name(self) -> str:
        """The verdict's check that answers for it: the one that it declares, or else its family's."""
        return self.check or self.family

    @property
    def fails(self) -> bool:
        """Whether it makes the run fail. An experimental kernel's failure may well be a bug of ours."""
        return self.status == "failed" and not self.experimental

    @property
    def sensors(self) -> SensorValues:
        """What NVML read while it ran."""
        return cast(SensorValues, self.evidence.get("sensors", {}))

    @property
    def throttle_reasons(self) -> set[str]:
        traced = filter(None, self.evidence.get("trace", {}).get("throttle", ()))
        return set(self.sensors.get("throttle", ())).union(*traced)

    @property
    def clock_mhz(self) -> float:
        return statistics.median(self.clocks_mhz) if self.clocks_mhz else math.nan

    @property
    def samples_cycles(self) -> list[float]:
        """The samples in cycles, each at its own clock; empty where no clock was measured."""
        return [s * mhz * 1e6 for s, mhz in zip(self.samples_s, self.clocks_mhz, strict=False)]

    def interval(self, values: Sequence[float]) -> tuple[float, float, float]:
        """Give low, median and high of anything that has a value for each sample."""
        return median_interval(values, self.evidence.get("rounds", 1))

    @cached_property
    def estimate(self) -> tuple[float, float, float]:
        """Low, median and high, in `unit`. NaN without samples."""
        if self.unit in RATES:
            values = [1 / s if s else math.inf for s in self.samples_s]
        elif self.unit == "cycles":
            values = self.samples_cycles
        else:
            values = [s * 1e9 for s in self.samples_s]
        return self.interval(values) if values else (math.nan, math.nan, math.nan)

    @property
    def is_unreliable(self) -> bool:
        """Whether its interval is too wide for a ratio or a share."""
        low, _, high = self.estimate
        return is_too_wide(low, high)

    @property
    def cost(self) -> tuple[float, float, float]:
        """Low, median and high of the time for a fixed amount of work. It is in cycles if `unit` is."""
        costs = self.samples_cycles if self.unit == "cycles" else self.samples_s
        return self.interval(costs) if costs else (math.nan, math.nan, math.nan)

    @property
    def work_per_call(self) -> float:
        """The `flop=` or `bytes=` that a user's function declares, and otherwise 1."""
        return float(self.evidence.get("work_per_call", 1))

    @property
    def call_samples_s(self) -> tuple[float, ...]:
        """The time of one call of a user's function, in each sample."""
        work = self.work_per_call / (1e9 if self.unit in RATES else 1)
        return tuple(seconds * work for seconds in self.samples_s)

    @property
    def call_seconds(self) -> tuple[float, float, float]:
        """Low, median and high of those."""
        return median_interval(self.call_samples_s)

    @property
    def value(self) -> float:
        return self.estimate[1]


@dataclass(frozen=True)
class Commit:
    """The git commit of the user's code, under pytest-benchmark's names. All None outside a repository."""

    id: str | None = None
    branch: str | None = None
    dirty: bool | None = None  # whether tracked files differed from it


@dataclass(frozen=True)
class Health:
    """The counters and states that NVML gave for one GPU, under the names of `hardware/health.py`."""

    before: dict[str, int]
    after: dict[str, int] | None = None  # None if the run was killed
    xids: tuple[int, ...] | None = None  # during the run; None if they could not be watched
    seconds: Reading = 0  # between the two readings


@dataclass(frozen=True, kw_only=True)
class Port:
    """One reading of an InfiniBand or RoCE port."""

    state: str  # "ACTIVE", "DOWN", ...
    rate_gbits: Reading  # a second; 0 if unknown
    counters: dict[str, Count] = field(default_factory=dict)  # under the names of sysfs

    @property
    def is_up(self) -> bool:
        return self.state == "ACTIVE"


@dataclass(frozen=True)
class Network:
    """A node's ports by name, before the run and after it."""

    before: dict[str, Port]
    after: dict[str, Port] | None = None  # None if the run was killed
    seconds: Reading = 0  # between the two readings


@dataclass(frozen=True, kw_only=True)
class Run:
    """Everything that `report` and `check` need."""

    format: int = FORMAT  # of the file that it was read from
    started: str  # ISO 8601, UTC
    cpu: Cpu
    gpus: tuple[Gpu, ...] = ()  # those measured
    system: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    commit: Commit = Commit()
    label: str = ""
    command: str = ""
    mode: str = "default"  # or "quick" or "full"
    devices: tuple[str, ...] = ()  # as selected
    families: tuple[str, ...] = ()  # as selected
    whole_suite: bool = False  # whether those were all that its release had
    keyword: str = ""  # the expression of -k
    sheets: tuple[UserDatasheet, ...] = ()
    expect: str = ""
    waived: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    health: dict[str, Health] = field(default_factory=dict)  # by device
    network: Network | None = None  # None where it was not read
    no_gpu: str = ""  # why none was measured, if one was wanted
    complete: bool = True
    results: tuple[Result, ...] = ()

    def identical_to(self, gpu: Gpu) -> list[Gpu]:
        """The run's GPUs of this one's model, itself among them."""
        return [other for other in self.gpus if other.model == gpu.model]

    def gpu(self, device: str) -> Gpu | None:
        return next((gpu for gpu in self.gpus if gpu.device == device), None)
