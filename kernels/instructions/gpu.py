"""Chains of one instruction: one in one warp for its latency, and eight in every thread for its rate."""

from typing import Any

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Steps
from warpmeter.kernels._cuda.kernel import Kernel, archs_from
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import rng
from warpmeter.kernels.instructions.table import ROWS, Array, GpuInstruction
from warpmeter.workload import Frontend, GpuWorkload, WrongOutput, expect

CHAINS = 8
MIN_GROWTH = 3  # of the time, for four times the iterations


def kernel_of(instruction: GpuInstruction, may_be_wide: bool = True) -> Kernel:
    """The instruction's kernel. It has a loop of one chain, and with `may_be_wide` a second of `CHAINS`."""
    word = "u64" if instruction.word is np.uint64 else "u32"
    claim = Steps(instruction.opcode, instruction.steps, instruction.per_step, bodies=2 if may_be_wide else 1)
    return Kernel(
        "instructions",
        "repeat",
        template=(word, instruction.steps, int(instruction.leapfrog), int(may_be_wide)),
        signature=f"{word}* {word}* u32 int32 u64*",
        claims=(claim,),
        frontends=("cupy",),
        archs=archs_from(instruction.since),
        ptx=instruction.ptx,
    )


BY_NAME = {name: kernel_of(instruction) for name, instruction in ROWS.items()}
KERNELS = tuple(BY_NAME.values())


def _starts(instruction: GpuInstruction) -> Array:
    """The kernel's input, in rows of 32 words: 8 of x, 8 of y, a and b.

    Sums of these floats stay exact, even in fp16.
    """
    values_per_word = np.dtype(instruction.word).itemsize // np.dtype(instruction.dtype).itemsize
    integers = rng().integers(1, 1 << 32, (2 * CHAINS + 2, 32 * values_per_word))
    if instruction.dtype.startswith("f"):
        values = (1.5 + integers % 8 / 2).astype(instruction.dtype)
    else:
        values = integers.astype(instruction.dtype)
    values[-2] = instruction.a
    values[-1] = 1
    return values.view(instruction.word)


def _ends(instruction: GpuInstruction, starts: Array, chains: int, iterations: int) -> Array:
    """Where the model says that the chains of a warp end."""
    x = starts[:chains].ravel()
    y = starts[CHAINS : CHAINS + chains].ravel()
    a, b = np.tile(starts[-2:], chains)
    for _ in range(iterations * instruction.steps // chains):
        if instruction.leapfrog:
            x, y = y, instruction.apply(x, y, b)
        else:
            x = instruction.apply(x, a, b)
    return (y if instruction.leapfrog else x).reshape(chains, 1, 32)


def _check_one_step(instruction: GpuInstruction, starts: Array, results: Array) -> None:
    """Compare the kernel's single step with the model, within the instruction's tolerance."""
    wanted = instruction.apply(*starts[-3:])
    if instruction.tolerance:
        close = abs(results.view("f4") - wanted.view("f4")) <= instruction.tolerance * 2
        results = np.where(close, wanted, results)
    expect("the result of one step", results, wanted)


def _workload(
    instruction: GpuInstruction, program: Program, grid: Grid, wide: bool, **fields: Any
) -> GpuWorkload:
    """One chain in each thread, or with `wide` `CHAINS` of them. `fields` go to the workload."""
    starts = _starts(instruction)
    chains = CHAINS if wide else 1
    given = Buffer.of(starts)
    timestamps = Timestamps(grid)
    out = Buffer((1 + chains) * grid.threads, instruction.word)

    def verify() -> None:
        small = Grid(1, min(grid.block_threads, 64))
        lengths = (1, 2) if instruction.counts else (1,)
        for iterations in lengths:
            out.poison()
            program(small, out, given, wide, iterations, timestamps)
            got = out.read((1 + chains) * small.threads).reshape(1 + chains, -1, 32)
            if instruction.counts:
                wanted = _ends(instruction, starts, chains, iterations)
                expect(f"the chains after {iterations} iterations", got[1:], wanted)
        _check_one_step(instruction, starts, got[0])

    def enqueue(iterations: int) -> None:
        program(grid, out, given, wide, iterations, timestamps)

    def cycles(iterations: int) -> float:
        enqueue(iterations)
        return timestamps.counters().cycles

    def check() -> None:
        """Check that more iterations take longer.

        Where a chain settles, this and the audit are the only proof of its length.
        """
        short = min(cycles(8), cycles(8))
        long = min(cycles(32), cycles(32))
        if not long >= MIN_GROWTH * short > 0:
            raise WrongOutput(f"four times the iterations took {long:.0f} cycles, against {short:.0f}")

    return GpuWorkload(enqueue=enqueue, counters=timestamps.counters, verify=verify, check=check, **fields)


def latency(
    frontend: Frontend, instruction: GpuInstruction, kernel: Kernel, block_threads: int = 32
) -> GpuWorkload:
    """The cycles of one step, from one chain in one block."""
    (program,) = load(frontend, kernel)
    grid = Grid(1, block_threads)
    return _workload(
        instruction,
        program,
        grid,
        wide=False,
        unit="cycles",
        work_per_iteration=instruction.steps,
        timer="counters",
        slope=True,
        evidence=program.evidence(grid),
    )


def throughput(frontend: Frontend, name: str) -> GpuWorkload:
    """The rate of an instruction, with 16 warps on every SM."""
    (program,) = load(frontend, BY_NAME[name])
    instruction = ROWS[name]
    arch = frontend.gpu.arch
    grid = Grid(program.sms, 512)
    evidence = program.evidence(grid)
    evidence.pop("scheduled_cycles", None)  # which is about the loop with one chain
    if documented := instruction.documented_on(arch):
        evidence["documented_per_sm_cycle"] = documented
        evidence["documented_unconfirmed"] = arch in instruction.unconfirmed
    return _workload(
        instruction,
        program,
        grid,
        wide=True,
        unit="GOP/s",
        work_per_iteration=instruction.steps * grid.threads,
        evidence=evidence,
    )
