"""What each benchmark gives on the synthetic H100 and CPU. Nothing here was measured."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support.suite import CPU, GPU, KIB, MIB

GPU_MHZ = 1800.0
CPU_MHZ = 3000.0
GPU_LIMIT = 2 * 128 * GPU.sms * GPU_MHZ / 1e3  # the theoretical fp32 peak at that clock, in GFLOP/s
GPU_PEAK = 0.99 * GPU_LIMIT
CPU_CORE_PEAK = 192.0

RATE_OF = {"fp32": 1, "fp64": 0.5, "fp16": 2, "bf16": 1.9, "int32": 0.5}
TENSOR_RATE_OF = {"fp16": 1, "bf16": 1, "tf32": 0.5, "int8": 2}
DRAM_GBPS = {"read": 3150, "write": 3000, "copy": 2900, "triad": 3050}
HOST_SLOWDOWN = {"cupy": 1, "numba": 6}
BRANCH_NS = {"sorted": 0.7, "random": 4.2}
FP32_LANES = {"sse": 4, "avx2": 8, "avx512": 16}
LANE_UTILISATION = {"equal": 1.0, "straggler": 0.0615, "random": 0.526, "sorted": 1.0}
# By the number of live values: a thread's registers, and the warps that then fit on an SM.
OCCUPANCY = {
    1: (18, 64),
    24: (40, 48),
    48: (64, 32),
    80: (96, 20),
    112: (128, 16),
    152: (168, 12),
    224: (241, 8),
}
# Each level's capacity in bytes, and its latency in ns.
GPU_LEVELS = {
    "shared": (0, 15),
    "L1": (230 * KIB, 18),
    "L2": (26 * MIB, 150),
    "far": (55 * MIB, 270),
    "DRAM": (1e12, 380),
}
CPU_LEVELS = {"L1": (48 * KIB, 1.33), "L2": (MIB, 4.5), "L3": (24 * MIB, 16), "DRAM": (1e12, 100)}
# The only instructions that get a row: their latency in cycles, their results a cycle, and their evidence.
INSTRUCTIONS = {
    "fma.f32": (
        4,
        128,
        {"sass": "FFMA", "sass_count": 1, "scheduled_cycles": 4, "documented_per_sm_cycle": 128},
    ),
    "div.f32": (58, 7, {"sass": "5 FFMA + FCHK", "sass_count": 9}),
    "fma.f32 scalar": (5, 2, {"sass": "vfmadd231ss"}),
    "div.u32 scalar": (12, 0.2, {"sass": "divl"}),
}


@dataclass(frozen=True)
class Recipe:
    """How to fill in one benchmark's rows.

    `value` and `evidence` take a row's parameters and its `frontend` by keyword. `value` takes the evidence
    too. A row for which `only` is false is left out.
    """

    unit: str
    value: Callable[..., float]
    evidence: Callable[..., dict] = lambda **_: {}
    only: Callable[..., bool] = lambda **_: True
    timer: str = "device"  # on a GPU
    has_clock: bool = True


def _on_host(value, **fields):
    """Make the recipe of a GPU benchmark that the host times."""
    return Recipe("ns", value, timer="host", has_clock=False, **fields)


def _footprint(size_bytes, last_cache_bytes):
    return {"footprint_bytes": size_bytes, "fits_last_cache": size_bytes <= last_cache_bytes}


def _latency(levels, page_evidence):
    def ladder_ns(bytes, **_):
        return next(ns for capacity_bytes, ns in levels.values() if bytes <= capacity_bytes)

    return {
        "latency/level": Recipe("ns", lambda level, **_: levels[level][1], lambda **_: page_evidence),
        "latency/ladder": Recipe("ns", ladder_ns, lambda **_: page_evidence),
    }


def _patterns(speed):
    def in_dram(**_):
        return {"footprint_bytes": 512 * MIB, "fits_last_cache": False}

    threshold = Recipe("GOP/s", lambda form, **_: speed * {"fused": 6, "passes": 1.2}[form], in_dram)
    permute = Recipe("GOP/s", lambda order, **_: speed * {"ordered": 2.4, "random": 0.3}[order], in_dram)
    return {
        "patterns/threshold": threshold,
        "patterns/any": Recipe("GOP/s", lambda **_: 28 * speed, in_dram),
        "patterns/gather": permute,
        "patterns/scatter": permute,
    }


def _hierarchy(speed, most_loaders):
    def loaded_ns(loaders, **_):
        return 340 + 560 * loaders / most_loaders

    def background_reads(loaders, **_):
        background_gbps = 28 * speed * loaders / most_loaders
        return {"bytes_per_load": background_gbps * loaded_ns(loaders)}

    return {
        "hierarchy/footprint": Recipe("GB/s", lambda bytes, **_: speed * (80 if bytes <= 32 * MIB else 30)),
        "hierarchy/tlb": Recipe("ns", lambda bytes, **_: 140 if bytes <= 16 * MIB else 190),
        "hierarchy/loaded": Recipe("ns", loaded_ns, background_reads),
    }


def _instructions(processors, clock_mhz):
    def latency_cycles(op, **_):
        return INSTRUCTIONS[op][0]

    def gops(op, **_):
        return INSTRUCTIONS[op][1] * processors * clock_mhz / 1e3

    def machine_code(op, **_):
        return INSTRUCTIONS[op][2]

    def has_row(op, **_):
        return op in INSTRUCTIONS

    return {
        "instructions/latency": Recipe("cycles", latency_cycles, machine_code, only=has_row),
        "instructions/throughput": Recipe("GOP/s", gops, machine_code, only=has_row),
    }


def _loops(gflops):
    return Recipe(
        "GFLOP/s",
        lambda lane_utilisation, **_: gflops * lane_utilisation,
        lambda trips, **_: {"lane_utilisation": LANE_UTILISATION[trips]},
    )


def _tensor(fp16_gflops):
    """Make the recipe of a tensor kernel that stays under the power limit, so its burst is no faster."""

    def rate(dtype, **_):
        return fp16_gflops * TENSOR_RATE_OF[dtype]

    def burst(dtype, **_):
        return {"burst": {"samples_s": [1 / rate(dtype)] * 6, "clocks_mhz": [GPU_MHZ] * 6}}

    return Recipe("GFLOP/s", rate, burst, only=lambda dtype, **_: dtype in TENSOR_RATE_OF)


def _paths_gflops(split, paths, **_):
    return 56000 / paths if split == "lane" else 56000


def _active_lanes(split, paths, **_):
    return {"active_lanes": 32 / paths if split == "lane" else 32.0}


def _if_else_gflops(form, condition, length, **_):
    if form == "predicated":
        return 29000 * length / (length + 1)
    uniform_gflops = 58000 * length / (length + 6)
    return uniform_gflops if condition == "uniform" else uniform_gflops / 2


def _occupancy(live, **_):
    registers, resident_warps = OCCUPANCY[live]
    return {"registers": registers, "resident_warps": resident_warps}


def _copy_gbps(memory, bytes, **_):
    link_gbps = 55 if memory == "pinned" else 11
    return bytes / (3000 + bytes / link_gbps)


def _to_shared_gbps(level, way, **_):
    return {"L2": 5000, "DRAM": 2000}[level] * {"loads": 1, "cp.async": 1.25, "cp.async.bulk": 0.5}[way]


def _gpu_offload_ns(op, data, elements, **_):
    kernel_ns = elements * (0.02 if op == "heavy" else 0.003)
    pageable_ns = 29000 + kernel_ns + elements
    return {"copied": pageable_ns, "pinned": pageable_ns / 8, "resident": 9000 + kernel_ns}[data]


def _cpu_offload_ns(op, baseline, elements, **_):
    simd_ns = elements * (8 if op == "heavy" else 0.2)
    return {"scalar": 8 * simd_ns, "simd": 200 + simd_ns, "all_cores": 4000 + simd_ns / 2}[baseline]


def _lanes(dtype="fp32", width="avx512", **_):
    if width == "scalar":
        return {"lanes": 1}
    return {"lanes": FP32_LANES[width] // 2 if dtype == "fp64" else FP32_LANES[width]}


GPU_RECIPES = {
    "fma/peak": Recipe("GFLOP/s", lambda dtype, **_: GPU_PEAK * RATE_OF[dtype]),
    "fma/latency": Recipe("cycles", lambda dtype, **_: 4 / RATE_OF[dtype]),
    "tensor/mma": _tensor(620e3),
    "tensor/cublas": _tensor(740e3),
    "bandwidth/dram": Recipe("GB/s", lambda op, **_: DRAM_GBPS[op]),
    "bandwidth/tuned": Recipe("GB/s", lambda op, **_: 0.99 * DRAM_GBPS[op]),
    "bandwidth/cache": Recipe("GB/s", lambda level, **_: {"L2": 6000, "L1": 29000, "shared": 30000}[level]),
    "bandwidth/stride": Recipe("GB/s", lambda stride, **_: 3000 / min(stride, 16)),
    "bandwidth/banks": Recipe("GB/s", lambda ways, **_: 30000 / ways),
    "bandwidth/roofline": Recipe(
        "GFLOP/s", lambda flop_per_byte, **_: 0.95 * min(GPU_PEAK, 3150 * flop_per_byte)
    ),
    "transfer/copy": Recipe("GB/s", _copy_gbps, has_clock=False),
    "launch/enqueue": _on_host(
        lambda arguments, frontend, **_: HOST_SLOWDOWN[frontend] * (3000 + 400 * arguments)
    ),
    "launch/round_trip": _on_host(lambda frontend, **_: 9000 * HOST_SLOWDOWN[frontend]),
    "launch/graph_enqueue": _on_host(lambda **_: 300),
    "launch/gap": Recipe("ns", lambda arguments, **_: 2000 + 10 * arguments, has_clock=False),
    "launch/graph_gap": Recipe("ns", lambda **_: 1100, has_clock=False),
    "divergence/paths": Recipe("GFLOP/s", _paths_gflops, _active_lanes),
    "divergence/select": Recipe("GOP/s", lambda **_: 15000),
    "divergence/arms": Recipe("GFLOP/s", _if_else_gflops),
    "divergence/loops": _loops(55000),
    "occupancy/warps": Recipe("GFLOP/s", lambda chains, warps, **_: GPU_PEAK * min(1, chains * warps / 16)),
    "occupancy/registers": Recipe("GOP/s", lambda resident_warps, **_: resident_warps / 4, _occupancy),
    "occupancy/in_flight": Recipe("GOP/s", lambda warps, **_: min(warps / 3, 16)),
    "vector/arithmetic": Recipe("GFLOP/s", lambda **_: GPU_PEAK),
    "vector/loads": Recipe("GB/s", lambda components, **_: 750 * components),
    "vector/scalar_loads": Recipe("GB/s", lambda components, **_: 750 * components),
    "offload/apply": _on_host(
        _gpu_offload_ns, evidence=lambda elements, **_: _footprint(4 * elements, GPU.l2_bytes)
    ),
    "sync/barrier": Recipe("cycles", lambda block_threads, **_: 20 + block_threads / 16),
    "sync/threadfence": Recipe("cycles", lambda scope, **_: {"block": 20, "gpu": 700, "system": 1400}[scope]),
    "sync/fence": Recipe("cycles", lambda scope, **_: {"block": 11, "gpu": 550, "system": 1100}[scope]),
    "sync/shared_atomic": Recipe("GOP/s", lambda sharers, **_: 200 / min(sharers, 32)),
    "sync/global_atomic": Recipe("GOP/s", lambda sharers, **_: 62.5 / min(sharers, 1024)),
    "hierarchy/to_shared": Recipe("GB/s", _to_shared_gbps),
    **_hierarchy(speed=100, most_loaders=GPU.sms - 1),
    **_instructions(processors=GPU.sms, clock_mhz=GPU_MHZ),
    **_latency(GPU_LEVELS, page_evidence={}),
    **_patterns(speed=100),
}
CPU_RECIPES = {
    "fma/peak": Recipe(
        "GFLOP/s",
        lambda dtype, threads, **_: CPU_CORE_PEAK * RATE_OF[dtype] * threads,
        _lanes,
        only=lambda dtype, **_: dtype != "fp16",  # which this CPU lacks
    ),
    "fma/width": Recipe("GFLOP/s", lambda lanes, threads, **_: 12 * lanes * threads, _lanes),
    "fma/latency": Recipe("cycles", lambda **_: 4),
    "tensor/dot": Recipe(
        "GFLOP/s", lambda threads, **_: 750 * threads, only=lambda dtype, **_: dtype == "int8"
    ),
    "bandwidth/dram": Recipe("GB/s", lambda threads, **_: 25 * threads),
    "bandwidth/cache": Recipe(
        "GB/s", lambda level, threads, **_: {"L1": 190, "L2": 95, "L3": 60}[level] * threads
    ),
    "bandwidth/roofline": Recipe("GFLOP/s", lambda flop_per_byte, **_: 0.9 * min(384, 50 * flop_per_byte)),
    "launch/call": Recipe("ns", lambda **_: 150),
    "launch/fork_join": Recipe("ns", lambda **_: 4000),
    "divergence/branch": Recipe("ns", lambda form, order, **_: BRANCH_NS[order] if form == "branch" else 0.3),
    "divergence/loops": _loops(80),
    "occupancy/chains": Recipe("GFLOP/s", lambda chains, **_: 24 * min(chains, 8), _lanes),
    "occupancy/threads": Recipe("GFLOP/s", lambda threads, **_: CPU_CORE_PEAK * min(threads, 2)),
    "occupancy/in_flight": Recipe("GOP/s", lambda chases, **_: min(chases, 12) / 100),
    "vector/arithmetic": Recipe("GFLOP/s", lambda components, **_: 12 * components),
    "vector/layout": Recipe(
        "GOP/s", lambda layout, components, **_: {"aos": 6, "soa": 24}[layout] / components
    ),
    "offload/apply": Recipe(
        "ns", _cpu_offload_ns, lambda elements, **_: _footprint(4 * elements, CPU.cache_bytes[-1])
    ),
    "sync/atomic": Recipe("ns", lambda threads, **_: 3 * threads**2),
    "sync/core_to_core": Recipe("ns", lambda **_: 45),
    **_hierarchy(speed=1, most_loaders=len(CPU.cores) - 1),
    **_instructions(processors=1, clock_mhz=CPU_MHZ),
    **_latency(CPU_LEVELS, page_evidence={"page_bytes": 2 * MIB}),
    **_patterns(speed=1),
}
