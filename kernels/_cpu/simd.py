"""Explicit vectors for numba. Only a compilation imports this module, and hands it to the kernel.

A value is a *pack*: `count` registers of `lanes` elements each. An operation works on every register of a
pack, so unrolling is a matter of its type, and a pack of one register serves beside a pack of any count.
Offsets are in elements.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from inspect import Parameter, Signature, signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from warpmeter.kernels._cpu.target import ITEM_BYTES

I8 = ir.IntType(8)
I32 = ir.IntType(32)
I64 = ir.IntType(64)


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's bfloat, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_ELEMENTS = {
    "fp16": ir.HalfType(),
    "bf16": _BFloat(),
    "fp32": ir.FloatType(),
    "fp64": ir.DoubleType(),
    "int8": I8,
    "uint8": I8,
    "int32": I32,
    "int64": I64,
}

# By the operands' type and the register's bits. Only NEON has them in 128 bits alone; x86 gets its widest.
_DOT_PRODUCTS = {
    ("bf16", 128): "aarch64.neon.bfdot.v4f32.v8bf16",
    ("bf16", 512): "x86.avx512bf16.dpbf16ps.512",
    ("int8", 128): "aarch64.neon.sdot.v4i32.v16i8",
    ("int8", 256): "x86.avx512.vpdpbusd.256",
    ("int8", 512): "x86.avx512.vpdpbusd.512",
}


class Pack(types.Type):  # type: ignore[misc]
    """The numba type of `count` registers with `lanes` elements each."""

    def __init__(self, dtype: str, lanes: int, count: int = 1) -> None:
        self.dtype_name = dtype
        self.lanes = lanes
        self.count = count
        self.floating = "int" not in dtype
        self.element = _ELEMENTS[dtype]
        self.register = ir.VectorType(self.element, lanes) if lanes > 1 else self.element
        super().__init__(f"{count} x {lanes} x {dtype}")

    def but(self, dtype: str = "", count: int = 0) -> "Pack":
        """The same pack with another type of element, or another count."""
        return Pack(dtype or self.dtype_name, self.lanes, count or self.count)


@register_model(Pack)
class _PackModel(models.PrimitiveModel):  # type: ignore[misc]
    """Tells numba that a pack is an array of registers."""

    def __init__(self, manager: Any, pack: Pack) -> None:
        super().__init__(manager, pack, ir.ArrayType(pack.register, pack.count))


class _Registers(list[Any]):
    """A pack's value as an operation sees it: a list of its registers."""

    def __init__(self, builder: Any, pack: Pack, value: Any) -> None:
        super().__init__(builder.extract_value(value, index) for index in range(pack.count))
        self.pack = pack

    def beside(self, other: Sequence[Any]) -> list[Any]:
        """These registers, repeated until they are as many as `other`."""
        return self * (len(other) // len(self))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, ...)` an intrinsic whose type is `result` of its arguments' types.

    `emit` gets a pack as `_Registers`, a pack's type as itself, and the parameters annotated `int` as the
    constants that they must be.
    """

    def define(emit: Callable[..., Any]) -> Any:
        parameters = list(signature(emit).parameters.values())[1:]

        def typer(_: Any, *kinds: Any) -> Any:
            returned = result(*(getattr(kind, "instance_type", kind) for kind in kinds))

            def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
                def unpack(parameter: Parameter, kind: Any, value: Any) -> Any:
                    if parameter.annotation is int:
                        return kind.literal_value
                    if isinstance(kind, Pack):
                        return _Registers(builder, kind, value)
                    return getattr(kind, "instance_type", value)

                made = emit(builder, *map(unpack, parameters, kinds, values))
                if isinstance(returned, Pack):
                    return cgutils.pack_array(builder, made)
                return context.get_dummy_value() if returned == types.none else made

            return returned(*kinds), codegen

        context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD)
        typer.__signature__ = Signature([context, *parameters])  # type: ignore[attr-defined]
        typer.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(typer)

    return define


_like_first = _operation(lambda first, *_: first)
_statement = _operation(lambda *_: types.none)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(builder: Any, pack: Pack, base: Any, offset: Any, register: Any = None) -> Any:
    """Emit a pointer to a register's worth of memory, `offset` elements after `base`."""
    place = builder.gep(base, [builder.mul(offset, I64(ITEM_BYTES[pack.dtype_name]))])
    return builder.bitcast(place, (register or pack.register).as_pointer())


def _places(builder: Any, pack: Pack, base: Any, offset: Any, stride: Any = None) -> list[Any]:
    """Emit a pointer for each register of the pack. By default they are adjacent."""
    stride = stride or I64(pack.lanes)
    offsets = (builder.add(offset, builder.mul(stride, I64(index))) for index in range(pack.count))
    return [_address(builder, pack, base, each) for each in offsets]


def _lanes(indices: Sequence[int]) -> Any:
    """The lanes to pick in a shuffle."""
    return ir.VectorType(I32, len(indices))(list(indices))


@_like_first
def load(builder: Any, pack: Pack, base: Any, offset: Any) -> list[Any]:
    """Load a pack from adjacent memory."""
    return [builder.load(place, align=1) for place in _places(builder, pack, base, offset)]


@_like_first
def load_apart(builder: Any, pack: Pack, base: Any, offset: Any, stride: Any) -> list[Any]:
    """Load each register from `stride` elements after the last."""
    return [builder.load(place, align=1) for place in _places(builder, pack, base, offset, stride)]


@_like_first
def load_interleaved(builder: Any, pack: Pack, base: Any, offset: Any) -> list[Any]:
    """Load structures of `count` fields, with each field gathered into a register."""
    size = pack.lanes * pack.count
    whole = builder.load(_address(builder, pack, base, offset, ir.VectorType(pack.element, size)), align=1)
    fields = (_lanes(range(field, size, pack.count)) for field in range(pack.count))
    return [builder.shuffle_vector(whole, whole, lanes) for lanes in fields]


@_statement
def store(builder: Any, base: Any, offset: Any, x: _Registers) -> None:
    for register, place in zip(x, _places(builder, x.pack, base, offset), strict=True):
        builder.store(register, place, align=1)


@_statement
def store_past_cache(builder: Any, base: Any, offset: Any, x: _Registers) -> None:
    """Store non-temporally, which does not read the line first. The memory must be aligned."""
    pack = x.pack
    registers = list(x)
    if pack.lanes * ITEM_BYTES[pack.dtype_name] == 16:  # NEON has them only for a pair of registers
        pack = Pack(pack.dtype_name, 2 * pack.lanes, pack.count // 2)
        pairs = zip(x[::2], x[1::2], strict=True)
        registers = [builder.shuffle_vector(*pair, _lanes(range(pack.lanes))) for pair in pairs]
    for register, place in zip(registers, _places(builder, pack, base, offset), strict=True):
        stored = builder.store(register, place, align=pack.lanes * ITEM_BYTES[pack.dtype_name])
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@_statement
def prefetch(builder: Any, pack: Pack, base: Any, offset: Any) -> None:
    """Ask for the lines that `load` would read. This never faults."""
    start = _address(builder, pack, base, offset, I8)
    for line in range(0, pack.count * pack.lanes * ITEM_BYTES[pack.dtype_name], 64):
        place = builder.gep(start, [I64(line)])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))


