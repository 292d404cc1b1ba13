"""Products run at the tensor cores' peak, less a few synthetic stalls. `mock/cublas.py` counts cuBLAS's."""

from tests.mock_driver.mock import cublas

# The k of one instruction's m x n x k, from the PTX in `ptx.cuh`.
DEPTH = {"fp64": 8, "tf32": 8, "fp16": 16, "bf16": 16, "int8": 32, "fp8": 32, "fp4": 64}
WARP = 32
WARPGROUP = 128


def mma_slowdown(card, dtype):
    """Hopper spaces `mma.sync` 6 cycles apart, where its peak needs 4."""
    return 1.5 if card.arch == 90 and dtype != "fp64" else 1


def wgmma_slowdown(a_in_registers, block_threads):
    """One warpgroup with A in shared memory is made the slowest, so that the choice shows."""
    return 1.1 if block_threads == WARPGROUP and not a_in_registers else 1


def products(launch):
    """A warp's instruction is a product of 16 x 8 x depth."""
    dtype, chains, steps = launch.template
    per_thread = launch.arguments.iterations * chains * steps * 16 * 8 * DEPTH[dtype] / WARP
    return launch.fmas_s(per_thread, f"tensor_{dtype}") * mma_slowdown(launch.card, dtype)


def warpgroup_products(launch):
    """A warpgroup's instruction is a product of 64 x 256 x depth."""
    dtype, source, steps = launch.template
    per_thread = launch.arguments.iterations * steps * 64 * 256 * DEPTH[dtype] / WARPGROUP
    slowdown = wgmma_slowdown(source == "from_registers", launch.block_threads)
    return launch.fmas_s(per_thread, f"tensor_{dtype}") * slowdown


def peak_gflops(case):
    return case.card.gflops(f"tensor_{case.params['dtype']}")


def wgmma_gflops(case):
    config = case.evidence["shape"]
    return peak_gflops(case) / wgmma_slowdown(config["a_in_registers"], config["block_threads"])


SECONDS = {"products": products, "warpgroup_products": warpgroup_products}
VALUES = {
    "mma": lambda case: peak_gflops(case) / mma_slowdown(case.card, case.params["dtype"]),
    "wgmma": wgmma_gflops,
    "cublas": lambda case: peak_gflops(case) * cublas.EFFICIENCY,
    "zeros": lambda case: VALUES[case.params["kernel"]](case),
}
