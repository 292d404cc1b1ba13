"""Every kernel's own source, run on the host against the NumPy reference in its workload's `verify`.

Each benchmark's value is also held to the mock's synthetic speed; see `every_benchmark.py`.
"""

import shutil
from dataclasses import replace

import pytest

from tests.mock_driver import cards
from tests.mock_driver.machine import ROOT, MockMachine, needs_tools

needs_tools()

from tests import emulation  # noqa: E402
from warpmeter.kernels._cuda.backends import CUPY  # noqa: E402
from warpmeter.kernels._cuda.build import Build, build_all  # noqa: E402
from warpmeter.kernels._cuda.kernel import every_kernel  # noqa: E402
from warpmeter.kernels._support.gpu import HOLD  # noqa: E402

pytestmark = pytest.mark.slow


def verify(machine, *arguments, root=ROOT):
    """Run pytest on these benchmarks, with the plugin `every_benchmark` in place of the product's."""
    return machine.python(
        "-m", "pytest", "-q", "-s", "-rs", "--tb=line", "--assert=plain",
        "-p", "tests.mock_driver.every_benchmark",
        "-p", "no:cacheprovider", "--import-mode=importlib", "-c", "/dev/null", "--noconftest",
        "--rootdir", root, "-o", "python_files=bench_*.py", "-o", "python_functions=bench_*", *arguments,
    )  # fmt: skip


def machine_for(folder, card, frontend, kernels, **fields):
    """A machine that runs C++ under AddressSanitizer. Compilers are slow there, so it builds beforehand."""
    if frontend == "cupy":
        list(build_all([Build(kernel, CUPY, kernel.target(card.arch)) for kernel in kernels]))
        for kernel in kernels:
            emulation.library_of(kernel, frontend, sanitize=True)
    card = replace(card, capped_mhz=0)  # under a power cap, a value would depend on what ran before
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return MockMachine(folder, card, sanitize=frontend == "cupy", environment=environment, **fields)


def assert_covered(outcome, kernels, frontend):
    verified = set(outcome.logged("verified"))
    ran = set(outcome.logged("ran"))
    # These have no output of their own: the checks of those that they serve depend on them.
    covered = verified | {name for name in ran if name.startswith(("support.", "hierarchy.link_apart"))}
    assert {f"{kernel} {frontend}" for kernel in kernels} - covered == set()


@pytest.mark.parametrize("frontend", ["cupy", "numba"])
def test_every_kernel_gives_the_reference_output_and_its_synthetic_speed(tmp_path, frontend):
    kernels = [k for k in every_kernel() if frontend in k.frontends and cards.TINY.arch in k.archs]
    kernels = [k for k in kernels if k is not HOLD]  # which only the timer of users' functions launches
    machine = machine_for(tmp_path, cards.TINY, frontend, kernels)
    outcome = verify(machine, ROOT / "benchmarks", "-k", f"{frontend}]").ends_with(0)
    skipped = [line for line in outcome.output.splitlines() if line.startswith("SKIPPED")]
    assert all(line.endswith(("no fast mma.sync for fp8", "no tensor cores for fp4")) for line in skipped)
    assert_covered(outcome, kernels, frontend)


OTHERS = cards.TINY_TURING, cards.TINY_AMPERE, cards.TINY_BLACKWELL
NOT_HOPPERS = [kernel for kernel in every_kernel() if cards.TINY.arch not in kernel.archs]


@pytest.mark.parametrize("card", OTHERS, ids=lambda card: card.name)
def test_the_kernels_of_other_architectures_too(tmp_path, card):
    assert all(any(other.arch in kernel.archs for other in OTHERS) for kernel in NOT_HOPPERS)
    its_own = [kernel for kernel in NOT_HOPPERS if card.arch in kernel.archs]
    files = {ROOT / f"benchmarks/bench_{kernel.family}.py" for kernel in its_own}
    outcome = verify(machine_for(tmp_path, card, "cupy", its_own), *files).ends_with(0)
    assert {kernel.frontends for kernel in its_own} == {("cupy",)}
    assert_covered(outcome, its_own, "cupy")


