"""Updating an array in place from Python: on one scalar core, one SIMD core, or all cores with SIMD."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Memory
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.pool import Pool, caller
from warpmeter.kernels._cpu.target import Target
from warpmeter.kernels.offload import HEAVY_STEPS
from warpmeter.workload import HostWorkload, WrongOutput, expect

GRAIN = 256  # elements: every kernel's step divides it, and so must a size
STEPS_PER_ROUND = 16
_FACTOR = 0x2545F491  # odd, so that no number of multiplications ends in zeros


def _update(simd: Simd, op: str, lanes: int, unroll: int) -> Function:
    block, update = simd.Pack("int32", lanes, unroll), getattr(simd, op)
    operand = block.but(count=1)

    def run(data: Memory, elements: int, operands: Memory) -> None:
        v = simd.load(operand, operands, 0)
        for i in range(0, elements, lanes * unroll):
            simd.store(data, i, update(simd.load(block, data, i), v))

    return run


def _heavy(simd: Simd, lanes: int, unroll: int) -> Function:
    block, operand = simd.Pack("fp32", lanes, unroll), simd.Pack("fp32", lanes)
    rounds = HEAVY_STEPS // STEPS_PER_ROUND

    def run(data: Memory, elements: int, operands: Memory) -> None:
        a, b = simd.load(operand, operands, 0), simd.load(operand, operands, lanes)
        for i in range(0, elements, lanes * unroll):
            simd.prefetch(block, data, i + lanes * unroll)
            x = simd.load(block, data, i)
            for _ in range(rounds):
                x = simd.multiply_add(x, a, b, STEPS_PER_ROUND)
            simd.store(data, i, x)

    return run


def _kernel(target: Target, op: str, scalar: bool) -> CpuKernel:
    lanes = 1 if scalar else target.lanes("fp32" if op == "heavy" else "int32")
    if op == "heavy":
        # On NEON each step needs a copy of b to add into, and so a second register.
        unroll = 8 if target.accumulates and not scalar else target.registers // 2
        claim = CpuClaim(operations={"FMA": unroll * STEPS_PER_ROUND}, lanes=lanes, chains=unroll)
        return CpuKernel(target, _heavy, {"lanes": lanes, "unroll": unroll}, [claim])
    if op == "multiply" and not {"sse4.1", "neon"} & set(target.features):
        lanes = 1  # SSE2 cannot multiply 32-bit lanes
    size = 16 * lanes
    claim = CpuClaim(operations={op: 4}, dtype="int32", lanes=lanes, loaded_bytes=size, stored_bytes=size)
    return CpuKernel(target, _update, {"op": op, "lanes": lanes, "unroll": 4}, [claim])


def _fill_in_parts(cpu: Cpu, parts: list[Array]) -> None:
    """Each part is first touched on the core that will update it."""

    def fill(core: int, part: Array) -> None:
        with host.pinned(core):
            memory.fill(part)

    with ThreadPoolExecutor(len(parts)) as threads:
        list(threads.map(fill, cpu.cores, parts))


def apply(cpu: Cpu, op: str, baseline: str, elements: int) -> HostWorkload:
    kernel = _kernel(Target.of(cpu), op, baseline == "scalar")
    threads, lanes = len(cpu.cores) if baseline == "all_cores" else 1, kernel.config["lanes"]
    data = memory.allocate(memory.affordable(4 * elements) // 4, np.float32 if op == "heavy" else np.int32)
    edges = [elements // GRAIN * thread // threads * GRAIN for thread in range(threads, -1, -1)]
    parts = [data[start:end] for end, start in pairwise(edges)]  # the caller's own is never empty
    operands = np.zeros((2, lanes), data.dtype)
    tasks = [(part.ctypes.data, len(part), operands.ctypes.data) for part in parts]
    call = Pool(cpu, [(kernel.address, *t) for t in tasks]) if threads > 1 else caller(cpu, kernel, *tasks[0])
    sample = slice(None, None, 1 + elements // 65536 * 2)

    def verify() -> None:
        _fill_in_parts(cpu, parts)
        if op == "heavy":
            data[sample] = np.arange(len(data[sample]))
            operands[:], wanted = 1, data[sample] + HEAVY_STEPS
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

    evidence = kernel.evidence(**memory.footprint(cpu, threads, data.nbytes))
    return HostWorkload(
        unit="ns", work_per_iteration=1, verify=verify, check=check, evidence=evidence, call=call
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    for op in ("multiply", "xor", "heavy"):
        yield from (_kernel(target, op, scalar) for scalar in (True, False))
