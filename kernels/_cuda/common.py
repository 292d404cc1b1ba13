"""What every family's numba kernels share. `common.cuh` has the same for C++.

numba has no unroll pragma, and one Python float in an expression makes it fp64. So chains are tuples, which
stay in registers, and the functions here make intrinsics that write out each step in the declared type.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import cuda, types, uint32
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from warpmeter.kernels._cuda import ptx

TIMED_BLOCKS = 4096  # the first blocks of a grid, which write timestamps
TABLE = 1024  # entries in a table of starting values

# The two moments of a timestamp.
BEGIN = 0
END = 1

Pointer = Any  # a numba CPointer, which indexes like an array
Function = Callable[..., None]
_F = TypeVar("_F", bound=Callable[..., Any])


def device(function: _F) -> _F:
    """Make a device function, as `cuda.jit(device=True)` does, but keep its type for mypy."""
    return cast(_F, cuda.jit(function, device=True))


@device
def thread_index() -> Any:
    return uint32(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)


@device
def thread_count() -> Any:
    return uint32(cuda.gridDim.x * cuda.blockDim.x)


@device
def rotate(bits: Any) -> Any:
    """Rotate 32 bits to the right by one."""
    return uint32(uint32(bits >> 1) | uint32(bits << 31))


@device
def timestamp(timestamps: Pointer, moment: int) -> None:
    """Have a block's first thread store the cycle counter, the nanosecond timer and its SM."""
    if cuda.threadIdx.x == 0 and cuda.blockIdx.x < TIMED_BLOCKS:
        cycles, ns = ptx.read_clock(), ptx.read_timer()
        own = 3 * (2 * cuda.blockIdx.x + moment)
        timestamps[own], timestamps[own + 1], timestamps[own + 2] = cycles, ns, ptx.sm_id()
    ptx.converge()


def starter(count: int) -> Any:
    """Make `start(starts, index)`, which loads `count` chains from the table, from `index` on."""

    def typer(_: Any, starts: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            table, first = arguments
            values = []
            for chain in range(count):
                place = builder.urem(builder.add(first, first.type(chain)), first.type(TABLE))
                values.append(builder.load(builder.gep(table, [place])))
            return context.make_tuple(builder, signature.return_type, values)

        return types.UniTuple(starts.dtype, count)(starts, uint32), emit

    return intrinsic(typer)


def emit_steps(builder: Any, dtype: str, steps: int, values: list[Any], a: Any, b: Any) -> list[Any]:
    """Emit `steps` of x * a + b for each of `values`, and return the results."""
    for _ in range(steps):
        values = [ptx.emit_mad(builder, dtype, x, a, b) for x in values]
    return values


def stepper(dtype: str, steps: int) -> Any:
    """Make `advance(chains, a)`, which returns each chain after `steps` of x * a + 1."""
    one = {"fp16": 0x3C003C00, "bf16": 0x3F803F80}.get(dtype, 1)  # a 16-bit type has it in both halves

    def typer(_: Any, chains: Any, a: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            factor = arguments[1]
            values = emit_steps(builder, dtype, steps, values, factor, factor.type(one))
            return context.make_tuple(builder, chains, values)

        return chains(chains, chains.dtype), emit

    return intrinsic(typer)


def _store_chains(_: Any, out: Any, index: Any, stride: Any, chains: Any) -> Any:
    """Define `store_chains(out, index, stride, chains)`, which stores the chains `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, place, step, packed = arguments
        for value in cgutils.unpack_tuple(builder, packed):
            builder.store(value, builder.gep(pointer, [place]))
            place = builder.add(place, step)
        return context.get_dummy_value()

    return types.void(out, types.int64, types.int64, chains), emit


store_chains = intrinsic(_store_chains)


@device
def keep(out: Pointer, chains: Any, first: int) -> None:
    """Store every chain, so that each can be checked and the compiler drops none as dead code."""
    store_chains(out, first * thread_count() + thread_index(), thread_count(), chains)


def loader(count: int, width: int, policy: str) -> Any:
    """Make `load(data, index, step)`, which returns `count` vectors, `step` floats apart, as one tuple.

    A vector has `width` floats.
    """

    def typer(_: Any, data: Any, index: Any, step: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.gep(arguments[0], [arguments[1]])
            values = []
            for _ in range(count):
                values += ptx.emit_load_floats(builder, width, policy, pointer)
                pointer = builder.gep(pointer, [arguments[2]])
            return context.make_tuple(builder, signature.return_type, values)

        return types.UniTuple(types.float32, count * width)(data, types.int64, types.int64), emit

    return intrinsic(typer)


def storer(policy: str) -> Any:
    """Make `store(data, index, step, values)`, which stores vectors of 4 floats, `step` floats apart."""

    def typer(_: Any, data: Any, index: Any, step: Any, values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.gep(arguments[0], [arguments[1]])
            floats = cgutils.unpack_tuple(builder, arguments[3])
            for first in range(0, len(floats), 4):
                ptx.emit_store_quad(builder, policy, pointer, floats[first : first + 4])
                pointer = builder.gep(pointer, [arguments[2]])
            return context.get_dummy_value()

        return types.void(data, types.int64, types.int64, values), emit

    return intrinsic(typer)


def _multiply_add(_: Any, x: Any, a: Any, y: Any) -> Any:
    """Define `multiply_add(x, a, y)`: x[i] * a + y[i], going round a shorter x as often as it takes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        for i, term in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            place = i % len(values)
            values[place] = ptx.emit_mad(builder, "fp32", values[place], arguments[1], term)
        return context.make_tuple(builder, x, values)

    return x(x, types.float32, y), emit


multiply_add = intrinsic(_multiply_add)

store_quads = storer("cg")
