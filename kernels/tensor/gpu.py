"""Our own matrix products on the tensor cores: `mma.sync`, and Hopper's `wgmma`."""

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.chains import TABLE
from warpmeter.kernels._cuda.claims import Loop, Pipelined
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import rng, same_each_time
from warpmeter.kernels.tensor import dtypes
from warpmeter.kernels.tensor.dtypes import TYPES, TensorType
from warpmeter.workload import Frontend, GpuWorkload, Unsupported, expect

CHAINS, STEPS = 4, 16
SOURCES = ("from_shared", "from_registers")
HOPPER = 90

MMA = {
    dtype: [
        Kernel(
            "tensor",
            "products",
            (dtype, CHAINS, STEPS),
            f"u{kind.word_bits}* u{kind.word_bits}* int32 u64*",
            (Loop(sass.opcode, CHAINS * STEPS * sass.times),),
            ("cupy",),
            archs,
            sass.arch_specific,
        )
        for archs, sass in kind.mma.items()
    ]
    for dtype, kind in TYPES.items()
    if kind.mma
}
WGMMA = {
    dtype: [
        Kernel(
            "tensor",
            "warpgroup_products",
            (dtype, source, STEPS),
            "u32* u32* int32 u64*",
            (Loop(f"{kind.wgmma}.64x256x{kind.depth}", STEPS), Pipelined(kind.wgmma)),
            ("cupy",),
            (HOPPER,),
            arch_specific=True,
        )
        for source in SOURCES
    ]
    for dtype, kind in TYPES.items()
    if kind.wgmma
}
KERNELS = tuple(kernel for kernels in (*MMA.values(), *WGMMA.values()) for kernel in kernels)


def _products(
    program: Program,
    grid: Grid,
    kind: TensorType,
    zeros: bool,
    sums: int,
    operand_words: tuple[int, int],
    **config: int,
) -> GpuWorkload:
    """A kernel whose threads hold that many `sums`, and add `STEPS` instructions' products to each."""
    out, timestamps = Buffer(sums * grid.threads, kind.sums), Timestamps(grid)
    word, (kept, bits) = np.dtype(f"u{kind.sums.itemsize}"), kind.random_bits(zeros)
    random = np.frombuffer(rng().bytes(sum(operand_words) * word.itemsize), word) & kept | bits
    first_sums = (rng().integers(-8, 8, TABLE) * (not zeros)).astype(kind.sums)
    operands, last_iterations = Buffer.of(np.concatenate([random, first_sums.view(word)])), 1

    def enqueue(iterations: int) -> None:
        nonlocal last_iterations
        last_iterations = iterations
        program(grid, out, operands, iterations, timestamps)

    def verify() -> None:
        """Twos times threes give the same under any layout. fp8's sums may keep only 14 bits."""
        starts = np.arange(TABLE).astype(kind.sums)
        twos_and_threes = np.array([kind.word_of(2), kind.word_of(3)], word).repeat(operand_words)
        known = Buffer.of(np.concatenate([twos_and_threes, starts.view(word)]))
        began = np.concatenate([np.resize(np.roll(starts, -c), grid.threads) for c in range(sums)])
        for iterations in (1, 2):
            out.poison()
            program(grid, out, known, iterations, timestamps)
            wanted = began + iterations * STEPS * kind.depth * 2 * 3
            expect(f"the sums after {iterations} iterations", out.read(), wanted)

    return GpuWorkload(
        unit=kind.unit,
        work_per_iteration=2 * kind.depth * STEPS * sums * grid.threads,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        check=same_each_time(out, lambda: enqueue(last_iterations)),
        evidence=program.evidence(grid, **config, steps=STEPS),
    )


def mma(frontend: Frontend, dtype: str, zeros: bool = False) -> list[GpuWorkload]:
    gpu, kind = frontend.gpu, dtypes.on(frontend.gpu, dtype)
    if not (kernels := [kernel for kernel in MMA[dtype] if gpu.arch in kernel.archs]):
        raise Unsupported(f"compute capability {gpu.cc} has no fast mma.sync for {dtype}")
    (program,) = load(frontend, *kernels)
    threads = 512 * 32 // kind.word_bits  # fp64 takes too many registers for 512
    return [
        _products(program, grid, kind, zeros, 4 * CHAINS, (TABLE, TABLE), chains=CHAINS)
        for grid in (program.full_grid(), Grid(gpu.sms, threads))
    ]


def wgmma(frontend: Frontend, dtype: str, zeros: bool = False) -> list[GpuWorkload]:
    """One block on each SM, of one warpgroup or two."""
    if frontend.gpu.arch != HOPPER:
        raise Unsupported("only Hopper has wgmma")
    tiles = 64 * 32, 256 * 32
    return [
        _products(program, Grid(program.sms, threads), TYPES[dtype], zeros, 128, tiles, a_in_registers=index)
        for index, program in enumerate(load(frontend, *WGMMA[dtype]))
        for threads in (128, 256)
    ]
