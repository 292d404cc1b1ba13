"""The numba version of `kernels.cu`."""

import numpy as np
from numba import cuda, int64, uint32

from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    Function,
    Pointer,
    loader,
    multiply_add,
    stepper,
    storer,
    thread_index,
    timestamp,
)
from warpmeter.kernels._cuda.ptx import count_down, load_shared, shared_pool, store_shared, sum_shared_quad


def read_tiles(width: int, policy: str, loads: int, steps: int) -> Function:
    """Read tiles of `loads` vectors a thread, and take each float through `steps` FMAs."""
    load = loader(loads, width, policy)
    advance = stepper("fp32", steps - 1)
    zeros = (np.float32(0),) * width

    def kernel(
        sums: Pointer,
        data: Pointer,
        tiles: int,
        wrap: int,
        pitch: int,
        a: float,
        limit: float,
        timestamps: Pointer,
    ) -> None:
        partial = zeros
        step = int64(cuda.blockDim.x * pitch)
        tile = uint32(cuda.blockIdx.x)
        timestamp(timestamps, BEGIN)
        while tile < tiles:
            values = load(data, int64(tile & wrap) * loads * step + cuda.threadIdx.x * pitch, step)
            partial = multiply_add(partial, a, advance(values, a))
            tile = uint32(tile + cuda.gridDim.x)
        total = partial[0]
        for i in range(1, width):
            total += partial[i]
        if total <= limit:
            sums[thread_index()] = total
        timestamp(timestamps, END)

    return kernel


def stream(op: str, loads: int, policy: str) -> Function:
    """Write, copy or triad, a tile at a time."""
    write_only = op == "write_only"
    triad = op == "triad"
    load = loader(loads, 4, "ca" if write_only else policy)
    store = storer(policy)

    def kernel(out: Pointer, x: Pointer, y: Pointer, scale: float, tiles: int, timestamps: Pointer) -> None:
        step = 4 * cuda.blockDim.x
        tile = uint32(cuda.blockIdx.x)
        timestamp(timestamps, BEGIN)
        while tile < tiles:
            first = tile * loads * step + 4 * cuda.threadIdx.x
            values = load(x, 4 * cuda.threadIdx.x if write_only else first, step)
            if triad:
                values = multiply_add(values, scale, load(y, first, step))
            store(out, first, step, values)
            tile = uint32(tile + cuda.gridDim.x)
        timestamp(timestamps, END)

    return kernel


def read_shared(width: int, loads: int) -> Function:
    """Read `width` words of shared memory a lane, `loads` times per iteration."""
    read = sum_shared_quad if width == 4 else load_shared

    def kernel(sums: Pointer, pitch: int, iterations: int, timestamps: Pointer) -> None:
        lane = cuda.threadIdx.x & 31
        address = uint32(shared_pool() + 4 * pitch * lane)
        total = uint32(0)
        for i in range(width):
            store_shared(address + 4 * i, (lane * width + i + 1) * 0x9E3779B1)
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            for _ in range(loads):
                total = uint32(total + read(address))
        sums[thread_index()] = total
        timestamp(timestamps, END)

    return kernel
