"""The audit proves every kernel, and can fail."""

import sys
from dataclasses import replace

import pytest

from tests.kernels.gpu_builds import build_of, needs_audit_tools, proven
from warpmeter.cli import main
from warpmeter.kernels._cuda import build, compilers
from warpmeter.kernels._cuda.build import audit, image_of
from warpmeter.kernels._cuda.claims import Branches, Clocked, Loop, Predicated
from warpmeter.kernels._cuda.kernel import Kernel, Target, every_kernel
from warpmeter.kernels.divergence import gpu as divergence
from warpmeter.kernels.fma import gpu as fma
from warpmeter.kernels.occupancy import gpu as occupancy
from warpmeter.kernels.tensor import gpu as tensor
from warpmeter.workload import FRONTENDS, AuditError, Unsupported

pytestmark = pytest.mark.slow


needs_audit_tools()

PEAK = fma.PEAK["fp32"][0]
KERNELS = list(dict.fromkeys(every_kernel()))


def audit_cpp(kernel, source, expression="sample<>"):
    """Compile `source` for sm_90, and hold it to the claims of `kernel`."""
    image = compilers.compile_cpp(f"#include <common.cuh>\n{source}", expression, Target(90))
    return audit(build_of(kernel, "cupy", 90), image)


def assert_family_is_proven(family, arch):
    kernels = [kernel for kernel in KERNELS if kernel.family == family and arch in kernel.archs]
    builds = [build_of(kernel, frontend, arch) for kernel in kernels for frontend in kernel.frontends]
    assert builds
    for wanted in builds:
        assert len(proven(wanted)["audit"]) == len(wanted.kernel.claims) + 1  # and `NoSpills`


@pytest.mark.parametrize("arch", [75, 90, 120])
@pytest.mark.parametrize("family", sorted({kernel.family for kernel in KERNELS}))
def test_every_kernel_is_proven(family, arch):
    assert_family_is_proven(family, arch)


def test_every_peak_kernel_claims_99_percent():
    assert all(kernel.claims[0].share >= 0.99 for kernels in fma.PEAK.values() for kernel in kernels)


@pytest.mark.parametrize("arch", [80, 90])  # on sm_80 a warp barrier can be a call, and spill them
@pytest.mark.parametrize("frontend", FRONTENDS)
def test_live_values_raise_the_register_count(frontend, arch):
    for live, kernel in occupancy.WALK.items():
        assert live < proven(build_of(kernel, frontend, arch))["registers"] <= live + 32


def test_rejects_a_kernel_promoted_to_fp64():
    def kernel(out, starts, a, iterations, timestamps):
        x = starts[0]
        for _ in range(iterations):
            x = x * a + 0.5  # a Python float is a double
        out[0] = x

    image = compilers.compile_numba(kernel, compilers.numba_source(PEAK)[1], Target(90))
    with pytest.raises(AuditError, match="0 loops hold FFMA"):
        audit(build_of(PEAK, "numba", 90), image)


def test_rejects_merged_branches():
    cases = "".join(f"case {path}: b = {path + 1}.f; break;" for path in range(32))
    source = f"""
    template <int = 0> __global__ void sample(fp32* out, fp32* starts, fp32 a, int32 iterations, u64*, u32* path, u32*) {{
      fp32 b = 0;
      Chains<fp32, 4> x(starts);
      switch (path[thread_index()]) {{ {cases} }}
      ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) x.advance<16>(a, b);
      x.keep(out);
    }}"""  # noqa: E501
    with pytest.raises(AuditError, match="1 loops hold FFMA, not 32"):
        audit_cpp(divergence.PATHS, source)


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_rejects_twice_the_work_declared(frontend):
    _, chains, steps = PEAK.template
    overstated = fma.chains_kernel("fp32", chains, 2 * steps)
    with pytest.raises(
        AuditError, match=f"has {chains * steps} FFMA per iteration, not {2 * chains * steps}"
    ):
        audit(build_of(overstated, frontend, 90), image_of(build_of(PEAK, frontend, 90)))


@pytest.mark.parametrize(
    ("kernel", "claim", "complaint"),
    [
        (divergence.LOOPS, Loop("FFMA", 64, 0.99), "of its loop, under 99.0%"),
        (divergence.ARMS["branched", 16], Branches("FFMA", False), "branches inside the loop"),
        (divergence.ARMS["predicated", 16], Branches("FFMA", True), "0 branches inside the loop"),
        (divergence.ARMS["branched", 16], Predicated("FFMA", 32), "0 FFMA are predicated"),
    ],
)
def test_rejects_a_false_claim(kernel, claim, complaint):
    with pytest.raises(AuditError, match=complaint):
        proven(build_of(replace(kernel, claims=(claim,)), "cupy", 90))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("slice, keep);", "slice, keep), sums.at[0] ^= iteration;"),  # a sum that is in flight
        ("wgmma_wait<1>();", "wgmma_wait<0>();"),
    ],
)
def test_rejects_a_serialized_wgmma_loop_that_has_the_right_count(right, wrong):
    kernel = tensor.WGMMA["fp16"][0]
    source = (kernel.folder / "kernels.cu").read_text()
    assert right in source
    image = compilers.compile_cpp(source.replace(right, wrong), kernel.expression, kernel.target(90))
    assert audit(build_of(replace(kernel, claims=kernel.claims[:1]), "cupy", 90), image)["audit"]
    with pytest.raises(AuditError, match="serialized"):
        audit(build_of(kernel, "cupy", 90), image)