@_like_first
def constant(builder: Any, pack: Pack, value: int) -> list[Any]:
    """A pack with this value in every lane."""
    lanes = [value] * pack.lanes if pack.lanes > 1 else value
    return [pack.register(lanes)] * pack.count


def _binary(on_floats: str, on_integers: str) -> Any:
    """Make an operation from the names of the builder's methods for floats and for integers."""

    def binary(builder: Any, x: _Registers, y: _Registers) -> list[Any]:
        emit = getattr(builder, on_floats if x.pack.floating else on_integers)
        return list(map(emit, x, y.beside(x)))

    return _like_first(binary)


add = _binary("fadd", "add")
subtract = _binary("fsub", "sub")
multiply = _binary("fmul", "mul")
xor = _binary("xor", "xor")
either = _binary("or_", "or_")


@_operation(lambda x: x.but(count=1))
def total(builder: Any, x: _Registers) -> list[Any]:
    """The sum of the registers, lane by lane."""
    return [reduce(builder.fadd if x.pack.floating else builder.add, x)]


def _multiply_add(builder: Any, pack: Pack, x: Any, y: Any, z: Any) -> Any:
    if not pack.floating:
        return builder.add(builder.mul(x, y), z)
    suffix = pack.element.intrinsic_name
    if pack.lanes > 1:
        suffix = f"v{pack.lanes}{suffix}"
    return _call(builder, f"llvm.fmuladd.{suffix}", pack.register, x, y, z)  # fused wherever the CPU can


