"""The CPU's instructions, as scalars and in its widest vectors. A new one is a row."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import ENTRY
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Simd
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, NativeCall, WrongOutput, expect

STEPS = 120
FORMS = ("scalar", "vector")
_TYPES = {"int32": ("i32", "u4"), "fp32": ("float", "f4"), "fp64": ("double", "f8")}


class Row(NamedTuple):
    dtype: str
    ir: str  # LLVM's, of x and a. T is their type, and a line of its own before the last defines t.
    x86: str  # the mnemonic
    arm: str
    model: Callable[[Array, Array], Array]
    a: float = 1
    forms: tuple[str, ...] = FORMS
    needs: tuple[str, ...] = ()  # one of these features


def _floats(dtype: str, name: str, s: str) -> dict[str, Row]:
    near = -1 - 2**-22
    return {
        f"add.{name}": Row(dtype, "fadd T x, a", f"v?add[sp]{s}", "fadd", np.add),
        f"mul.{name}": Row(dtype, "fmul T x, a", f"v?mul[sp]{s}", "fmul", np.multiply, near),
        f"fma.{name}": Row(
            dtype, "call T @llvm.fma.S(T a, T a, T x)", r"vfmadd\w+", "fmadd|fmla", lambda x, a: a * a + x,
            needs=("fma", "neon"),
        ),
        f"div.{name}": Row(dtype, "fdiv T x, a", f"v?div[sp]{s}", "fdiv", np.divide, near),
        f"sqrt.{name}": Row(dtype, "call T @llvm.sqrt.S(T x)", f"v?sqrt[sp]{s}", "fsqrt", lambda x, a: np.sqrt(x)),
    }  # fmt: skip


ROWS = {
    "add.s32": Row("int32", "add T x, a", "addl|leal|v?paddd", "add", np.add),
    "mul.lo.s32": Row("int32", "mul T x, a", "imull|v?pmulld", "mul", np.multiply, 69069, needs=("sse4.1", "neon")),
    "shr.b32": Row("int32", "lshr T x, THREE", "shrl|v?psrld", "lsr|ushr", lambda x, a: x >> 3),
    "xor.b32": Row("int32", "xor T x, a", r"xorl|v?pxord?|v?xorps", "eor", np.bitwise_xor, 69069),
    "popc.b32": Row("int32", "call T @llvm.ctpop.S(T x)", "popcntl", "cnt", lambda x, a: np.bitwise_count(x), forms=FORMS[:1], needs=("popcnt", "neon")),
    "div.u32": Row("int32", "udiv T x, a", "divl", "udiv", np.floor_divide, forms=FORMS[:1]),
    **_floats("fp32", "f32", "s"),
    **_floats("fp64", "f64", "d"),
    "cvt.f32.s32": Row("int32", "sitofp T x to F\nbitcast F t to T", "v?cvtdq2ps", "scvtf", lambda x, a: x.view("i4").astype("f4").view("u4"), forms=FORMS[1:]),
    "shuffle": Row("fp32", "shufflevector T x, T x, PAIRS", "v?shufps|vpermilps|v?pshufd", "rev64", lambda x, a: x.reshape(-1, 2)[:, ::-1].ravel(), forms=FORMS[1:]),
}  # fmt: skip


def _chains(_: Simd, name: str, lanes: int, chains: int, register: str) -> str:
    """`void(iterations, starts, a, ends)`, as IR. An empty asm statement keeps each step from the next."""
    row, item = ROWS[name], _TYPES[ROWS[name].dtype][0]
    kind = f"<{lanes} x {item}>" if lanes > 1 else item
    words = {
        "T": kind,
        "F": f"<{lanes} x float>",
        "S": f"v{lanes}" * (lanes > 1) + {"float": "f32", "double": "f64"}.get(item, item),
        "THREE": "splat (i32 3)" if lanes > 1 else "3",
        "PAIRS": f"<{lanes} x i32> <{', '.join(f'i32 {lane ^ 1}' for lane in range(lanes))}>",
        "a": "%a",
    }
    begin, phis, body, end = [f"%a = load {kind}, ptr %as, align 4"], [], [], []
    for c in range(chains):
        begin += [
            f"%p{c} = getelementptr {kind}, ptr %xs, i64 {c}",
            f"%s{c} = load {kind}, ptr %p{c}, align 4",
        ]
        phis += [f"%x{c} = phi {kind} [%s{c}, %begin], [%x{STEPS + c}, %loop]"]
        end += [f"%e{c} = getelementptr {kind}, ptr %ends, i64 {c}"]
        end += [f"store {kind} %x{STEPS + c}, ptr %e{c}, align 4"]
    for step in range(STEPS):
        names = words | {"x": f"%x{step}", "t": f"%t{step}"}
        lines = re.sub(r"\b\w+\b", lambda word: names.get(word[0], word[0]), row.ir).splitlines()  # noqa: B023
        body += [f"%{to}{step} = {line}" for to, line in zip("tr"[-len(lines) :], lines, strict=True)]
        body += [f'%x{step + chains} = call {kind} asm sideeffect "", "={register},0"({kind} %r{step})']
    loop = ["%left = phi i64 [%n, %begin], [%fewer, %loop]", *phis, *body, "%fewer = sub i64 %left, 1"]
    loop += ["%more = icmp ne i64 %fewer, 0", "br i1 %more, label %loop, label %end"]
    begin += ["%any = icmp ne i64 %n, 0", "br i1 %any, label %loop, label %none"]
    blocks = ["begin:", *begin, "loop:", *loop, "end:", *end, "br label %none", "none:", "ret void"]
    return "\n".join([f"define void @{ENTRY}(i64 %n, ptr %xs, ptr %as, ptr %ends) nounwind {{", *blocks, "}"])


def forms(target: Target) -> list[str]:
    """Those that this CPU has, as "add.s32 vector"."""
    usable = {name: row for name, row in ROWS.items() if not row.needs or {*row.needs} & {*target.features}}
    return [f"{name} {form}" for name, row in usable.items() for form in row.forms]


def _kernel(target: Target, named: str, wide: bool) -> CpuKernel:
    name, form = named.split()
    row, on_x86 = ROWS[name], target.arch == "x86_64"
    lanes = target.lanes(row.dtype) if form == "vector" else 1
    general = (row.dtype, lanes) == ("int32", 1)
    chains = (8 if general else 12) if wide else 1
    config = {"name": name, "lanes": lanes, "chains": chains, "register": "r" if general else "wv"[on_x86]}
    return CpuKernel(target, _chains, config, [CpuClaim(mnemonics={row.x86 if on_x86 else row.arm: STEPS})])


def workload(cpu: Cpu, named: str, wide: bool) -> CpuWorkload:
    """With one chain, the cycles of a step. With many, one core's results."""
    kernel, row = _kernel(Target.of(cpu), named, wide), ROWS[named.split()[0]]
    lanes, chains, dtype = kernel.config["lanes"], kernel.config["chains"], _TYPES[row.dtype][1]
    whole = np.random.default_rng(0).integers(1 << 32, size=lanes * chains)
    starts, a = (
        (whole if dtype == "u4" else 2 + whole % 64).astype(dtype),
        np.full(lanes * chains, row.a, dtype),
    )
    ends = np.empty_like(starts)

    def verify() -> None:
        for iterations in (1, 2):
            kernel.run(iterations, starts, a, memory.poison(ends))
            wanted = starts
            for _ in range(iterations * STEPS // chains):
                wanted = row.model(wanted, a)
            expect(f"the chains after {iterations} iterations", ends, wanted)

    def bind(_: int) -> NativeCall:
        return kernel.bound(starts, a, ends)

    def check() -> None:
        if not np.isfinite(ends).all():
            raise WrongOutput("the timed chains overflowed")

    evidence = kernel.evidence()
    return CpuWorkload(
        unit="GOP/s" if wide else "cycles",
        work_per_iteration=STEPS * (lanes if wide else 1),
        verify=verify,
        check=check,
        evidence=evidence | {"sass": evidence["audit"][0].split()[1]},
        threads=1,
        bind=bind,
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield from (_kernel(target, named, wide) for named in forms(target) for wide in (False, True))
