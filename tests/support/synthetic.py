"""Runs for testing the reports: the rows of `reference/`, with synthetic values. None here was measured.

What a row declares, its timer, its unit and its evidence are those of the real run.
"""

import random
import re
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path

from tests.support.cards import declared
from warpmeter.record import RATES, Bound, Result, Run, read_run, write_run

KIB, MIB = 1 << 10, 1 << 20
REFERENCE = Path(__file__).parents[2] / "reference"
ON_GPU, ON_CPU = read_run(REFERENCE / "nvidia-h100-80gb-hbm3"), read_run(REFERENCE / "amd-epyc-zen5")
CPU = replace(ON_CPU.cpu, model="Synthetic CPU")
GPU_MHZ, CPU_MHZ = 1800.0, 3000.0
GPU_LIMIT = 2 * 128 * 132 * GPU_MHZ / 1e3
GPU_PEAK, CPU_CORE_PEAK = 0.99 * GPU_LIMIT, 192.0
RATE_OF = {"fp32": 1, "fp64": 0.5, "fp16": 2, "bf16": 1.9, "int32": 0.5}
TENSOR_RATE_OF = {"fp16": 1, "bf16": 1, "tf32": 0.5, "int8": 2}
BRANCH_NS = {"sorted": 0.7, "random": 4.2}
GPU_LEVELS = {"shared": (0, 15), "L1": (230 * KIB, 18), "L2": (26 * MIB, 150), "far": (55 * MIB, 270)}
CPU_LEVELS = {"L1": (48 * KIB, 1.33), "L2": (MIB, 4.5), "L3": (24 * MIB, 16), "DRAM": (1e12, 100)}
GPU_LEVELS["DRAM"] = 1e12, 380


def _latency(levels):
    return {
        "latency/level": lambda level, **_: levels[level][1],
        "latency/ladder": lambda bytes, **_: next(ns for size, ns in levels.values() if bytes <= size),
    }


def _patterns(speed):
    def permute(order, **_):
        return speed * {"ordered": 2.4, "random": 0.3}[order]

    return {
        "patterns/threshold": lambda form, **_: speed * {"fused": 6, "passes": 1.2}[form],
        "patterns/any": lambda **_: 28 * speed,
        "patterns/gather": permute,
        "patterns/scatter": permute,
    }


def _arms(form, condition, length, **_):
    if form == "predicated":
        return 29000 * length / (length + 1)
    return 58000 * length / (length + 6) / (1 if condition == "uniform" else 2)


def _offload(op, elements, data=None, baseline=None, **_):
    simd, resident = (elements * ns for ns in ((8, 0.02) if op == "heavy" else (0.2, 0.003)))
    on_gpu = {"copied": 29000 + resident + elements, "resident": 9000 + resident}
    return (on_gpu | {"simd": 200 + simd, "all_cores": 4000 + simd / 2, "scalar": 8 * simd})[data or baseline]


