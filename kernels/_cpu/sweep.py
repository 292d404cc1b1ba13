"""Workloads that go round and round their arrays, a step for each iteration, resuming where they stopped.

Their kernels take `(iterations, cursor, *arrays)`, of which the last is the output. The cursor has the words
named below.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpmeter.kernels._cpu.kernel import Array, CpuKernel
from warpmeter.workload import CpuWorkload, NativeCall, Unit, expect

AT = 0  # the element to resume at
STEP = 1  # elements per iteration
SIZE = 2  # elements in each array
EXTRA = 3  # for the kernel's own use

VERIFIED_STEPS = 5  # the length of the arrays that verify a kernel
_CHECKED_ELEMENTS = 4093

# Takes positions and the arrays; gives what was written for those positions, and what should have been.
Model = Callable[..., tuple[Array, Array]]


def checked_positions(size: int) -> Array:
    """The positions at which a timed output is compared."""
    return np.linspace(0, size - 1, min(size, _CHECKED_ELEMENTS)).astype(np.int64)


@dataclass(frozen=True)
class ArraySweep:
    """A kernel that sweeps arrays, and the way to make them."""

    kernel: CpuKernel
    step: int  # elements per iteration
    arrays: Callable[[int, int], list[Array]]  # for that many elements and that thread, freshly filled
    extra: int = 0  # for the kernel's own use

    def cursor(self, size: int) -> Array:
        """A new cursor. It is mid-way through its own 256 bytes, so no two threads write one line."""
        cursor = np.zeros(32, np.int64)[16:]
        cursor[: EXTRA + 1] = 0, self.step, size, self.extra
        return cursor

    def run(self, iterations: int, arrays: list[Array]) -> None:
        """Run that many iterations from the start of arrays of `VERIFIED_STEPS`, and check the cursor."""
        cursor = self.cursor(VERIFIED_STEPS * self.step)
        self.kernel.run(iterations, cursor, *arrays)
        expect("the place to resume at", cursor[AT], iterations % VERIFIED_STEPS * self.step)

    def verify(self, model: Model) -> None:
        """Check that each iteration gets one more step of the output right, until all of it is."""
        size = VERIFIED_STEPS * self.step
        for iterations in (2, VERIFIED_STEPS + 1):
            arrays = self.arrays(size, 0)
            self.run(iterations, arrays)
            written, wanted = model(np.arange(size), *arrays)
            done = min(iterations * self.step, size)
            expect(f"the output of {iterations} iterations", written[:done], wanted[:done])
            right_too_early = np.sum(written[done:] == wanted[done:])
            expect(f"elements right beyond {iterations} iterations", right_too_early, 0)

    def workload(
        self,
        *,
        unit: Unit,
        work_per_element: float,
        elements: int,
        threads: int,
        evidence: Mapping[str, Any],
        model: Model,
        verify: Callable[[], None] | None = None,
    ) -> CpuWorkload:
        """A workload in which each thread sweeps `elements` of arrays that it fills itself.

        The elements are rounded down to whole steps. `model` checks the timed output, and without `verify`
        serves for that too.
        """
        size = max(elements // self.step, 1) * self.step
        arrays_of_thread: dict[int, list[Array]] = {}

        def bind(index: int) -> NativeCall:
            arrays_of_thread[index] = self.arrays(size, index)
            return self.kernel.bound(self.cursor(size), *arrays_of_thread[index])

        def check() -> None:
            positions = checked_positions(size)
            for index, arrays in arrays_of_thread.items():
                expect(f"thread {index}'s timed output", *model(positions, *arrays))

        return CpuWorkload(
            unit=unit,
            work_per_iteration=work_per_element * self.step * threads,
            verify=verify or (lambda: self.verify(model)),
            check=check,
            evidence=self.kernel.evidence(**evidence),
            warm_iterations=size // self.step,
            threads=threads,
            bind=bind,
        )
