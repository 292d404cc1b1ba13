"""Dense matrix products on the tensor cores."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.kernels.tensor import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = [
    mark.frontends("cupy"),
    mark.bound("tensor_{dtype}"),
    mark.headline("tensor fp16", dtype="fp16"),
]
DTYPES = ("fp16", "bf16", "tf32", "int8")
BEYOND_MMA = ("9.0", "10.0", "10.3", "11.0")  # whose peak needs newer instructions than `mma.sync`


@mark.sweep(dtype=DTYPES)
@mark.kernels.with_args(lambda dtype: [kernel for kernel in on_gpu.KERNELS if kernel.template[0] == dtype])
@mark.bound("tensor_fp16", saturates=False, dtype="fp16", cc=BEYOND_MMA)
@mark.compute_bound
@mark.label("mma.sync fp16", dtype="fp16", cc=BEYOND_MMA)
@mark.check(dtype="fp16", cc=lambda cc: cc not in BEYOND_MMA)
def bench_mma(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """`mma.sync` on registers, accumulating in 32 bits."""
    measure(on_gpu.mma(frontend, dtype))


@mark.sweep(dtype=DTYPES)
@mark.kernels
@mark.library
@mark.check(dtype="fp16")
def bench_cublas(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """A large product of random matrices through cuBLAS: what real code gets."""
    measure(on_gpu.cublas(frontend, dtype))
