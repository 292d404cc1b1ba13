"""The CPU, the GPUs and the user's datasheets for them, as a run stores them."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Reading = Annotated[float, Meta(ge=0, le=1e18)]
SWITCH = "switch"


@dataclass(frozen=True)
class Board:
    """What NVML said of a GPU before the run. None is a query that it did not answer."""

    power_limit_w: Reading | None = None
    default_power_limit_w: Reading | None = None
    pcie_max_generation: Count | None = None
    pcie_max_width: Count | None = None
    mig: bool | None = None
    ecc_uncorrected: int | None = None
    utilisation_percent: Count | None = None
    idle_power_w: Reading | None = None
    pcie_board_generation: Count | None = None  # the newest that both the GPU and its slot have
    nvlinks: tuple[str, ...] | None = None  # the far end of each link that is up: SWITCH, or a PCI address
    display: bool | None = None  # whether it drives one
    vbios: str | None = None
    serial: str | None = None  # only with --expect


@dataclass(frozen=True)
class Gpu:
    """A GPU as its driver describes it. The driver gives 0 for what it does not know."""

    device: str  # "gpu0", ...
    name: str
    uuid: str
    pci_bus_id: str
    cc: Annotated[str, Meta(pattern=r"^\d+\.\d$")]  # the compute capability, as "9.0"
    sms: Count
    clock_mhz: Reading
    memory_clock_mhz: Reading
    bus_bits: Count
    memory_bytes: Count
    l2_bytes: Count
    max_threads_per_sm: Count = 0
    registers_per_sm: Count = 0
    shared_bytes_per_sm: Count = 0
    shared_bytes_per_block: Count = 0
    integrated: bool = False
    ecc: bool = False
    board: Board = field(default_factory=Board)

    @property
    def arch(self) -> int:
        """The compute capability as in `sm_90`."""
        return int(self.cc.replace(".", ""))

    @property
    def is_slice(self) -> bool:
        """Whether it is a MIG instance."""
        return bool(self.board.mig) or self.uuid.startswith("MIG-")

    @property
    def model(self) -> str:
        """What identical GPUs share. One name can cover two cards, or a card and its MIG slices."""
        return f"{self.name} ({self.sms} SMs, {self.bus_bits}-bit)"


@dataclass(frozen=True, kw_only=True)
class Cpu:
    """The part of the CPU that this process may use."""

    model: str
    arch: str = ""  # "x86_64" or "aarch64"
    cores: tuple[int, ...]  # one hardware thread of each core, inside the affinity mask and the quota
    hardware_threads: tuple[int, ...] = ()  # `cores` first, then their siblings
    efficiency_cores: tuple[int, ...] = ()  # the last of `cores`, where they are of two kinds
    virtual: bool = False  # whether a hypervisor is known to lie below
    widths: tuple[str, ...] = ()  # "scalar" first and the widest last: "sse", "avx", "avx2", "avx512", "neon"
    features: tuple[str, ...] = ()  # those that choose code, by LLVM's names: "fma", "avx512bf16", ...
    cache_bytes: tuple[Count, ...] = ()  # the data caches that one core sees, L1 first; empty if unknown
    last_cache_total_bytes: Count = 0  # over all of `cores`; 0 if unknown
    memory_bytes: Count = 0  # in a container, its limit
    can_pin: bool = False


@dataclass(frozen=True, kw_only=True)
class UserDatasheet:
    """A row of a `--sheet` file. None is a cell that was left empty."""

    name: str
    cc: str | None = None
    sms: Count | None = None
    bus_bits: Count | None = None
    boost_mhz: Reading | None = None
    fp32_tflops: Reading | None = None
    fp64_tflops: Reading | None = None
    tensor_tflops: Reading | None = None  # dense fp16, accumulating in fp32
    tensor_fp8_tflops: Reading | None = None
    tensor_fp4_tflops: Reading | None = None
    tensor_fp64_tflops: Reading | None = None
    memory_gbps: Reading | None = None
    power_w: Reading | None = None  # rated
