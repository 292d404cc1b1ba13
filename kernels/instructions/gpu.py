"""Chains of one instruction: one in one warp for its latency, and eight in every thread for its rate."""

from typing import Any

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Steps
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import rng
from warpmeter.kernels.instructions.table import ROWS, Array, Row
from warpmeter.workload import Frontend, GpuWorkload, WrongOutput, expect

CHAINS = 8
LEAST_GROWTH = 3  # of the time, for four times the iterations


def kernel_of(row: Row, may_be_wide: bool = True) -> Kernel:
    word = "u64" if row.word is np.uint64 else "u32"
    return Kernel(
        "instructions",
        "repeat",
        (word, row.steps, int(row.leapfrog), int(may_be_wide)),
        f"{word}* {word}* u32 int32 u64*",
        (Steps(row.opcode, row.steps, row.per_step, 1 + may_be_wide),),
        ("cupy",),
        range(row.since, 1000),
        ptx=row.ptx,
    )


BY_NAME = {name: kernel_of(row) for name, row in ROWS.items()}
KERNELS = tuple(BY_NAME.values())


def _starts(row: Row) -> Array:
    """The 18 rows of 32 words that `chains` reads. Sums of these floats stay exact, even in fp16."""
    shape = 2 * CHAINS + 2, 32 * np.dtype(row.word).itemsize // np.dtype(row.dtype).itemsize
    whole = rng().integers(1, 1 << 32, shape)
    values = (1.5 + whole % 8 / 2 if row.dtype.startswith("f") else whole).astype(row.dtype)
    values[-2], values[-1] = row.a, 1
    return values.view(row.word)


def _ends(row: Row, starts: Array, chains: int, iterations: int) -> Array:
    x, y = starts[:chains].ravel(), starts[CHAINS : CHAINS + chains].ravel()
    a, b = np.tile(starts[-2:], chains)
    for _ in range(iterations * row.steps // chains):
        x, y = (y, row.apply(x, y, b)) if row.leapfrog else (row.apply(x, a, b), y)
    return (y if row.leapfrog else x).reshape(chains, 1, 32)


def _workload(row: Row, program: Program, grid: Grid, wide: bool, **fields: Any) -> GpuWorkload:
    starts, chains = _starts(row), CHAINS if wide else 1
    given, timestamps = Buffer.of(starts), Timestamps(grid)
    out = Buffer((1 + chains) * grid.threads, row.word)

    def verify() -> None:
        small = Grid(1, min(grid.block_threads, 64))
        for iterations in (1, 2)[: 1 + row.counts]:
            out.poison()
            program(small, out, given, wide, iterations, timestamps)
            got = out.read((1 + chains) * small.threads).reshape(1 + chains, -1, 32)
            if row.counts:
                expect(
                    f"the chains after {iterations} iterations",
                    got[1:],
                    _ends(row, starts, chains, iterations),
                )
        first, wanted = got[0], row.apply(*starts[-3:])
        if row.tolerance:
            first = np.where(abs(first.view("f4") - wanted.view("f4")) <= row.tolerance * 2, wanted, first)
        expect("the result of one step", first, wanted)

    def enqueue(iterations: int) -> None:
        program(grid, out, given, wide, iterations, timestamps)

    def cycles(iterations: int) -> float:
        enqueue(iterations)
        return timestamps.counters().cycles

    def check() -> None:
        """Where a chain settles, this and the audit are the proof of its length."""
        short, long = (min(cycles(iterations) for _ in range(2)) for iterations in (8, 32))
        if not long >= LEAST_GROWTH * short > 0:
            raise WrongOutput(f"four times the iterations took {long:.0f} cycles, against {short:.0f}")

    return GpuWorkload(enqueue=enqueue, counters=timestamps.counters, verify=verify, check=check, **fields)


def latency(frontend: Frontend, row: Row, kernel: Kernel, block_threads: int = 32) -> GpuWorkload:
    (program,), grid = load(frontend, kernel), Grid(1, block_threads)
    timing = {"unit": "cycles", "work_per_iteration": row.steps, "timer": "counters", "slope": True}
    return _workload(row, program, grid, False, evidence=program.evidence(grid), **timing)


def throughput(frontend: Frontend, name: str) -> GpuWorkload:
    (program,), row, arch = load(frontend, BY_NAME[name]), ROWS[name], frontend.gpu.arch
    grid = Grid(program.sms, 512)
    evidence = {key: value for key, value in program.evidence(grid).items() if key != "scheduled_cycles"}
    if documented := row.documented_on(arch):
        evidence |= {"documented_per_sm_cycle": documented, "documented_unconfirmed": arch in row.unconfirmed}
    work = row.steps * grid.threads
    return _workload(row, program, grid, True, unit="GOP/s", work_per_iteration=work, evidence=evidence)
