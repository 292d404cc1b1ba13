"""Short vectors on a CPU: the lanes that they leave idle, and the cost of unpacking structures."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, SIZE, STEP, ArraySweep
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.fma.cpu import chain_kernel, chain_workload
from warpmeter.workload import CpuWorkload

VECTORS = 1024  # with 4 components and their results, 20 KiB: inside any L1


def _four_lanes(target: CpuTarget) -> CpuKernel:
    return chain_kernel(target, "fp32", target.widths[1])


def arithmetic(cpu: Cpu, components: int) -> CpuWorkload:
    """FMAs on 4-lane registers, of which only `components` lanes count."""
    workload = chain_workload(_four_lanes(CpuTarget.of(cpu)), threads=1, useful_lanes=components)
    return replace(workload, evidence={**workload.evidence, "lane_utilisation": components / 4})


def _squared_lengths(simd: Simd, layout: str, components: int, lanes: int) -> Function:
    """Square and add the components of vectors, which lie as "aos" or as "soa"."""
    vectors = simd.Pack("fp32", lanes, components)
    structures = layout == "aos"

    def run(iterations: int, cursor: Words, source: Memory, out: Memory) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step, lanes):
                if structures:
                    v = simd.load_interleaved(vectors, source, i * components)
                else:
                    v = simd.load_apart(vectors, source, i, size)
                simd.store(out, i, simd.total(simd.multiply(v, v)))
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _layout_kernel(target: CpuTarget, layout: str, components: int) -> CpuKernel:
    lanes = target.lanes("fp32")
    claim = CpuClaim(
        operations={"add": components - 1}, lanes=lanes, stored_bytes=4 * lanes, shuffles=layout == "aos"
    )
    return CpuKernel(
        target, _squared_lengths, {"layout": layout, "components": components, "lanes": lanes}, [claim]
    )


def layout(cpu: Cpu, layout: str, components: int) -> CpuWorkload:
    """Squared lengths of vectors in L1, as an array of structures or as a structure of arrays."""

    def arrays(size: int, _: int) -> list[Array]:
        return [memory.noise(size * components, np.float32), memory.poisoned(size, np.float32)]

    def model(where: Array, source: Array, out: Array) -> tuple[Array, Array]:
        fields = source.reshape(-1, components).T if layout == "aos" else source.reshape(components, -1)
        # `cumsum` adds in order, as the kernel does.
        return out[where], np.cumsum(fields[:, where] ** 2, axis=0)[-1]

    sweep = ArraySweep(_layout_kernel(CpuTarget.of(cpu), layout, components), VECTORS, arrays)
    evidence = footprints.evidence(cpu, threads=1, size_bytes=4 * VECTORS * (components + 1))
    return sweep.workload(
        unit="GOP/s", work_per_element=1, elements=VECTORS, threads=1, evidence=evidence, model=model
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield _four_lanes(target)
    for components in (2, 3, 4):
        yield from (_layout_kernel(target, layout, components) for layout in ("aos", "soa"))
