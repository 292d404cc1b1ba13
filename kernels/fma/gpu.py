"""Multiply-add chains on the GPU."""

from dataclasses import replace
from typing import Any

from warpmeter.kernels._cuda.chains import PAIRED, Chains
from warpmeter.kernels._cuda.claims import Clocked, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.workload import Frontend, GpuWorkload

OPCODES = {"fp32": "FFMA", "fp64": "DFMA", "fp16": "HFMA2", "bf16": "HFMA2.BF16_V2", "int32": "IMAD"}
FIRST_ARCH = {"fp16": 53, "bf16": 80}


def chains_kernel(dtype: str, chains: int, steps: int, share: float = 0.99) -> Kernel:
    return Kernel(
        "fma",
        "chains",
        (dtype, chains, steps),
        f"{dtype}* {dtype}* {dtype} int32 u64*",
        (Loop(OPCODES[dtype], chains * steps, share), Clocked(OPCODES[dtype])),
        archs=range(FIRST_ARCH.get(dtype, 0), 1000),
    )


# Chains and steps for the user's GPU to choose from. bf16 cannot count past 128 steps per iteration.
CONFIGS = {"fp32": [(8, 64), (8, 128), (4, 256)], "fp64": [(4, 256), (8, 128)]}
PEAK = {
    dtype: [chains_kernel(dtype, *config) for config in CONFIGS.get(dtype, [(8, 128)])] for dtype in OPCODES
}
LATENCY = {dtype: chains_kernel(dtype, 1, 512, 0.98) for dtype in ("fp32", "fp64")}
KERNELS = (*(kernel for kernels in PEAK.values() for kernel in kernels), *LATENCY.values())


def throughput(program: Program, grid: Grid, **evidence: Any) -> tuple[Chains, GpuWorkload]:
    """The launches of a `chains_kernel` on this grid, and their rate."""
    dtype, chains, steps = str(program.kernel.template[0]), *map(int, program.kernel.template[1:])
    run = Chains(program, grid, dtype, chains)
    return run, run.workload(
        2 * chains * steps * (2 if dtype in PAIRED else 1),
        lambda: run.verify(lambda iterations: iterations * steps),
        unit="GOP/s" if dtype == "int32" else "GFLOP/s",
        evidence=program.evidence(grid, chains=chains, steps=steps) | evidence,
    )


def peak(frontend: Frontend, dtype: str) -> list[GpuWorkload]:
    programs = load(frontend, *PEAK[dtype])
    grids = [(p, grid) for p in programs for grid in (p.full_grid(256), Grid(frontend.gpu.sms, 512))]
    return [throughput(program, grid)[1] for program, grid in grids]


def latency(frontend: Frontend, dtype: str) -> GpuWorkload:
    (program,) = load(frontend, LATENCY[dtype])
    steps = int(program.kernel.template[-1])
    return replace(
        throughput(program, Grid(1, 32))[1],
        unit="cycles",
        work_per_iteration=steps,
        timer="counters",
        slope=True,
    )
