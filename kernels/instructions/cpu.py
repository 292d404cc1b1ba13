"""The CPU's instructions, as scalars and in its widest vectors. A new one is an entry of `ROWS`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import ENTRY
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Simd
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, NativeCall, WrongOutput, expect

STEPS = 120  # per iteration, over all chains
FORMS = ("scalar", "vector")
_IR_TYPES = {"int32": "i32", "fp32": "float", "fp64": "double"}
_INTRINSIC_SUFFIXES = {"int32": "i32", "fp32": "f32", "fp64": "f64"}
_NUMPY_TYPES = {"int32": "u4", "fp32": "f4", "fp64": "f8"}


class CpuInstruction(NamedTuple):
    """One instruction: its LLVM IR, what that must compile to, and what it computes."""

    dtype: str
    ir: str  # of x and a, with the words of `_placeholders`. If it has two lines, the first defines t.
    x86: str  # a pattern for the mnemonic
    arm: str
    model: Callable[[Array, Array], Array]
    a: float = 1
    forms: tuple[str, ...] = FORMS
    needs: tuple[str, ...] = ()  # any one of these features


def _float_instructions(dtype: str, name: str, suffix: str) -> dict[str, CpuInstruction]:
    """The arithmetic of one float type. `name` ends each key, and `suffix` each mnemonic on x86."""
    near_minus_1 = -1 - 2**-22
    return {
        f"add.{name}": CpuInstruction(
            dtype, "fadd T x, a", x86=f"v?add[sp]{suffix}", arm="fadd", model=np.add
        ),
        f"mul.{name}": CpuInstruction(
            dtype, "fmul T x, a", x86=f"v?mul[sp]{suffix}", arm="fmul", model=np.multiply, a=near_minus_1
        ),
        f"fma.{name}": CpuInstruction(
            dtype,
            "call T @llvm.fma.S(T a, T a, T x)",
            x86=r"vfmadd\w+",
            arm="fmadd|fmla",
            model=lambda x, a: a * a + x,
            needs=("fma", "neon"),
        ),
        f"div.{name}": CpuInstruction(
            dtype, "fdiv T x, a", x86=f"v?div[sp]{suffix}", arm="fdiv", model=np.divide, a=near_minus_1
        ),
        f"sqrt.{name}": CpuInstruction(
            dtype,
            "call T @llvm.sqrt.S(T x)",
            x86=f"v?sqrt[sp]{suffix}",
            arm="fsqrt",
            model=lambda x, a: np.sqrt(x),
        ),
    }


ROWS = {
    "add.s32": CpuInstruction("int32", "add T x, a", x86="addl|leal|v?paddd", arm="add", model=np.add),
    "mul.lo.s32": CpuInstruction(
        "int32",
        "mul T x, a",
        x86="imull|v?pmulld",
        arm="mul",
        model=np.multiply,
        a=69069,
        needs=("sse4.1", "neon"),
    ),
    "shr.b32": CpuInstruction(
        "int32", "lshr T x, THREE", x86="shrl|v?psrld", arm="lsr|ushr", model=lambda x, a: x >> 3
    ),
    "xor.b32": CpuInstruction(
        "int32", "xor T x, a", x86="xorl|v?pxord?|v?xorps", arm="eor", model=np.bitwise_xor, a=69069
    ),
    "popc.b32": CpuInstruction(
        "int32",
        "call T @llvm.ctpop.S(T x)",
        x86="popcntl",
        arm="cnt",
        model=lambda x, a: np.bitwise_count(x),
        forms=("scalar",),
        needs=("popcnt", "neon"),
    ),
    "div.u32": CpuInstruction(
        "int32", "udiv T x, a", x86="divl", arm="udiv", model=np.floor_divide, forms=("scalar",)
    ),
    **_float_instructions("fp32", name="f32", suffix="s"),
    **_float_instructions("fp64", name="f64", suffix="d"),
    "cvt.f32.s32": CpuInstruction(
        "int32",
        "sitofp T x to F\nbitcast F t to T",
        x86="v?cvtdq2ps",
        arm="scvtf",
        model=lambda x, a: x.view("i4").astype("f4").view("u4"),
        forms=("vector",),
    ),
    "shuffle": CpuInstruction(
        "fp32",
        "shufflevector T x, T x, PAIRS",
        x86="v?shufps|vpermilps|v?pshufd",
        arm="rev64",
        model=lambda x, a: x.reshape(-1, 2)[:, ::-1].ravel(),
        forms=("vector",),
    ),
}


def _placeholders(dtype: str, lanes: int) -> dict[str, str]:
    """What the words in an instruction's IR stand for.

    T is the operands' type, S its suffix in an intrinsic's name, and F as many floats. PAIRS swaps neighbours.
    """
    item = _IR_TYPES[dtype]
    suffix = _INTRINSIC_SUFFIXES[dtype]
    neighbours = ", ".join(f"i32 {lane ^ 1}" for lane in range(lanes))
    return {
        "T": f"<{lanes} x {item}>" if lanes > 1 else item,
        "S": f"v{lanes}{suffix}" if lanes > 1 else suffix,
        "F": f"<{lanes} x float>",
        "THREE": "splat (i32 3)" if lanes > 1 else "3",
        "PAIRS": f"<{lanes} x i32> <{neighbours}>",
        "a": "%a",
    }


def _step_ir(instruction: CpuInstruction, placeholders: dict[str, str], step: int) -> list[str]:
    """The lines of IR that make %r<step> from %x<step>."""
    words = placeholders | {"x": f"%x{step}", "t": f"%t{step}"}
    lines = re.sub(r"\b\w+\b", lambda word: words.get(word[0], word[0]), instruction.ir).splitlines()
    if len(lines) == 1:
        return [f"%r{step} = {lines[0]}"]
    first, second = lines
    return [f"%t{step} = {first}", f"%r{step} = {second}"]


def _chains(_: Simd, name: str, lanes: int, chains: int, register: str) -> str:
    """The IR of `void(iterations, starts, a, ends)`, which runs chains of one instruction.

    Each result passes through an empty asm statement, or the compiler would merge its step with the next.
    `register` is that statement's constraint.
    """
    instruction = ROWS[name]
    placeholders = _placeholders(instruction.dtype, lanes)
    kind = placeholders["T"]
    loads = []
    phis = []
    stores = []
    for chain in range(chains):
        loads.append(f"%p{chain} = getelementptr {kind}, ptr %xs, i64 {chain}")
        loads.append(f"%s{chain} = load {kind}, ptr %p{chain}, align 4")
        phis.append(f"%x{chain} = phi {kind} [%s{chain}, %begin], [%x{STEPS + chain}, %loop]")
        stores.append(f"%e{chain} = getelementptr {kind}, ptr %ends, i64 {chain}")
        stores.append(f"store {kind} %x{STEPS + chain}, ptr %e{chain}, align 4")
    steps = []
    for step in range(STEPS):
        steps += _step_ir(instruction, placeholders, step)
        steps.append(f'%x{step + chains} = call {kind} asm sideeffect "", "={register},0"({kind} %r{step})')
    lines = [
        f"define void @{ENTRY}(i64 %n, ptr %xs, ptr %as, ptr %ends) nounwind {{",
        "begin:",
        f"%a = load {kind}, ptr %as, align 4",
        *loads,
        "%any = icmp ne i64 %n, 0",
        "br i1 %any, label %loop, label %none",
        "loop:",
        "%left = phi i64 [%n, %begin], [%fewer, %loop]",
        *phis,
        *steps,
        "%fewer = sub i64 %left, 1",
        "%more = icmp ne i64 %fewer, 0",
        "br i1 %more, label %loop, label %end",
        "end:",
        *stores,
        "br label %none",
        "none:",
        "ret void",
        "}",
    ]
    return "\n".join(lines)


def forms(target: CpuTarget) -> list[str]:
    """The instructions that this CPU has, in each of their forms, as "add.s32 vector"."""
    ops = []
    for name, instruction in ROWS.items():
        if not instruction.needs or set(instruction.needs) & set(target.features):
            ops += [f"{name} {form}" for form in instruction.forms]
    return ops


def _kernel(target: CpuTarget, op: str, wide: bool) -> CpuKernel:
    """The kernel for one of `forms`: with one chain, or if `wide` with enough to fill the pipelines."""
    name, form = op.split()
    instruction = ROWS[name]
    on_x86 = target.arch == "x86_64"
    lanes = target.lanes(instruction.dtype) if form == "vector" else 1
    if instruction.dtype == "int32" and lanes == 1:  # in general-purpose registers
        register = "r"
        wide_chains = 8
    else:
        register = "v" if on_x86 else "w"
        wide_chains = 12
    config = {"name": name, "lanes": lanes, "chains": wide_chains if wide else 1, "register": register}
    mnemonic = instruction.x86 if on_x86 else instruction.arm
    return CpuKernel(target, _chains, config, [CpuClaim(mnemonics={mnemonic: STEPS})])


def workload(cpu: Cpu, op: str, wide: bool) -> CpuWorkload:
    """The cycles of a step in one chain, or if `wide` the rate of one core's results in many."""
    kernel = _kernel(CpuTarget.of(cpu), op, wide)
    instruction = ROWS[kernel.config["name"]]
    lanes = kernel.config["lanes"]
    chains = kernel.config["chains"]
    dtype = _NUMPY_TYPES[instruction.dtype]
    integers = np.random.default_rng(0).integers(1 << 32, size=lanes * chains)
    starts = integers.astype(dtype) if instruction.dtype == "int32" else (2 + integers % 64).astype(dtype)
    a = np.full(lanes * chains, instruction.a, dtype)
    ends = np.empty_like(starts)

    def verify() -> None:
        for iterations in (1, 2):
            kernel.run(iterations, starts, a, memory.poison(ends))
            wanted = starts
            for _ in range(iterations * STEPS // chains):
                wanted = instruction.model(wanted, a)
            expect(f"the chains after {iterations} iterations", ends, wanted)

    def bind(_: int) -> NativeCall:
        return kernel.bound(starts, a, ends)

    def check() -> None:
        if not np.isfinite(ends).all():
            raise WrongOutput("the timed chains overflowed")

    evidence = kernel.evidence()
    mnemonic = evidence["audit"][0].split()[1]  # from a phrase such as "120 vaddps per iteration"
    return CpuWorkload(
        unit="GOP/s" if wide else "cycles",
        work_per_iteration=STEPS * lanes if wide else STEPS,
        verify=verify,
        check=check,
        evidence=evidence | {"sass": mnemonic},
        threads=1,
        bind=bind,
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    for op in forms(target):
        yield _kernel(target, op, wide=False)
        yield _kernel(target, op, wide=True)
