"""Updating an array in place from Python: on one scalar core, one SIMD core, or all cores with SIMD."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Memory
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.pool import Pool, caller
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.offload import HEAVY_STEPS
from warpmeter.workload import HostWorkload, WrongOutput, expect

GRAIN = 256  # elements: every kernel's step divides it, and so must a size
STEPS_PER_ROUND = 16  # of the heavy kernel's inner loop
_FACTOR = 0x2545F491  # odd, so that no number of multiplications ends in zeros


def _update(simd: Simd, op: str, lanes: int, unroll: int) -> Function:
    """Multiply or xor every element, in place."""
    block = simd.Pack("int32", lanes, unroll)
    update = getattr(simd, op)
    operand = block.but(count=1)

    def run(data: Memory, elements: int, operands: Memory) -> None:
        v = simd.load(operand, operands, 0)
        for i in range(0, elements, lanes * unroll):
            simd.store(data, i, update(simd.load(block, data, i), v))

    return run


def _heavy(simd: Simd, lanes: int, unroll: int) -> Function:
    """Take every element through `HEAVY_STEPS` FMAs, in place."""
    block = simd.Pack("fp32", lanes, unroll)
    operand = simd.Pack("fp32", lanes)
    rounds = HEAVY_STEPS // STEPS_PER_ROUND

    def run(data: Memory, elements: int, operands: Memory) -> None:
        a = simd.load(operand, operands, 0)
        b = simd.load(operand, operands, lanes)
        for i in range(0, elements, lanes * unroll):
            simd.prefetch(block, data, i + lanes * unroll)
            x = simd.load(block, data, i)
            for _ in range(rounds):
                x = simd.multiply_add(x, a, b, STEPS_PER_ROUND)
            simd.store(data, i, x)

    return run


def _kernel(target: CpuTarget, op: str, scalar: bool) -> CpuKernel:
    dtype = "fp32" if op == "heavy" else "int32"
    lanes = 1 if scalar else target.lanes(dtype)
    if op == "heavy":
        # On NEON each step needs a copy of b to add into, and so a second register.
        unroll = 8 if target.accumulates and not scalar else target.registers // 2
        claim = CpuClaim(operations={"FMA": unroll * STEPS_PER_ROUND}, lanes=lanes, chains=unroll)
        return CpuKernel(target, _heavy, {"lanes": lanes, "unroll": unroll}, [claim])
    if op == "multiply" and not {"sse4.1", "neon"} & set(target.features):
        lanes = 1  # SSE2 cannot multiply 32-bit lanes
    block_bytes = 16 * lanes
    claim = CpuClaim(
        operations={op: 4}, dtype="int32", lanes=lanes, loaded_bytes=block_bytes, stored_bytes=block_bytes
    )
    return CpuKernel(target, _update, {"op": op, "lanes": lanes, "unroll": 4}, [claim])


def _fill_in_parts(cpu: Cpu, parts: list[Array]) -> None:
    """Fill each part on the core that will update it, so that its memory lies near that core."""

    def fill(core: int, part: Array) -> None:
        with host.pinned(core):
            memory.fill(part)

    with ThreadPoolExecutor(len(parts)) as threads:
        list(threads.map(fill, cpu.cores, parts))


def _split(data: Array, threads: int) -> list[Array]:
    """A part for each thread, in whole grains. The caller's comes from the end, and is never empty."""
    grains = len(data) // GRAIN
    edges = [grains * thread // threads * GRAIN for thread in range(threads + 1)]
    parts = [data[start:end] for start, end in pairwise(edges)]
    return parts[::-1]


def apply(cpu: Cpu, op: str, baseline: str, elements: int) -> HostWorkload:
    """One update of an array in place. `baseline` is "scalar", "simd" or "all_cores"."""
    kernel = _kernel(CpuTarget.of(cpu), op, scalar=baseline == "scalar")
    threads = len(cpu.cores) if baseline == "all_cores" else 1
    lanes = kernel.config["lanes"]
    data = memory.allocate(
        footprints.affordable(4 * elements) // 4, np.float32 if op == "heavy" else np.int32
    )
    parts = _split(data, threads)
    operands = np.zeros((2, lanes), data.dtype)
    tasks = [(part.ctypes.data, len(part), operands.ctypes.data) for part in parts]
    call: Callable[[int], None]
    if threads > 1:
        call = Pool(cpu, [(kernel.address, *arguments) for arguments in tasks])
    else:
        call = caller(cpu, kernel, *tasks[0])
    sample = slice(None, None, 1 + elements // 65536 * 2)  # the elements that are checked

    def verify() -> None:
        _fill_in_parts(cpu, parts)
        if op == "heavy":
            data[sample] = np.arange(len(data[sample]))
            operands[:] = 1
            wanted = data[sample] + HEAVY_STEPS
        else:
            operands[:] = _FACTOR
            wanted = data[sample] * _FACTOR if op == "multiply" else data[sample] ^ _FACTOR
        call(1)
        expect("the array after one call", data[sample], wanted)
        if op == "heavy":
            operands[:] = [[-1], [0.7]]  # which swings to and fro however often it is applied

    def check() -> None:
        if isinstance(call, Pool):
            call.stop()
        if not np.isfinite(data[sample]).all() or np.ptp(data[sample]) == 0:
            raise WrongOutput("the timed calls left the array constant, or not finite")

    evidence = kernel.evidence(**footprints.evidence(cpu, threads, data.nbytes))
    return HostWorkload(
        unit="ns", work_per_iteration=1, verify=verify, check=check, evidence=evidence, call=call
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    for op in ("multiply", "xor", "heavy"):
        yield from (_kernel(target, op, scalar) for scalar in (True, False))