@pytest.mark.parametrize("arch", [90, 100])
def test_rejects_fp8_where_it_is_emulated(arch):
    (kernel,) = tensor.MMA["fp8"]
    assert arch not in kernel.archs
    with pytest.raises(AuditError, match="0 loops hold QMMA"):
        proven(build_of(kernel, "cupy", arch))


@pytest.mark.parametrize("arch", [80, 89, 100, 121])
def test_the_tensor_kernels_of_the_other_architectures_are_proven(arch):
    assert_family_is_proven("tensor", arch)


def test_an_architectures_own_instructions_get_no_ptx_for_an_older_one(monkeypatch):
    monkeypatch.setattr(compilers, "supported_archs", lambda: [75, 90])
    with pytest.raises(Unsupported, match="sm_120a"):
        build._compile(*build_of(tensor.MMA["fp4"][0], "cupy", 120))


def test_rejects_a_loop_without_clock_reads():
    source = """template <int = 0> __global__ void sample(fp32* x, int32 iterations) {
      fp32 v = *x; ROLLED for (int i = 0; i < iterations; i++) v = mad(v, v, v); *x = v; }"""
    with pytest.raises(AuditError, match="the clock is not read"):
        audit_cpp(Kernel("", "sample", (), "fp32* int32", (Clocked("FFMA"),)), source)


def test_rejects_spills():
    source = """template <int = 0> __global__ void sample(u32* x) {
      u32 local[64]; for (int i = 0; i < 64; i++) local[i] = x[i];
      local[x[64] % 64]++; *x = local[x[65] % 64]; }"""
    with pytest.raises(AuditError, match="spill"):
        audit_cpp(Kernel("", "sample", (), "u32*"), source)


def test_rejects_parameters_of_another_size():
    kernel = replace(PEAK, signature=PEAK.signature.replace("fp32 int32", "fp64 int32"))
    with pytest.raises(AuditError, match=r"\[8, 8, 4, 4, 8\] bytes"):
        audit(build_of(kernel, "cupy", 90), image_of(build_of(PEAK, "cupy", 90)))


def test_without_a_disassembler_the_code_is_not_audited(monkeypatch):
    monkeypatch.setattr(build, "find_tool", lambda name: None)
    wanted = build_of(PEAK, "cupy", 90)
    evidence = audit.__wrapped__(wanted, image_of(wanted))
    assert evidence["audit"] == [] and evidence["code_hash"]


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    # cuda-core asks the driver before it makes PTX from C++, so cupy's case is a mock-driver test.
    future = build_of(PEAK, "numba", 990)
    assert b".entry " in image_of(future) and proven(future)["audit"] == []


def test_an_unknown_back_end_is_an_error():
    with pytest.raises(LookupError, match="triton"):
        build_of(PEAK, "triton", 90)


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_a_kernel_can_ask_for_the_target_sm_90a(frontend):
    specific = build_of(replace(PEAK, arch_specific=True), frontend, 90)
    assert proven(specific)["audit"]
    assert b"sm_90a" in image_of(specific) and b"sm_90a" not in image_of(build_of(PEAK, frontend, 90))


def test_only_sm_90a_has_wgmma():
    source = 'template <int = 0> __global__ void sample() { asm volatile("wgmma.fence.sync.aligned;"); }'
    assert compilers.compile_cpp(source, "sample<>", Target(90, "a"))
    with pytest.raises(Exception, match="wgmma"):
        compilers.compile_cpp(source, "sample<>", Target(90))


def run_audit_command(monkeypatch, kernels, *arguments):
    """Run `warpmeter audit` on these GPU kernels alone, and return its exit status."""
    monkeypatch.setattr("warpmeter.kernels.audit.every_kernel", lambda: kernels)
    monkeypatch.setattr("warpmeter.kernels.audit.audit_all", list)
    monkeypatch.setattr(sys, "argv", ["warpmeter", "audit", *arguments])
    with pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code


def test_the_command_keeps_the_cubins(monkeypatch, tmp_path, capsys):
    assert run_audit_command(monkeypatch, [PEAK], "--arch", "9.0", "--keep", str(tmp_path)) == 0
    kept = {file.read_bytes() for file in tmp_path.iterdir()}
    assert kept == {image_of(build_of(PEAK, frontend, 90)) for frontend in FRONTENDS}
    assert "2 kernels proven, 0 failed" in capsys.readouterr().out


@pytest.mark.parametrize(("arch", "shown"), [("sm_90", "sm_90a cupy"), ("sm_120", "sm_120a cupy")])
def test_the_command_covers_an_architectures_own_target(monkeypatch, capsys, arch, shown):
    assert run_audit_command(monkeypatch, tensor.KERNELS, "--arch", arch) == 0
    assert f"ok {shown}" in capsys.readouterr().out


def test_the_command_fails_on_a_false_claim(monkeypatch, capsys):
    assert run_audit_command(monkeypatch, [replace(PEAK, claims=(Loop("DFMA", 1),))], "--arch", "sm_90") == 1
    assert "0 kernels proven, 2 failed" in capsys.readouterr().out


def test_the_command_refuses_an_unknown_architecture(monkeypatch, capsys):
    assert run_audit_command(monkeypatch, [PEAK], "--arch", "sm_42") == 2
    assert "choose from sm_75" in capsys.readouterr().err
