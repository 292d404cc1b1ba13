"""Multiply-add chains on the GPU."""

from dataclasses import replace
from itertools import chain
from typing import Any

from warpmeter.kernels._cuda.chains import PAIRED, Chains
from warpmeter.kernels._cuda.claims import Clocked, Loop
from warpmeter.kernels._cuda.kernel import Kernel, archs_from
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.workload import Frontend, GpuWorkload

OPCODES = {"fp32": "FFMA", "fp64": "DFMA", "fp16": "HFMA2", "bf16": "HFMA2.BF16_V2", "int32": "IMAD"}
FIRST_ARCH = {"fp16": 53, "bf16": 80}


def chains_kernel(dtype: str, chains: int, steps: int, share: float = 0.99) -> Kernel:
    """Independent chains with `steps` FMAs each per iteration, which are at least `share` of the loop."""
    opcode = OPCODES[dtype]
    return Kernel(
        "fma",
        "chains",
        template=(dtype, chains, steps),
        signature=f"{dtype}* {dtype}* {dtype} int32 u64*",
        claims=(Loop(opcode, chains * steps, share=share), Clocked(opcode)),
        archs=archs_from(FIRST_ARCH.get(dtype, 0)),
    )


def _peak_kernels(dtype: str) -> list[Kernel]:
    return [chains_kernel(dtype, chains, steps) for chains, steps in CONFIGS.get(dtype, [(8, 128)])]


# Chains and steps for the user's GPU to choose from. bf16 cannot count past 128 steps per iteration.
CONFIGS = {"fp32": [(8, 64), (8, 128), (4, 256)], "fp64": [(4, 256), (8, 128)]}
PEAK = {dtype: _peak_kernels(dtype) for dtype in OPCODES}
LATENCY = {dtype: chains_kernel(dtype, chains=1, steps=512, share=0.98) for dtype in ("fp32", "fp64")}
KERNELS = (*chain.from_iterable(PEAK.values()), *LATENCY.values())


def throughput(program: Program, grid: Grid, **evidence: Any) -> tuple[Chains, GpuWorkload]:
    """Build the launches of a `chains_kernel` on this grid, and the workload that measures their rate."""
    template = program.kernel.template
    dtype = str(template[0])
    chains, steps = map(int, template[1:])
    lanes = 2 if dtype in PAIRED else 1
    launches = Chains(program, grid, dtype, chains)
    workload = launches.workload(
        work_per_thread=2 * chains * steps * lanes,
        verify=lambda: launches.verify(lambda iterations: iterations * steps),
        unit="GOP/s" if dtype == "int32" else "GFLOP/s",
        evidence=program.evidence(grid, chains=chains, steps=steps) | evidence,
    )
    return launches, workload


def peak(frontend: Frontend, dtype: str) -> list[GpuWorkload]:
    """The candidates for the peak: each kernel on a full GPU, and with 512 threads on each SM."""
    candidates = []
    for program in load(frontend, *PEAK[dtype]):
        candidates.append((program, program.full_grid(256)))
        candidates.append((program, Grid(frontend.gpu.sms, 512)))
    return [throughput(program, grid)[1] for program, grid in candidates]


def latency(frontend: Frontend, dtype: str) -> GpuWorkload:
    """The cycles of one FMA, from one chain in one warp."""
    (program,) = load(frontend, LATENCY[dtype])
    steps = int(program.kernel.template[-1])
    _, workload = throughput(program, Grid(1, 32))
    return replace(workload, unit="cycles", work_per_iteration=steps, timer="counters", slope=True)
