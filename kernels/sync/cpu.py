"""Atomic adds, and a cache line that two cores pass to and fro."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import CpuKernel, Function, Simd
from warpmeter.kernels._cpu.pool import ROW
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, Unsupported, expect


def _add(simd: Simd) -> Function:
    """Add 2 to the total atomically, once per iteration."""

    def run(iterations: int, total: Words, done: Words) -> None:
        for _ in range(iterations):
            simd.atomic_add(total, 0, 2)
        done[0] += iterations

    return run


def _pass(simd: Simd) -> Function:
    """Wait until the counter says that it is this side's turn, and then pass the turn on."""

    def run(iterations: int, turn: Words, side: int, done: Words) -> None:
        mine = 2 * done[0] + side
        for _ in range(iterations):
            while simd.acquire(turn, 0) != mine:
                pass
            simd.release(turn, 0, mine + 1)
            mine += 2
        done[0] += iterations

    return run


def _adder(target: CpuTarget) -> CpuKernel:
    return CpuKernel(target, _add, {}, [CpuClaim(mnemonics={"lock|ldaddal|stlxr": 1})])


def _passer(target: CpuTarget) -> CpuKernel:
    return CpuKernel(target, _pass, {}, [CpuClaim(loaded_bytes=8)])


def atomic_add(cpu: Cpu, threads: int) -> CpuWorkload:
    """The time that each thread takes for an atomic add, while all add to one word."""
    kernel = _adder(CpuTarget.of(cpu))
    # Row 0 has the total, and each other row a thread's own count.
    words = memory.allocate(ROW * (1 + threads), np.int64).reshape(-1, ROW)

    def verify() -> None:
        total = np.zeros(1, np.int64)
        kernel.run(3, total, np.zeros(1, np.int64))
        expect("the total of three adds", total, 6)

    def check() -> None:
        adds = max(words[1:, 0].sum(), 1)  # so that it fails if nothing was timed
        expect("the total of all threads' adds", words[0, 0], 2 * adds)

    return CpuWorkload(
        unit="ns",
        work_per_iteration=1,
        verify=verify,
        check=check,
        evidence=kernel.evidence(),
        threads=threads,
        bind=lambda index: kernel.bound(words[0], words[1 + index]),
    )


def core_to_core(cpu: Cpu, core: int) -> CpuWorkload:
    """The time for a store of the first core to be seen by another, which is half of a round trip."""
    if not cpu.can_pin:
        raise Unsupported("this system cannot pin threads to cores")
    kernel = _passer(CpuTarget.of(cpu))
    # Rows 0 and 1 have each side's own count, and row 2 the counter that they pass.
    words = memory.allocate(3 * ROW, np.int64).reshape(-1, ROW)

    def verify() -> None:
        own = np.zeros((3, ROW), np.int64)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda side: kernel.run(3, own[2], side, own[side]), (0, 1)))
        expect("the turns of three round trips", own[2, 0], 6)

    return CpuWorkload(
        unit="ns",
        work_per_iteration=2,
        verify=verify,
        check=lambda: expect("the timed turns", words[2, 0], 2 * max(words[0, 0], 1)),
        evidence=kernel.evidence(),
        threads=2,
        places=(cpu.cores[0], cpu.cores[core]),
        bind=lambda side: kernel.bound(words[2], side, words[side]),
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield from (_adder(target), _passer(target))