@_like_first
def multiply_add(builder: Any, x: _Registers, a: _Registers, b: _Registers, steps: int) -> list[Any]:
    """`x = x * a + b`, that many times."""
    chains = list(x)
    operands = list(zip(a.beside(x), b.beside(x), strict=True))
    for _ in range(steps):
        chains = [_multiply_add(builder, x.pack, c, *ab) for c, ab in zip(chains, operands, strict=True)]
    return chains


@_like_first
def accumulate(builder: Any, x: _Registers, a: _Registers, b: _Registers, steps: int) -> list[Any]:
    """`x += a * b`, that many times. A lane of 32 bits takes two products of bf16, or four of int8."""

    def step(chain: Any, *operands: Any) -> Any:
        if a.pack.lanes == x.pack.lanes:
            return _multiply_add(builder, x.pack, operands[0], operands[1], chain)
        name = _DOT_PRODUCTS[a.pack.dtype_name, 32 * x.pack.lanes]
        if "vpdpbusd" in name:  # every LLVM that we support reads its operands as words
            operands = tuple(builder.bitcast(operand, x.pack.register) for operand in operands)
        return _call(builder, f"llvm.{name}", x.pack.register, chain, *operands)

    chains = list(x)
    for _ in range(steps):
        chains = list(map(step, chains, a.beside(x), b.beside(x)))
    return chains


def _above(builder: Any, x: _Registers, y: _Registers) -> list[Any]:
    compare = builder.fcmp_ordered if x.pack.floating else builder.icmp_signed
    return [compare(">", *pair) for pair in zip(x, y.beside(x), strict=True)]


@_operation(lambda x, y, then, otherwise: then)
def where_above(builder: Any, x: _Registers, y: _Registers, then: _Registers, otherwise: _Registers) -> Any:
    """`then if x > y else otherwise`, lane by lane."""
    return list(map(builder.select, _above(builder, x, y), then, otherwise))


@_operation(lambda x, y, pack: pack)
def above(builder: Any, x: _Registers, y: _Registers, pack: Pack) -> list[Any]:
    """`x > y`, as integers that are 0 or 1."""
    return [builder.zext(flags, pack.register) for flags in _above(builder, x, y)]


@_operation(lambda x, y: types.boolean)
def any_above(builder: Any, x: _Registers, y: _Registers) -> Any:
    """Whether `x > y` in any lane."""
    bits = builder.bitcast(reduce(builder.or_, _above(builder, x, y)), ir.IntType(x.pack.lanes))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@_operation(lambda x, pack: pack)
def convert(builder: Any, x: _Registers, pack: Pack) -> list[Any]:
    """Narrow or widen integers to the type of `pack`."""
    resize = builder.trunc if pack.element.width < x.pack.element.width else builder.zext
    return [resize(register, pack.register) for register in x]


@_like_first
def follow(builder: Any, x: _Registers, loads: int) -> list[Any]:
    """Replace each address by the address that it points at, that many times."""
    chases = list(x)
    for _ in range(loads):
        chases = [builder.load(builder.inttoptr(address, I64.as_pointer())) for address in chases]
    return chases


@_operation(lambda *_: types.int64)
def advance(builder: Any, at: Any, step: Any, size: Any) -> Any:
    """The next offset in a buffer that is swept round and round."""
    following = builder.add(at, step)
    return builder.select(builder.icmp_signed("<", following, size), following, I64(0))


@_statement
def opaque(builder: Any) -> None:
    """Emit no instruction, but one that the compiler must keep in place. A branch round it stays a branch."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)


@_operation(lambda *_: types.int64)
def acquire(builder: Any, words: Any, index: Any) -> Any:
    """Load a word that another thread may be writing."""
    return builder.load_atomic(builder.gep(words, [index]), "acquire", 8)


@_statement
def release(builder: Any, words: Any, index: Any, value: Any) -> None:
    """Store a word that another thread may be reading, after all earlier stores."""
    builder.store_atomic(value, builder.gep(words, [index]), "release", 8)


@_statement
def call(builder: Any, function: Any, first: Any, second: Any, third: Any) -> None:
    """Call the compiled function at an address."""
    kind = ir.FunctionType(ir.VoidType(), [I64] * 3)
    builder.call(builder.inttoptr(function, kind.as_pointer()), [first, second, third])


@_statement
def atomic_add(builder: Any, words: Any, index: Any, value: Any) -> None:
    builder.atomic_rmw("add", builder.gep(words, [index]), value, "seq_cst")
