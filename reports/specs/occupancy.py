"""The occupancy that a kernel's registers and shared memory allow, by the rules of CUDA's calculator."""

from functools import cache

from warpmeter.reports.specs.catalog import read_table

WARP = 32
MOST_BLOCK_THREADS = 1024
REGISTERS_PER_SM = 1 << 16
SCHEDULERS = 4  # each has a quarter of the registers, and a warp's must all be in one quarter
REGISTER_UNIT = 256  # a warp gets a multiple of these


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@cache
def _limits(arch: int) -> tuple[int, int, int] | None:
    """An SM's warps, blocks and bytes of shared memory."""
    for row in read_table("architectures"):
        if row["cc"] == f"{arch // 10}.{arch % 10}" and "blocks_per_sm" in row:
            return (
                int(row["threads_per_sm"]) // WARP,
                int(row["blocks_per_sm"]),
                int(row["shared_kib_per_sm"]) << 10,
            )
    return None


@cache
def occupancy(arch: int, registers: int, shared_bytes: int, block_threads: int) -> float | None:
    """The share of an SM's warps that can be resident on `sm_<arch>`, or None if we lack its limits.

    Without `block_threads`, it is that of the best size of block.
    """
    limits = _limits(arch)
    if limits is None:
        return None
    most_warps, most_blocks, most_shared_bytes = limits
    warp_registers = _round_up(max(registers, 1) * WARP, REGISTER_UNIT)
    warps = min(most_warps, REGISTERS_PER_SM // SCHEDULERS // warp_registers * SCHEDULERS)
    # From sm_80 on, the driver takes 1 KiB of each block's shared memory.
    block_bytes = _round_up(shared_bytes + 1024, 128) if arch >= 80 else _round_up(shared_bytes, 256)
    if block_bytes:
        most_blocks = min(most_blocks, most_shared_bytes // block_bytes)
    sizes = [block_threads] if block_threads else range(WARP, MOST_BLOCK_THREADS + 1, WARP)
    block_warps = (_round_up(size, WARP) // WARP for size in sizes)
    return max(each * min(most_blocks, warps // each) for each in block_warps) / most_warps
