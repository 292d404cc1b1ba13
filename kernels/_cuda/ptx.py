"""All of our inline PTX for numba. `ptx.cuh` has the same for C++, and says why each is needed.

Each primitive is an intrinsic. The `emit_` functions are for other intrinsics to build on.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.cuda.extending import intrinsic

_CONSTRAINTS = {"i32": "r", "i64": "l", "float": "f"}
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_F32 = ir.FloatType()
_MAD = {  # the instruction for each type, and the constraint of its registers
    "fp32": ("fma.rn.f32", "f"),
    "fp64": ("fma.rn.f64", "d"),
    "fp16": ("fma.rn.f16x2", "r"),
    "bf16": ("fma.rn.bf16x2", "r"),
    "int32": ("mad.lo.s32", "r"),
}


def _emit(builder: Any, text: str, outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> list[Any]:
    """Emit volatile PTX, and return its outputs. Its operands are numbered with the outputs first."""
    constraints = [f"={_CONSTRAINTS[str(kind)]}" for kind in outputs]
    constraints += [_CONSTRAINTS[str(value.type)] for value in inputs]
    if len(outputs) > 1:
        returned = ir.LiteralStructType(outputs)
    elif outputs:
        returned = outputs[0]
    else:
        returned = ir.VoidType()
    function = ir.FunctionType(returned, [value.type for value in inputs])
    assembly = ir.InlineAsm(function, text, ",".join([*constraints, "~{memory}"]), side_effect=True)
    result = builder.call(assembly, inputs, attrs=["convergent"])
    if len(outputs) > 1:
        return [builder.extract_value(result, i) for i in range(len(outputs))]
    return [result]


def _primitive(text: str, signature: Any) -> Any:
    """Make an intrinsic that takes scalars and consists of this PTX alone."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        void = signature.return_type == types.void
        outputs = [] if void else [context.get_value_type(signature.return_type)]
        (result,) = _emit(builder, text, outputs, arguments)
        return context.get_dummy_value() if void else result

    # numba reads the number of arguments from the typer's own signature.
    typers: list[Callable[..., Any]] = [
        lambda context: (signature, emit),
        lambda context, first: (signature, emit),
        lambda context, first, second: (signature, emit),
    ]
    return intrinsic(typers[len(signature.args)])


_u32 = types.uint32
_u64 = types.uint64
_ACTIVE_MASK = "activemask.b32 $0;"
_COUNT_DOWN = r".pragma \22nounroll\22; sub.s32 $0, $1, 1;"  # llvmlite does not escape quotes

read_clock = _primitive("mov.u64 $0, %clock64;", _u64())
read_timer = _primitive("mov.u64 $0, %globaltimer;", _u64())
sm_id = _primitive("mov.u32 $0, %smid;", _u32())
active_mask = _primitive(_ACTIVE_MASK, _u32())
converge = _primitive("bar.warp.sync 0xffffffff;", types.void())
block_barrier = _primitive("bar.sync 0;", types.void())
# `n - 1`, as a loop's first statement. A loop over `range` would count in 64 bits, and be unrolled.
count_down = _primitive(_COUNT_DOWN, types.int32(types.int32))
load_pointer = _primitive("ld.global.ca.u64 $0, [$1];", _u64(_u64))
shared_pool = _primitive("{ .shared .align 128 .b8 pool[4096]; mov.u32 $0, pool; }", _u32())
store_shared = _primitive("st.volatile.shared.u32 [$0], $1;", types.void(_u32, _u32))
load_shared = _primitive("ld.volatile.shared.u32 $0, [$1];", _u32(_u32))
add_shared = _primitive("atom.shared.add.u32 $0, [$1], $2;", _u32(_u32, _u32))
sum_shared_quad = _primitive(
    "{ .reg .u32 x, y, z, w; ld.volatile.shared.v4.u32 {x, y, z, w}, [$1];"
    " add.u32 x, x, y; add.u32 z, z, w; add.u32 $0, x, z; }",
    _u32(_u32),
)


def emit_active_mask(builder: Any) -> Any:
    return _emit(builder, _ACTIVE_MASK, [_I32])[0]


def emit_count_down(builder: Any, count: Any) -> Any:
    return _emit(builder, _COUNT_DOWN, [_I32], [count])[0]


def emit_mad(builder: Any, dtype: str, x: Any, a: Any, b: Any) -> Any:
    """Emit x * a + b as one instruction."""
    instruction, register = _MAD[dtype]
    function = ir.FunctionType(x.type, [x.type] * 3)
    constraints = "=" + ",".join(register * 4)
    return builder.call(ir.InlineAsm(function, f"{instruction} $0, $1, $2, $3;", constraints), [x, a, b])


def emit_mad_either(builder: Any, taken: Any, x: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit x * a + b if `taken`, else x + a * c, both under a predicate."""
    text = (
        "{ .reg .pred p; setp.ne.u32 p, $1, 0; @p fma.rn.f32 $0, $0, $3, $4; @!p fma.rn.f32 $0, $3, $5, $0; }"
    )
    function = ir.FunctionType(_F32, [_I32, *[_F32] * 4])
    return builder.call(ir.InlineAsm(function, text, "=f,r,0,f,f,f"), [taken, x, a, b, c])


def emit_load_floats(builder: Any, width: int, policy: str, pointer: Any) -> list[Any]:
    """Emit a load of `width` floats. There is no 12-byte load, so three are loaded one by one."""
    address = builder.ptrtoint(pointer, _I64)
    if width in (2, 4):
        registers = ", ".join(f"${i}" for i in range(width))
        text = f"ld.global.{policy}.v{width}.f32 {{{registers}}}, [${width}];"
        return _emit(builder, text, [_F32] * width, [address])
    loads = (f"ld.global.{policy}.f32 $0, [$1+{4 * i}];" for i in range(width))
    return [_emit(builder, text, [_F32], [address])[0] for text in loads]


def emit_store_quad(builder: Any, policy: str, pointer: Any, values: Sequence[Any]) -> None:
    """Emit a store of four floats. The policy "cs" marks them to be evicted first."""
    store = "st.global.cs" if policy == "cs" else "st.global"
    text = f"{store}.v4.f32 [$0], {{$1, $2, $3, $4}};"
    _emit(builder, text, [], [builder.ptrtoint(pointer, _I64), *values])