# Each benchmark's value, from its parameters, its evidence and `host`: how slow its front end's calls are.
GPU_VALUES = _latency(GPU_LEVELS) | _patterns(100) | {
    "fma/peak": lambda dtype, **_: GPU_PEAK * RATE_OF[dtype],
    "fma/latency": lambda dtype, **_: 4 / RATE_OF[dtype],
    "divergence/paths": lambda split, paths, **_: 56000 / (paths if split == "lane" else 1),
    "divergence/select": lambda **_: 15000,
    "divergence/arms": _arms,
    "divergence/loops": lambda lane_utilisation, **_: 55000 * lane_utilisation,
    "launch/enqueue": lambda arguments, host, **_: host * (3000 + 400 * arguments),
    "launch/gap": lambda arguments, **_: 2000 + 10 * arguments,
    "launch/round_trip": lambda host, **_: 9000 * host,
    "launch/graph_enqueue": lambda **_: 300,
    "launch/graph_gap": lambda **_: 1100,
    "bandwidth/dram": lambda op, **_: {"read": 3150, "write": 3000, "copy": 2900, "triad": 3050}[op],
    "bandwidth/cache": lambda level, **_: {"L2": 6000, "L1": 29000, "shared": 30000}[level],
    "bandwidth/stride": lambda stride, **_: 3000 / min(stride, 16),
    "bandwidth/banks": lambda ways, **_: 30000 / ways,
    "bandwidth/roofline": lambda flop_per_byte, **_: 0.95 * min(GPU_PEAK, 3150 * flop_per_byte),
    "occupancy/warps": lambda chains, warps, **_: GPU_PEAK * min(1, chains * warps / 16),
    "occupancy/registers": lambda resident_warps, **_: resident_warps / 4,
    "occupancy/in_flight": lambda warps, **_: min(warps / 3, 16),
    "vector/arithmetic": lambda **_: GPU_PEAK,
    "vector/loads": lambda components, **_: 750 * components,
    "offload/apply": _offload,
    "transfer/copy": lambda memory, bytes, **_: bytes / (3000 + bytes / (55 if memory == "pinned" else 11)),
    "tensor/mma": lambda dtype, **_: 620e3 * TENSOR_RATE_OF[dtype],
    "tensor/cublas": lambda dtype, **_: 740e3 * TENSOR_RATE_OF[dtype],
}  # fmt: skip
CPU_VALUES = _latency(CPU_LEVELS) | _patterns(1) | {
    "fma/peak": lambda dtype, threads, **_: CPU_CORE_PEAK * RATE_OF[dtype] * threads,
    "fma/width": lambda lanes, threads, **_: 12 * lanes * threads,
    "fma/latency": lambda **_: 4,
    "divergence/branch": lambda form, order, **_: BRANCH_NS[order] if form == "branch" else 0.3,
    "divergence/loops": lambda lane_utilisation, **_: 80 * lane_utilisation,
    "launch/call": lambda **_: 150,
    "launch/fork_join": lambda **_: 4000,
    "occupancy/chains": lambda chains, **_: 24 * min(chains, 8),
    "occupancy/threads": lambda threads, **_: CPU_CORE_PEAK * min(threads, 2),
    "occupancy/in_flight": lambda chases, **_: min(chases, 12) / 100,
    "vector/arithmetic": lambda components, **_: 12 * components,
    "vector/layout": lambda layout, components, **_: {"aos": 6, "soa": 24}[layout] / components,
    "offload/apply": _offload,
    "bandwidth/dram": lambda threads, **_: 25 * threads,
    "bandwidth/cache": lambda level, threads, **_: {"L1": 190, "L2": 95, "L3": 60}[level] * threads,
    "bandwidth/roofline": lambda flop_per_byte, **_: 0.9 * min(384, 50 * flop_per_byte),
}  # fmt: skip


def gpu_of(index=0, **changes):
    place = {
        "uuid": f"GPU-{index:08x}-1111-2222-3333-444455556666",
        "pci_bus_id": f"0000:{0x18 + index % 200:02x}:00.0",
    }
    return replace(ON_GPU.gpus[0], **{"device": f"gpu{index}", **place, **changes})


def valued(row, value, clocked=True, noise=0.001):
    """`row` with samples whose median is exactly `value`."""
    mhz = CPU_MHZ if row.device == "cpu" else GPU_MHZ
    seconds = 1 / value if row.unit in RATES else value / 1e9 if row.unit == "ns" else value / (mhz * 1e6)
    samples = tuple(seconds * (1 + noise * step / 3) for step in range(-4, 5))
    return replace(row, samples_s=samples, clocks_mhz=(mhz,) * len(samples) * clocked)


def result(path, value, unit, params=None, *, noise=0.001, evidence=None, **fields):
    """A row of any name. `path` is device/family/name/frontend."""
    names = dict(zip(("device", "family", "name", "frontend"), path.split("/"), strict=True))
    timer = "cpu" if names["device"] == "cpu" else "device"
    row = Result(**names, params=params or {}, unit=unit, timer=timer, evidence=evidence or {})
    return valued(replace(declared(row), **fields), value, noise=noise)


@cache
def _rows(device):
    real, values = (ON_CPU, CPU_VALUES) if device == "cpu" else (ON_GPU, GPU_VALUES)
    rows = []
    for row in (row for row in real.results if row.status == "ok" and row.device[:3] == device[:3]):
        given = row.evidence | row.params | {"host": 1 if row.frontend == "cupy" else 6}
        quiet = {"sensors": row.sensors | {"throttle": []}} if row.sensors else {}
        row = replace(row, device=device, flags=(), evidence=row.evidence | quiet)
        value = values[f"{row.family}/{row.name}"](**given)
        rows.append(valued(row, value, bool(row.clocks_mhz), 0.01 if device == "cpu" else 0.001))
    return rows


