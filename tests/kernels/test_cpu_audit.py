"""The CPU's audit holds on other processors too, and can fail."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from warpmeter.kernels._cpu.abi import Floats, Ints
from warpmeter.kernels._cpu.assembly import loops
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.families import audit_all
from warpmeter.kernels._cpu.kernel import CpuKernel
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.divergence import cpu as divergence
from warpmeter.kernels.fma.cpu import PER_ITERATION, chain_kernel
from warpmeter.kernels.latency.cpu import chase_kernel
from warpmeter.workload import AuditError

AVX = CpuTarget("x86_64", ("sse4.1", "avx"))
AVX2 = CpuTarget("x86_64", (*AVX.features, "avx2", "fma"))
_AVX512 = ("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512bf16", "avx512fp16", "avx512vnni")
AVX512 = CpuTarget("x86_64", AVX2.features + _AVX512)
ARM = CpuTarget("aarch64", ("neon", "fullfp16", "bf16", "dotprod"))
on_both_architectures = pytest.mark.parametrize("target", [AVX, ARM], ids=["x86_64", "aarch64"])


@pytest.mark.slow
@pytest.mark.parametrize("target", [AVX512, AVX, ARM], ids=["avx512", "avx", "aarch64"])
def test_every_kernel_passes(target):
    outcomes = dict(audit_all(target))
    assert len(outcomes) > 55
    assert {name: str(outcome) for name, outcome in outcomes.items() if not isinstance(outcome, list)} == {}


@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        (AVX512, "fp32", r"vfmadd\d+ps\s+%zmm"),
        (AVX512, "fp16", r"vfmadd\d+ph\s+%zmm"),
        (AVX512, "bf16", r"vdpbf16ps\s+%zmm"),
        (AVX512, "int8", r"vpdpbusd\s+%zmm"),
        (CpuTarget("x86_64", (*AVX2.features, "avxvnni")), "int8", r"\{vex\}\s+vpdpbusd\s+%ymm"),
        (ARM, "int8", r"sdot"),
        (AVX2, "fp64", r"vfmadd\d+pd\s+%ymm"),
        (AVX, "fp32", r"vmulps\s+%ymm"),
        (ARM, "fp32", r"fmla(\s+v\d+)?\.4s"),
        (ARM, "bf16", r"bfdot"),
    ],
)
def test_the_peak_uses_the_widest_instruction(target, dtype, instruction):
    kernel = chain_kernel(target, dtype, target.widths[-1])
    assert len(re.findall(instruction, kernel.code[0])) == PER_ITERATION
    assert ("fmadd" in kernel.code[0]) == ("fmadd" in instruction)
    assert any(phrase.startswith("99.") for phrase in kernel.audit())


def claiming(kernel, **changes):
    """The kernel, with these changes to its first claim."""
    return replace(kernel, claims=[replace(kernel.claims[0], **changes)])


@on_both_architectures
@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"operations": {"FMA": 2 * PER_ITERATION}}, r"720 .* \(found: 360\)"),
        ({"dtype": "fp64", "lanes": 2}, r"fp64 .* \(found: 0\)"),
        ({"lanes": 16}, r"16-lane .* \(found: 0\)"),
        ({"chains": 6}, "6 independent chains"),
        ({"share": 0.999}, "99.9% of the loop"),
        ({"loaded_bytes": 16}, "loads 16 bytes"),
    ],
)
def test_a_false_claim_of_arithmetic_fails(target, changes, complaint):
    with pytest.raises(AuditError, match=complaint):
        claiming(chain_kernel(target, "fp32", target.widths[1]), **changes).audit()


@on_both_architectures
def test_spills_fail(target):
    with pytest.raises(AuditError, match="no spills"):
        chain_kernel(target, "fp32", target.widths[1], chains=40).audit()


@on_both_architectures
def test_loads_that_overlap_fail_as_a_latency(target):
    with pytest.raises(AuditError, match=r"dependent loads 32 deep \(found: 8\)"):
        replace(chase_kernel(target, 4), claims=chase_kernel(target, 1).claims).audit()


def _plain_if(simd):
    def run(count: int, condition: Ints, a: Floats, b: Floats, c: Floats) -> None:
        for i in range(count):
            x = a[i]
            y = b[i]
            c[i] = x + y if condition[i] > 0 else x - y

    return run


def _promoted(simd):
    def run(count: int, x: Floats) -> None:
        for i in range(count):
            x[i] = x[i] * 0.999  # a Python float is fp64

    return run


@pytest.mark.parametrize("target", [AVX512, ARM], ids=["x86_64", "aarch64"])
def test_what_the_compiler_does_behind_a_kernels_back_fails(target):
    branch, masked = (divergence._branch_kernel(target, form) for form in ("branch", "masked"))
    with pytest.raises(AuditError, match="a branch inside the loop"):
        CpuKernel(target, _plain_if, {}, branch.claims).audit()
    with pytest.raises(AuditError, match="no branch inside the loop"):
        claiming(branch, branches=0).audit()
    with pytest.raises(AuditError, match=r"scalar fp32 multiply per iteration \(found: 0\)"):
        CpuKernel(target, _promoted, {}, [CpuClaim(operations={"multiply": 1})]).audit()
    with pytest.raises(AuditError, match="non-temporal"):
        claiming(masked, past_cache=True).audit()


def test_each_claim_needs_a_loop_of_its_own():
    kernel = chase_kernel(AVX, 1)
    with pytest.raises(AuditError, match="not in the machine code"):
        replace(kernel, claims=kernel.claims * 2).audit()
    with pytest.raises(AuditError, match="claimed no loop"):
        replace(kernel, claims=[]).audit()


@pytest.mark.parametrize(
    "triple", ["arm64-apple-macosx", "x86_64-apple-macosx", "x86_64-pc-windows-msvc-elf"]
)
def test_other_systems_assembly_is_read(triple, monkeypatch):
    from warpmeter.kernels._cpu import compiler, simd
    from warpmeter.kernels._cpu.audit import audit

    target = ARM if triple.startswith("arm") else AVX2
    monkeypatch.setattr(compiler, "_triple", lambda _: triple)
    kernels = chain_kernel(target, "fp32", target.widths[-1]), chase_kernel(target, 1)
    for kernel in (*kernels, *divergence.kernels(target)):
        assembly, _ = compiler.compile_function(kernel.define(simd, **kernel.config), target)
        assert audit(assembly, target.arch, kernel.claims)


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_the_audited_assembly_is_the_object_that_is_loaded(tmp_path):
    target = CpuTarget.host()
    assembly, object_code = chain_kernel(target, "fp32", target.widths[-1]).code
    (tmp_path / "kernel.o").write_bytes(object_code)
    listing = subprocess.check_output(["objdump", "-d", "kernel.o"], cwd=tmp_path, text=True)
    (loop,) = loops(assembly, target.arch)
    assert listing.count(loop[len(loop) // 2].mnemonic) == PER_ITERATION


def test_a_warm_run_does_not_import_numba():
    script = (
        "import sys; from warpmeter.kernels.fma import cpu;"
        "from warpmeter.hardware.cpu import describe_cpu;"
        "cpu.latency(describe_cpu(), 'fp32').verify(); print('numba' in sys.modules)"
    )
    chain_kernel(CpuTarget.host(), "fp32", "scalar", chains=1).audit()
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
