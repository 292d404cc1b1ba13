"""The devices that the mock driver imitates: real cards' attributes, with synthetic speeds."""

from dataclasses import dataclass, field, replace

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
# NVML's throttle reasons.
POWER_CAP = 0x04
THERMAL = 0x20


@dataclass(frozen=True)
class Fabric:
    """What NVML says of a card's NVLink fabric, in its numbers. The defaults are those of a healthy one."""

    state: int = 3
    status: int = 0
    health_mask: int = 0
    health_summary: int = 1


@dataclass(frozen=True)
class Card:
    """One mock GPU."""

    name: str
    cc: tuple[int, int]
    sms: int
    clock_mhz: int  # as the driver reports it
    memory_clock_mhz: int
    bus_bits: int
    memory_bytes: int
    l2_bytes: int
    threads_per_sm: int
    shared_bytes_per_sm: int
    rates: dict[str, int]  # FMAs a clock on each SM
    held_mhz: float  # the clock that it really runs at
    efficiency: float  # the share of `rates` that it reaches
    dram_gbps: float
    link_gbps: float = 12.0
    latency_cycles: dict[str, int] = field(
        default_factory=lambda: {"fma": 4, "shared": 23, "L1": 33, "L2": 260, "DRAM": 700}
    )
    timer_tick_ns: int = 1024
    integrated: bool = False
    ecc: bool = True
    used_bytes: int = 300 * MIB
    # What NVML says.
    power_limit_w: float = 70
    default_power_limit_w: float = 0  # where that is another
    capped_mhz: float = 0  # what the power limit leaves the tensor cores on random operands; 0 for all
    throttles: int = 0
    pcie: tuple[int, int] = (3, 16)
    max_pcie_width: int = 0  # where that is above the link's
    busy_percent: int = 0
    unsupported: str = "$^"  # a pattern for the queries that it does not support
    board_generation: int = 0  # of PCIe, where that is below the GPU's
    gpu_generation: int = 5  # which counts only beside a `board_generation`
    display: bool = False
    temperature_c: int = 61
    fabric: Fabric | None = None
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # in `mock/nvml.py`: before and after
    xids: tuple[int, ...] = ()
    serial: int = 0  # the cards of two nodes need different ones
    # Between cards. Every NVLink leads to a switch.
    nvlinks: int = 0
    nvlink_gbps: float = 22  # each way on one link
    dead_nvlinks: int = 0
    peer_access: bool = True
    slow_to: dict[int, float] = field(default_factory=dict)  # by the other card's index; 0 is a hang
    damages_copies: bool = False
    stuck_word: int | None = None  # its index, in every allocation that is long enough

    @property
    def arch(self):
        return 10 * self.cc[0] + self.cc[1]

    @property
    def reserved_shared_bytes(self):
        return KIB if self.arch >= 80 else 0

    @property
    def nvlinks_up(self):
        return self.nvlinks - self.dead_nvlinks

    def host_gbps(self, pinned):
        return self.link_gbps if pinned else self.link_gbps / 3

    def peer_gbps(self, other, access):
        """The speed of a copy to another card: through the host, over NVLink, or over PCIe."""
        if not access:
            return 0.45 * self.link_gbps
        links = min(self.nvlinks_up, other.nvlinks_up)
        return self.nvlink_gbps * links if links else 0.95 * self.link_gbps

    def gflops(self, dtype):
        return 2 * self.rates[dtype] * self.sms * self.held_mhz * self.efficiency / 1e3


