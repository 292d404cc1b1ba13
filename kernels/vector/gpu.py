"""Arithmetic and loads on vectors of one to four components."""

from warpmeter.kernels._cuda.chains import Chains
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels.bandwidth.gpu import read_dram
from warpmeter.kernels.bandwidth.reading import read_kernel
from warpmeter.workload import Frontend, GpuWorkload

PER_ITERATION = 768  # FMAs, whatever the width
VECTORS = 4  # in each thread
ARITHMETIC = {
    width: Kernel(
        "vector",
        "vectors",
        template=(width, PER_ITERATION // VECTORS // width),
        signature="fp32* fp32* fp32 int32 u64*",
        claims=(Loop("FFMA", PER_ITERATION, share=0.99),),
    )
    for width in (1, 2, 3, 4)
}
LOADS = {width: read_kernel(width, "ca", loads=1) for width in ARITHMETIC}
SCALAR_LOADS = {count: read_kernel(1, "ca", loads=count) for count in ARITHMETIC}
KERNELS = tuple(dict.fromkeys([*ARITHMETIC.values(), *LOADS.values(), *SCALAR_LOADS.values()]))


def arithmetic(frontend: Frontend, components: int) -> GpuWorkload:
    """FMAs on vectors of that many components."""
    (program,) = load(frontend, ARITHMETIC[components])
    chains = Chains(program, program.full_grid(), "fp32", VECTORS * components)

    def verify() -> None:
        chains.verify(lambda iterations: iterations * PER_ITERATION // chains.count)

    return chains.workload(2 * PER_ITERATION, verify)


def loads(frontend: Frontend, components: int) -> GpuWorkload:
    """Reading DRAM in vectors of that many components."""
    return read_dram(frontend, LOADS[components])


def scalar_loads(frontend: Frontend, components: int) -> GpuWorkload:
    """Reading DRAM with that many scalar loads in flight in each thread."""
    return read_dram(frontend, SCALAR_LOADS[components])
