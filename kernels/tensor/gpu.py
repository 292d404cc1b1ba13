"""Our own matrix products on the tensor cores: `mma.sync`, and Hopper's `wgmma`."""

from itertools import chain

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

CHAINS = 4
STEPS = 16
SOURCES = ("from_shared", "from_registers")
HOPPER = 90


def _mma_kernels(dtype: str) -> list[Kernel]:
    """A kernel for each set of architectures that compiles this type's `mma.sync` alike."""
    word = f"u{TYPES[dtype].word_bits}"
    return [
        Kernel(
            "tensor",
            "products",
            template=(dtype, CHAINS, STEPS),
            signature=f"{word}* {word}* int32 u64*",
            claims=(Loop(sass.opcode, CHAINS * STEPS * sass.times),),
            frontends=("cupy",),
            archs=archs,
            arch_specific=sass.arch_specific,
        )
        for archs, sass in TYPES[dtype].mma.items()
    ]


def _wgmma_kernels(dtype: str) -> list[Kernel]:
    """A kernel for each of the `SOURCES` of A."""
    tensor_type = TYPES[dtype]
    return [
        Kernel(
            "tensor",
            "warpgroup_products",
            template=(dtype, source, STEPS),
            signature="u32* u32* int32 u64*",
            claims=(
                Loop(f"{tensor_type.wgmma}.64x256x{tensor_type.depth}", STEPS),
                Pipelined(tensor_type.wgmma),
            ),
            frontends=("cupy",),
            archs=(HOPPER,),
            arch_specific=True,
        )
        for source in SOURCES
    ]


MMA = {dtype: _mma_kernels(dtype) for dtype, tensor_type in TYPES.items() if tensor_type.mma}
WGMMA = {dtype: _wgmma_kernels(dtype) for dtype, tensor_type in TYPES.items() if tensor_type.wgmma}
KERNELS = (*chain.from_iterable(MMA.values()), *chain.from_iterable(WGMMA.values()))


def _products(
    program: Program,
    grid: Grid,
    tensor_type: TensorType,
    zeros: bool,
    sums: int,
    operand_words: tuple[int, int],
    **config: int,
) -> GpuWorkload:
    """The rate of a kernel whose threads hold that many `sums`, and add `STEPS` products to each.

    `operand_words` are the sizes of A and of B. `config` goes into the evidence.
    """
    out = Buffer(sums * grid.threads, tensor_type.sums)
    timestamps = Timestamps(grid)
    word = np.dtype(f"u{tensor_type.sums.itemsize}")
    kept, bits = tensor_type.random_bits(zeros)
    random_words = np.frombuffer(rng().bytes(sum(operand_words) * word.itemsize), word)
    a_and_b = (random_words & kept) | bits
    first_sums = (
        np.zeros(TABLE, tensor_type.sums) if zeros else rng().integers(-8, 8, TABLE).astype(tensor_type.sums)
    )
    operands = Buffer.of(np.concatenate([a_and_b, first_sums.view(word)]))
    last_iterations = 1

    def enqueue(iterations: int) -> None:
        nonlocal last_iterations
        last_iterations = iterations
        program(grid, out, operands, iterations, timestamps)

    def verify() -> None:
        """Check the sums of twos times threes, which are the same under any layout.

        They are small, since fp8's sums may keep only 14 bits.
        """
        starts = np.arange(TABLE).astype(tensor_type.sums)
        twos_and_threes = np.array([tensor_type.word_of(2), tensor_type.word_of(3)], word).repeat(
            operand_words
        )
        known = Buffer.of(np.concatenate([twos_and_threes, starts.view(word)]))
        began = np.concatenate([np.resize(np.roll(starts, -c), grid.threads) for c in range(sums)])
        for iterations in (1, 2):
            out.poison()
            program(grid, out, known, iterations, timestamps)
            wanted = began + iterations * STEPS * tensor_type.depth * 2 * 3
            expect(f"the sums after {iterations} iterations", out.read(), wanted)

    return GpuWorkload(
        unit=tensor_type.unit,
        work_per_iteration=2 * tensor_type.depth * STEPS * sums * grid.threads,
        enqueue=enqueue,
        counters=timestamps.counters,
        verify=verify,
        check=same_each_time(out, lambda: enqueue(last_iterations)),
        evidence=program.evidence(grid, **config, steps=STEPS),
    )


def mma(frontend: Frontend, dtype: str, zeros: bool = False) -> list[GpuWorkload]:
    """The candidates for `mma.sync`: on a full GPU, and with one large block on each SM."""
    gpu = frontend.gpu
    tensor_type = dtypes.require(gpu, dtype)
    kernels = [kernel for kernel in MMA[dtype] if gpu.arch in kernel.archs]
    if not kernels:
        raise Unsupported(f"compute capability {gpu.cc} has no fast mma.sync for {dtype}")
    (program,) = load(frontend, *kernels)
    threads = 256 if tensor_type.word_bits == 64 else 512  # fp64 takes too many registers for 512
    return [
        _products(
            program, grid, tensor_type, zeros, sums=4 * CHAINS, operand_words=(TABLE, TABLE), chains=CHAINS
        )
        for grid in (program.full_grid(), Grid(gpu.sms, threads))
    ]


def wgmma(frontend: Frontend, dtype: str, zeros: bool = False) -> list[GpuWorkload]:
    """The candidates for `wgmma`: one block on each SM, of one warpgroup or two, with A from each source."""
    if frontend.gpu.arch != HOPPER:
        raise Unsupported("only Hopper has wgmma")
    candidates = []
    for source, program in zip(SOURCES, load(frontend, *WGMMA[dtype]), strict=True):
        for threads in (128, 256):
            workload = _products(
                program,
                Grid(program.sms, threads),
                TYPES[dtype],
                zeros,
                sums=128,
                operand_words=(64 * 32, 256 * 32),
                a_in_registers=int(source == "from_registers"),
            )
            candidates.append(workload)
    return candidates