@pytest.mark.parametrize(
    ("frontend", "file", "right", "wrong", "caught_by"),
    [
        ("cupy", "kernels.cu", "iteration < iterations", "iteration <= iterations", "WrongOutput"),
        ("cupy", "kernels.cu", "x.keep(out);", "x.keep(out + 1);", "AddressSanitizer"),
        ("numba", "numba_cuda.py", "iterations > 0", "iterations >= 0", "WrongOutput"),
    ],
)
def test_a_broken_kernel_is_caught(tmp_path, frontend, file, right, wrong, caught_by):
    case = f"bench_fma.py::bench_latency[dtype=fp32-{frontend}]"
    assert caught_by in broken(tmp_path, frontend, f"fma/{file}", right, wrong, case)


@pytest.mark.parametrize(
    ("right", "wrong", "caught_by"),
    [
        ("publish_shared();", "", "no proxy fence"),
        ("block_barrier();", "", "no proxy fence and barrier"),
        ("descriptor(tiles + 4 * A_WORDS)", "descriptor(tiles + A_WORDS)", "WrongOutput"),
        ("1024ull / 16 << 32", "2048ull / 16 << 32", "outside shared memory"),
    ],
)
def test_a_broken_warpgroup_kernel_is_caught(tmp_path, right, wrong, caught_by):
    case = "bench_tensor.py::bench_wgmma[dtype=fp8-cupy]"
    assert caught_by in broken(tmp_path, "cupy", "tensor/kernels.cu", right, wrong, case)


@pytest.mark.parametrize(
    ("family", "right", "wrong", "case"),
    [
        ("instructions", "iteration < iterations", "iteration <= iterations", "latency[op=fma.f32"),
        ("sync", "block_barrier(), totals[", "totals[", "shared_atomic[sharers=256"),
        (
            "hierarchy",
            "wait_async(), block_barrier();",
            "block_barrier();",
            "to_shared[level=L2-way=cp.async",
        ),
    ],
)
def test_a_miscount_or_a_missing_wait_is_caught(tmp_path, family, right, wrong, case):
    case = f"bench_{family}.py::bench_{case}-cupy]"
    assert "WrongOutput" in broken(tmp_path, "cupy", f"{family}/kernels.cu", right, wrong, case)


def test_a_chain_that_settles_must_take_longer_for_more_iterations(tmp_path):
    machine = machine_for(
        tmp_path, cards.TINY, "cupy", [], faults={"instructions.repeat": "ignores its iterations"}
    )
    case = ROOT / "benchmarks/bench_instructions.py::bench_latency[op=popc.b32-cupy]"
    assert "four times the iterations" in verify(machine, case).ends_with(1).output


def test_a_wrong_count_of_work_is_caught(tmp_path):
    machine = machine_for(tmp_path, cards.TINY, "cupy", [], declared_work_factor=2)
    files = ROOT / "benchmarks/bench_vector.py", ROOT / "benchmarks/bench_offload.py"
    chosen = "cupy and (bench_arithmetic and 3 or bench_apply and resident and xor and 4096)"
    output = verify(machine, *files, "-k", chosen).ends_with(1).output
    assert "wrong value: bench_arithmetic" in output
    assert "wrong value: bench_apply" in output


def broken(folder, frontend, file, right, wrong, case):
    """Break a kernel in a copy of the product, so that it still passes its audit. Returns pytest's output."""
    for package in ("warpmeter", "kernels", "benchmarks"):
        shutil.copytree(ROOT / package, folder / package, symlinks=True)
    source = folder / "kernels" / file
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    outcome = verify(machine_for(folder, cards.TINY, frontend, []), f"benchmarks/{case}", root=folder)
    assert outcome.status != 0
    return outcome.output
