"""The numba version of `kernels.cu`."""

from typing import Any

from numba import float32, int32, types, uint32
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from warpmeter.kernels._cuda import ptx
from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    TABLE,
    Function,
    Pointer,
    emit_steps,
    keep,
    rotate,
    starter,
    stepper,
    thread_index,
    timestamp,
)
from warpmeter.kernels._cuda.ptx import active_mask, converge, count_down


def switcher(steps: int) -> Any:
    """Make `follow(path, chains, a, iterations)`, which returns the chains and the active lanes.

    Each of the 32 paths has a loop of its own, or the compiler would merge them into one body.
    """

    def typer(_: Any, path: Any, chains: Any, a: Any, iterations: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            chosen, packed, factor, count = arguments
            state = cgutils.alloca_once_value(builder, packed)
            left = cgutils.alloca_once_value(builder, count)
            mask = cgutils.alloca_once_value(builder, chosen.type(0))
            end = builder.append_basic_block()
            switch = builder.switch(chosen, end)
            for case in range(32):
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(case, builder.block)
                builder.store(ptx.emit_active_mask(builder), mask)
                loop = builder.append_basic_block()
                builder.cbranch(builder.icmp_signed(">", count, count.type(0)), loop, end)
                builder.position_at_end(loop)
                builder.store(ptx.emit_count_down(builder, builder.load(left)), left)
                values = cgutils.unpack_tuple(builder, builder.load(state))
                values = emit_steps(builder, "fp32", steps, values, factor, factor.type(case + 1))
                builder.store(context.make_tuple(builder, chains, values), state)
                builder.cbranch(builder.icmp_signed(">", builder.load(left), count.type(0)), loop, end)
            builder.position_at_end(end)
            return context.make_tuple(
                builder, signature.return_type, [builder.load(state), builder.load(mask)]
            )

        return types.Tuple([chains, uint32])(uint32, chains, float32, int32), emit

    return intrinsic(typer)


def paths(count: int, steps: int) -> Function:
    """Send each thread down one of 32 paths of equal work."""
    start = starter(count)
    follow = switcher(steps)

    def kernel(
        out: Pointer,
        starts: Pointer,
        a: float,
        iterations: int,
        timestamps: Pointer,
        path: Pointer,
        masks: Pointer,
    ) -> None:
        x = start(starts, thread_index())
        timestamp(timestamps, BEGIN)
        x, mask = follow(path[thread_index()], x, a, iterations)
        converge()
        keep(out, x, 0)
        masks[thread_index()] = mask
        timestamp(timestamps, END)

    return kernel


def select_sum(steps: int) -> Function:
    """Add or subtract `b`, by a condition of its own for each step."""

    def kernel(
        out: Pointer,
        starts: Pointer,
        b: float,
        iterations: int,
        timestamps: Pointer,
        conditions: Pointer,
        masks: Pointer,
    ) -> None:
        x = starts[thread_index() % TABLE]
        bits = conditions[thread_index()]
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            for i in range(steps):
                x = x + b if uint32(bits & 1 << i) else x - b
            bits = rotate(bits)
        masks[thread_index()] = active_mask()
        out[thread_index()] = x
        timestamp(timestamps, END)

    return kernel


def arm_writer(steps: int, both: bool) -> Any:
    """Make `write(taken, chains, a)`, which runs the else body, or with `both`, both under predicates."""

    def typer(_: Any, taken: Any, chains: Any, a: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            taken, packed, a = arguments
            values = cgutils.unpack_tuple(builder, packed)
            for _ in range(steps):
                if both:
                    values = [ptx.emit_mad_either(builder, taken, x, a, a.type(1), a.type(3)) for x in values]
                else:
                    values = [ptx.emit_mad(builder, "fp32", a, a.type(3), x) for x in values]
            return context.make_tuple(builder, chains, values)

        return chains(uint32, chains, float32), emit

    return intrinsic(typer)


def arms(form: str, steps: int) -> Function:
    """Run an if-else with 2 x `steps` FMAs in each body, under predicates or as a real branch."""
    predicated = form == "predicated"
    start = starter(2)
    advance = stepper("fp32", steps)
    write = arm_writer(steps, predicated)

    def kernel(
        out: Pointer,
        starts: Pointer,
        a: float,
        iterations: int,
        timestamps: Pointer,
        conditions: Pointer,
    ) -> None:
        x = start(starts, thread_index())
        bits = conditions[thread_index()]
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            if predicated:
                x = write(bits & 1, x, a)
            elif bits & 1:
                x = advance(x, a)
            else:
                x = write(0, x, a)
            bits = rotate(bits)
        keep(out, x, 0)
        timestamp(timestamps, END)

    return kernel


def loops(count: int, steps: int) -> Function:
    """Run loops whose iteration count differs by lane."""
    start = starter(count)
    advance = stepper("fp32", steps)

    def kernel(
        out: Pointer, starts: Pointer, a: float, rounds: int, timestamps: Pointer, counts: Pointer
    ) -> None:
        x = start(starts, thread_index())
        timestamp(timestamps, BEGIN)
        place = thread_index()
        while rounds > 0:
            rounds = count_down(rounds)
            iterations = counts[place & (TABLE - 1)]
            place = uint32(place + 32)
            while iterations > 0:
                iterations = count_down(iterations)
                x = advance(x, a)
            converge()
        keep(out, x, 0)
        timestamp(timestamps, END)

    return kernel