def _rates(fp32, fp64, fp16, tensor):
    scalar = {"fp32": fp32, "fp64": fp64, "fp16": fp16, "bf16": fp16, "int32": 64}
    tensors = {"fp16": tensor, "bf16": tensor, "tf32": tensor // 2, "int8": 2 * tensor}
    tensors |= {"fp8": 2 * tensor, "fp4": 4 * tensor, "fp64": 2 * fp64}
    return scalar | {f"tensor_{dtype}": rate for dtype, rate in tensors.items()}


H100 = Card(
    name="NVIDIA H100 80GB HBM3",
    cc=(9, 0),
    sms=132,
    clock_mhz=1980,
    memory_clock_mhz=2619,
    bus_bits=5120,
    memory_bytes=80 * GIB,
    l2_bytes=50 * MIB,
    threads_per_sm=2048,
    shared_bytes_per_sm=228 * KIB,
    rates=_rates(fp32=128, fp64=64, fp16=256, tensor=2048),
    held_mhz=1965,
    efficiency=0.985,
    dram_gbps=3100,
    link_gbps=55,
    timer_tick_ns=32,
    power_limit_w=700,
    capped_mhz=1400,
    pcie=(5, 16),
)
H100_SXM = replace(H100, nvlinks=18, fabric=Fabric(health_summary=0))  # one of a board's eight
B200 = replace(
    H100,
    name="NVIDIA B200",
    cc=(10, 0),
    sms=148,
    clock_mhz=1965,
    memory_clock_mhz=3996,
    bus_bits=7680,
    memory_bytes=182_632 * MIB,
    l2_bytes=126 * MIB,
    rates=_rates(fp32=128, fp64=64, fp16=128, tensor=4096) | {"tensor_fp64": 64},
    held_mhz=1965,
    dram_gbps=7000,
    power_limit_w=1000,
    nvlinks=18,
    nvlink_gbps=44,
    fabric=Fabric(health_mask=2 << 6),
)
MIG = Card(
    name="NVIDIA A100 80GB PCIe MIG 1g.10gb",
    cc=(8, 0),
    sms=14,
    clock_mhz=1410,
    memory_clock_mhz=1512,
    bus_bits=640,
    memory_bytes=9728 * MIB,
    l2_bytes=5 * MIB,
    threads_per_sm=2048,
    shared_bytes_per_sm=164 * KIB,
    rates=_rates(fp32=64, fp64=32, fp16=256, tensor=1024),
    held_mhz=1410,
    efficiency=0.99,
    dram_gbps=215,
    link_gbps=24,
    power_limit_w=300,
    pcie=(4, 16),
    unsupported="Utilization|Ecc",
)
CAPPED_T4 = Card(
    name="Tesla T4",
    cc=(7, 5),
    sms=40,
    clock_mhz=1590,
    memory_clock_mhz=5001,
    bus_bits=256,
    memory_bytes=15 * GIB,
    l2_bytes=4 * MIB,
    threads_per_sm=1024,
    shared_bytes_per_sm=64 * KIB,
    rates=_rates(fp32=64, fp64=2, fp16=128, tensor=512),
    held_mhz=1110,
    efficiency=0.97,
    dram_gbps=275,
    throttles=POWER_CAP,
)
LAPTOP = Card(
    name="NVIDIA GeForce RTX 3060 Laptop GPU",
    cc=(8, 6),
    sms=30,
    clock_mhz=1425,
    memory_clock_mhz=7001,
    bus_bits=192,
    memory_bytes=6 * GIB,
    l2_bytes=3 * MIB,
    threads_per_sm=1536,
    shared_bytes_per_sm=100 * KIB,
    rates=_rates(fp32=128, fp64=2, fp16=128, tensor=512),
    held_mhz=1837,
    efficiency=0.98,
    dram_gbps=310,
    pcie=(4, 8),
    used_bytes=5 * GIB,
    ecc=False,
    unsupported="Ecc|Mig|PowerManagement",
)
ORIN = Card(
    name="Orin",
    cc=(8, 7),
    sms=16,
    clock_mhz=1300,
    memory_clock_mhz=1300,
    bus_bits=128,
    memory_bytes=30 * GIB,
    l2_bytes=4 * MIB,
    threads_per_sm=1536,
    shared_bytes_per_sm=164 * KIB,
    rates=_rates(fp32=128, fp64=2, fp16=256, tensor=1024),
    held_mhz=1300,
    efficiency=0.96,
    dram_gbps=180,
    integrated=True,
    ecc=False,
    unsupported="",
)
UNHEARD_OF = Card(
    name="NVIDIA X9000",
    cc=(19, 0),
    sms=10,
    clock_mhz=3000,
    memory_clock_mhz=5000,
    bus_bits=512,
    memory_bytes=48 * GIB,
    l2_bytes=8 * MIB,
    threads_per_sm=2048,
    shared_bytes_per_sm=228 * KIB,
    rates=_rates(fp32=256, fp64=16, fp16=512, tensor=4096),
    held_mhz=2900,
    efficiency=0.95,
    dram_gbps=600,
)

# No such cards exist. Their grids and buffers are small, so kernels run quickly on the host.
TINY = replace(
    H100, name="Tiny Hopper", sms=2, l2_bytes=MIB, memory_bytes=4 * GIB, bus_bits=128, dram_gbps=75
)
TINY_TURING = replace(CAPPED_T4, name="Tiny Turing", sms=2)
TINY_AMPERE = replace(MIG, name="Tiny Ampere", sms=2)
TINY_BLACKWELL = replace(LAPTOP, name="Tiny Blackwell", cc=(12, 0), sms=2, used_bytes=0)
LINKED = replace(TINY, nvlinks=12, memory_bytes=128 * MIB, used_bytes=0)