def sustained(device="gpu0", peak=GPU_PEAK, sensors=True):
    """Sixty seconds, the last fifty of them at nine tenths of the clock under a power cap."""
    times = [step / 10 for step in range(600)]
    shares = [1 if at < 10 else 0.9 for at in times]
    unread = [None] * len(times)
    trace = {
        "time_s": times,
        "power_w": [min(400 + 30 * at, 700) for at in times] if sensors else unread,
        "temperature_c": [40 + at // 2 for at in times] if sensors else unread,
        "throttle": [[] if share == 1 else ["power_cap"] for share in shares] if sensors else unread,
    }
    if device == "cpu":
        row = result("cpu/sustain/peak/numba", peak, "GFLOP/s", {"threads": 2})
    else:
        row = result(f"{device}/sustain/load/cupy", peak, "GFLOP/s", {"kernel": "fp32"})
    return replace(
        row,
        samples_s=tuple(1 / (peak * share) for share in shares),
        clocks_mhz=tuple(row.clock_mhz * share for share in shares),
        evidence={"trace": trace},
    )


def metered(row, watts):
    return replace(row, evidence=row.evidence | {"energy": {"power_w": watts, "rate": row.value}})


def settled(name, dtype, per_cycle, mhz, watts=700, **fields):
    """A tensor row of an H100, at that share of the peak. Its burst is at 1,830 MHz, the rest at `mhz`."""
    per_mhz = per_cycle * 132 * 4.096 * (2 if dtype == "fp8" else 1)
    evidence = {
        "burst": {"samples_s": [1 / (1830 * per_mhz)] * 6, "clocks_mhz": [1830.0] * 6},
        "sensors": {"throttle": ["power_cap"] * (mhz < 1830)},
    }
    row = result(f"gpu0/tensor/{name}/cupy", mhz * per_mhz, "GFLOP/s", {"dtype": dtype}, evidence=evidence)
    new = {"experimental": "wgmma" * (name in ("wgmma", "zeros")), "version": 2}
    if name == "zeros":
        new |= {"params": row.params | {"kernel": "wgmma"}, "label": "", "check": ""}
    else:
        new |= {"label": f"tensor {dtype}", "headline": True}
    return metered(replace(row, clocks_mhz=(mhz,) * len(row.samples_s), **new | fields), watts)


def with_todays_tensors(run, *changed):
    """`reference/` has no wgmma, burst, energy, CPU dot product, scalar loads or pinned offload."""
    rows = [
        settled("mma", "fp16", 0.665, 1830, 520),
        settled("cublas", "fp16", 0.92, 1390),
        settled("wgmma", "fp16", 0.98, 1500),
        settled("wgmma", "fp8", 0.97, 1600),
        settled("zeros", "fp16", 0.98, 1830, 450),
        result("cpu/tensor/dot/numba", 1500, "GOP/s", {"dtype": "int8", "threads": 2}),
    ]
    kept = [row for row in run.results if row.family != "tensor"]
    rows += [replace(row, name="scalar_loads") for row in kept if row.name == "loads"]
    pageable = [row for row in kept if row.params.get("data") == "copied"]
    rows += [valued(replace(row, params=row.params | {"data": "pinned"}), row.value / 8) for row in pageable]
    return replace(run, results=tuple({row.id: row for row in (*kept, *rows, *changed)}.values()))


def with_links(run, gbps=lambda a, b: 390, link=lambda a, b: ("nvlink", 18), bus_gbps=460):
    """The rows of `interconnect`, which one GPU cannot give `reference/`."""
    devices, rows = [gpu.device for gpu in run.gpus], []

    def add(device, name, value, bound, evidence, **params):
        path = f"{device}/interconnect/{name}/cupy"
        rows.append(result(path, value, "GB/s", params, evidence=evidence, bound=Bound(bound)))

    for a, b in permutations(range(len(devices)), 2):
        ends = devices[a], devices[b]
        evidence = dict(zip(("link", "nvlinks"), link(a, b), strict=True), gpus=list(ends))
        for name, ways in (("peer", 1), ("exchange", 2))[: 1 + (a < b)]:
            add(ends[0], name, ways * gbps(a, b), "peer_link", evidence, pair="-".join(ends), ways=ways)
    for device in devices:
        add(device, "host", 90, "host_links", {"gpus": [device]}, ways=2)
    for way in ("to_device", "to_host"):
        add(devices[0], "host_all", 45 * len(devices), "host_links", {"gpus": devices}, direction=way)
    for size in (4 * KIB, MIB, 1024 * MIB):
        add(
            devices[0],
            "all_reduce",
            size / (2e4 + size / bus_gbps),
            "collective",
            {"gpus": devices},
            bytes=size,
        )
    return replace(run, results=(*run.results, *rows), families=(*run.families, "interconnect"))


def with_fine_detail(run):
    """The families `instructions`, `sync` and `hierarchy`, which `reference/` does not have."""
    rows = []

    def add(path, value, unit, evidence=None, **params):
        frontend = "numba" if path.startswith("cpu") else "cupy"
        rows.append(result(f"{path}/{frontend}", value, unit, params, evidence=evidence))

    for op, sass, count, cycles, rate in (
        ("fma.f32", "FFMA", 1, 4, 128),
        ("div.f32", "5 FFMA + FCHK", 9, 58, 7),
    ):
        code = {"sass": sass, "sass_count": count}
        add(
            "gpu0/instructions/latency",
            cycles,
            "cycles",
            code | {"scheduled_cycles": 4} if count == 1 else code,
            op=op,
        )
        stated = {"documented_per_sm_cycle": 128} if count == 1 else {}
        add("gpu0/instructions/throughput", rate * 132 * GPU_MHZ / 1e3, "GOP/s", code | stated, op=op)
    for op, sass, cycles, rate in (
        ("fma.f32 scalar", "vfmadd231ss", 5, 2),
        ("div.u32 scalar", "divl", 12, 0.2),
    ):
        add("cpu/instructions/latency", cycles, "cycles", {"sass": sass}, op=op)
        add("cpu/instructions/throughput", rate * CPU_MHZ / 1e3, "GOP/s", {"sass": sass}, op=op)
    for threads in (32, 256, 1024):
        add("gpu0/sync/barrier", 20 + threads / 16, "cycles", block_threads=threads)
        add("gpu0/sync/shared_atomic", 6400 / threads, "GOP/s", sharers=threads // 32)
        add("gpu0/sync/global_atomic", 64000 / threads**2, "GOP/s", sharers=threads**2 // 1024)
    for scope, cycles in (("block", 11), ("gpu", 550), ("system", 1100)):
        add("gpu0/sync/fence", cycles, "cycles", scope=scope)
    for threads in (1, 2):
        add("cpu/sync/atomic", 3 * threads**2, "ns", threads=threads)
        add("cpu/sync/core_to_core", 45 * threads, "ns", core=threads)
    for device, speed in (("gpu0", 100), ("cpu", 1)):
        for size in (MIB << power for power in range(8)):
            add(f"{device}/hierarchy/footprint", speed * (80 if size <= 32 * MIB else 30), "GB/s", bytes=size)
            add(f"{device}/hierarchy/tlb", 140 if size <= 16 * MIB else 190, "ns", bytes=size)
        for loaders, ns in ((0, 340), (3, 400), (7, 900)):
            drawn = {"bytes_per_load": 4.0 * speed * loaders * ns}
            add(f"{device}/hierarchy/loaded", ns, "ns", drawn, loaders=loaders)
    for level, rate in (("L2", 5000), ("DRAM", 2000)):
        for way, gain in (("loads", 1), ("cp.async", 1.25), ("cp.async.bulk", 0.5)):
            add("gpu0/hierarchy/to_shared", rate * gain, "GB/s", way=way, level=level)
    return replace(run, results=(*run.results, *rows))


def make_run(gpus=1, cpu=True, quick=False, **fields):
    results = [row for at in range(gpus) for row in _rows(f"gpu{at}")]
    results += _rows("cpu") if cpu else []
    run = Run(
        started="2030-01-02T03:04:05+00:00",
        cpu=CPU,
        gpus=tuple(map(gpu_of, range(gpus))),
        system="Linux",
        versions={"warpmeter": "0.1.0", "driver": "580.1"},
        command="warpmeter run" + " --quick" * quick,
        mode="quick" if quick else "default",
        devices=("cpu",) * cpu + tuple(f"gpu{at}" for at in range(gpus)),
        results=tuple(row for row in results if row.headline or not quick),
    )
    return replace(run, **fields)


def scaled(run, factor, wanted=lambda row: True):
    """The run with the wanted rows `factor` times as fast. `factor` may be a function of the row."""

    def change(row):
        by = factor(row) if callable(factor) else factor
        return replace(row, samples_s=tuple(sample / by for sample in row.samples_s))

    return replace(run, results=tuple(change(row) if wanted(row) else row for row in run.results))


def jittered(run, seed, spread=0.002):
    generator = random.Random(seed)
    return scaled(run, lambda row: generator.gauss(1, spread))


def saved(run, folder):
    folder.mkdir(parents=True)
    write_run(run, folder / "run.json")
    return folder


def numbers(*paragraphs):
    """Those that a text states, so that a test need not hold its wording."""
    return {
        float(word.replace(",", "")) for word in re.findall(r"\b\d[\d,]*(?:\.\d+)?", " ".join(paragraphs))
    }
