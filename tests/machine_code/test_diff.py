"""`warpmeter diff` on real builds."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import pytest

from tests.machine_code.builds import build, nvcc
from tests.support.children import child_environment
from tests.support.repository import commit, every_file, write
from warpmeter.errors import InputError
from warpmeter.machine_code.fatbin import plain_cubins
from warpmeter.machine_code.files import kernels_in
from warpmeter.machine_code.kernels import OpcodeSamples
from warpmeter.machine_code.listing import listings_of, opcode_of
from warpmeter.machine_code.tools import run_tool
from warpmeter.reports.views import comment
from warpmeter.runner.diff_command import diff_paths

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("diff")]

# The two sides differ where it says @(old|new)@.
OLD = 1
NEW = 2
SOURCE = """
@(|// A new comment, which moves every line.
__constant__ float first[4] = {4, 5, 6, 7};
__device__ float before[9];
__global__ void added(float* p) { p[0] = first[(int)p[1]] + before[2]; })@
#include <cstdio>
#include <mma.h>
using namespace nvcuda;
__constant__ float table[16] = {1, 2, 3};
__device__ float totals[16];
namespace { __global__ void hidden(float* p) { p[threadIdx.x] *= 2; } }
void launch(float* p) { hidden<<<1, 1>>>(p); }
__global__ void uses_variables(float* p) { p[0] = totals[3] * table[2]; printf("%f", p[1]); }
@(__global__ void dropped(int* p) { *p = 1; }|)@
namespace lib {
template <int N> __global__ void softmax(float* p, int n@(|, int more)@) {
  @(|volatile )@float a[N];
  for (int i = 0; i < N; i++) a[i] = p[i];
  p[0] = a[@(3|n)@];
}
template __global__ void softmax<24>(float*, int@(|, int)@);
}
__global__ void stray_double(float* p) { p[0] = p[1] * @(0.1f|0.1)@; }
__global__ void always_double(double* p) { p[0] = p[1] * @(0.1|0.3 + p[2])@; }
__global__ void prints(float* p) { printf("%f", p[0]@(| * p[1])@); }
__global__ void product(half* a, float* c) {
  @(wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> x;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> y;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> z;
  wmma::fill_fragment(z, 0); wmma::load_matrix_sync(x, a, 16); wmma::load_matrix_sync(y, a, 16);
  wmma::mma_sync(z, x, y, z); wmma::store_matrix_sync(c, z, 16, wmma::mem_row_major);|c[0] = a[0] * a[1];)@
}
__global__ void copy(float* a, float* b) {
  @(*(float4*)b = *(float4*)a;|for (int i = 0; i < 4; i++) b[i] = a[i];)@
}
__global__ void __launch_bounds__(128) tile(float* p) {
  __shared__ float s[@(256|8192)@];
  s[threadIdx.x] = p[0]; __syncthreads(); p[1] = s[(int)p[2]];
}
__global__ void overloaded(float* p) { p[0] += @(1|2)@; }
__global__ void overloaded(double* p) { p[0] += @(1|2)@; }
"""
VERDICTS = {
    "added": ["new"],
    "dropped": ["removed"],
    "hidden": ["identical"],
    "uses_variables": ["identical"],
    "lib::softmax<24>": ["regressed"],
    "stray_double": ["regressed"],
    "product": ["regressed"],
    "always_double": ["changed"],
    "prints": ["changed"],
    "copy": ["changed"],
    "tile": ["changed"],
    "overloaded": ["changed", "changed"],
}
SMALL = "__global__ void scale(float* p) { p[0] *= @(0.1f|0.1)@; }"


def side_of(source, side):
    return re.sub(r"@\((.*?)\|(.*?)\)@", lambda match: match[side], source, flags=re.DOTALL)


def verdicts(outcome):
    found = {}
    for finding in outcome.findings:
        found.setdefault(finding.details["kernel"], []).append(finding.verdict)
    return found


def warpmeter(folder, *arguments):
    command = [sys.executable, "-m", "warpmeter", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=child_environment(), capture_output=True, text=True)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """An object for each side, built in folders of different names."""
    folder = tmp_path_factory.mktemp("objects")
    options = "-c", "-lineinfo", "-Xcompiler=-fPIC"
    return [
        build(folder / name / "k.o", side_of(SOURCE, side), *options)
        for side, name in ((OLD, "a"), (NEW, "bb"))
    ]


@pytest.fixture(scope="module")
def outcome(objects):
    return diff_paths(*objects, out=None)


def finding_of(outcome, kernel):
    return next(finding for finding in outcome.findings if finding.details["kernel"] == kernel)


def test_each_kernel_gets_its_verdict(outcome):
    assert verdicts(outcome) == VERDICTS
    assert outcome.status == 1
    assert not any(finding.details["is_guess"] for finding in outcome.findings)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("lib::softmax<24>", "spills 96 bytes"),
        ("stray_double", "1 fp64 instruction where it had none"),
        ("product", "no longer uses the tensor cores"),
        ("copy", "narrower loads, of 32 bits in place of 128"),
        ("tile", "shared memory 1,024 -> 32,768 bytes; occupancy 100% -> 38%"),
    ],
)
def test_the_note_says_what_changed(outcome, kernel, words):
    assert words in finding_of(outcome, kernel).note


def test_the_comment_counts_the_identical_kernels(outcome):
    text = comment.markdown(outcome)
    assert text.startswith("**Failed: 3 kernels regressed.**")
    assert "2 are identical" in text
    assert "hidden" not in text
    assert "no measurement" in text
    assert "<24>" not in text  # which would be a tag


def test_the_resources_are_cuobjdumps_and_the_mix_is_nvdisasms(objects, outcome, tmp_path):
    usage = run_tool("cuobjdump", "-res-usage", objects[1]).stdout
    wanted = {
        name: (int(a), int(b)) for name, a, b in re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", usage)
    }
    kernels = kernels_in({"": objects[1]}, tmp_path, OpcodeSamples())
    assert {next(iter(each.functions)): (each.registers, each.stack_bytes) for each in kernels} == wanted
    mixes = {
        each.details["head"]["signature"]: each.details["head"]["mix"]
        for each in outcome.findings
        if each.details["head"]
    }
    for kernel, listing in listings_of(kernels).items():
        assert Counter(opcode_of(line).partition(".")[0] for line in listing if opcode_of(line)) == mixes.pop(
            kernel.signature
        )
    assert not mixes


def as_library(file, to):
    subprocess.run([*nvcc(), "-arch=sm_90", "-shared", file, "-o", to / "lib.so"], check=True)
    return to / "lib.so"


def as_executable(file, to):
    (to / "main.cpp").write_text("int main() {}")
    subprocess.run([*nvcc(), "-arch=sm_90", to / "main.cpp", file, "-o", to / "program"], check=True)
    return to / "program"


def as_archive(file, to):
    subprocess.run(["ar", "qc", to / "lib.a", file], check=True)
    return to / "lib.a"


def as_cubin(file, to):
    run_tool("cuobjdump", "-xelf", "all", file, folder=to)
    return next(to.glob("*.cubin"))


def as_cupys_cache(file, to):
    cubin = as_cubin(file, to)
    content = cubin.read_bytes()
    cubin.write_bytes(hashlib.sha1(content).hexdigest().encode() + content)
    return to


def as_wheel(file, to):
    wheel = to / f"lib-{to.name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(as_library(file, to), "lib/_c.so")
        archive.writestr("lib/__init__.py", "")
    return wheel


def as_build_folder(file, to):
    """With the same kernels three times, beside files that have none."""
    shutil.copy(file, to)
    shutil.copy(shutil.which("true"), to)
    as_archive(file, to)
    as_library(file, to)
    (to / "empty.so").touch()
    return to


@pytest.mark.parametrize(
    "pack", [as_library, as_executable, as_archive, as_cubin, as_cupys_cache, as_wheel, as_build_folder]
)
def test_every_kind_of_file_gives_the_same_verdicts(objects, tmp_path, pack):
    sides = []
    for number, file in enumerate(objects):
        (tmp_path / str(number)).mkdir()
        sides.append(pack(file, tmp_path / str(number)))
    assert verdicts(diff_paths(*sides, out=None)) == VERDICTS


def test_a_kernel_is_followed_to_its_own_architecture(tmp_path):
    both = "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"
    old = build(tmp_path / "old.fatbin", side_of(SMALL, OLD), "-fatbin", *both)
    new = build(
        tmp_path / "new.fatbin", side_of(SMALL, NEW), "-fatbin", "-gencode=arch=compute_90a,code=sm_90a"
    )
    findings = diff_paths(old, new, out=None).findings
    assert {each.details["arch"]: each.verdict for each in findings} == {
        "sm_90a": "regressed",
        "sm_80": "removed",
    }


def test_with_rdc_a_kernel_answers_for_the_functions_that_it_calls(tmp_path):
    source = """
    static __device__ __noinline__ float helper(float x) { return x * @(0.1f|0.1)@; }
    static __global__ void caller(float* p) { p[0] = helper(p[1]); }
    void launch() { caller<<<1, 1>>>(0); }
    __device__ float for_another_file(float x) { return x + @(0.1f|0.1)@; }
    """
    sides = [build(tmp_path / str(side) / "k.o", side_of(source, side), "-dc") for side in (OLD, NEW)]
    assert verdicts(diff_paths(*sides, out=None)) == {
        "caller": ["regressed"],
        "for_another_file": ["regressed"],
    }
    for file in sides:
        subprocess.run([*nvcc(), "-arch=sm_90", "-dlink", file, "-o", file.with_name("linked.o")], check=True)
    linked = [file.with_name("linked.o") for file in sides]
    assert verdicts(diff_paths(*linked, out=None)) == {"caller": ["regressed"]}


def test_uncompressed_cubins_can_be_taken_out_without_cuobjdump(tmp_path):
    file = build(tmp_path / "k.o", side_of(SMALL, OLD), "-c", "--compress-mode=none")
    ((arch, content),) = plain_cubins(file.read_bytes())
    assert arch == 90
    assert content.startswith(as_cubin(file, tmp_path).read_bytes())


def test_the_command_writes_json_and_a_diff_without_noise(objects, tmp_path):
    write(tmp_path, {"out/sass/earlier.sm_90.diff": "", "out/sass/mine.txt": ""})
    done = warpmeter(tmp_path, "diff", *objects, "--json", "--out=out", "--junit=junit.xml")
    assert done.returncode == 1, done.stderr
    rows = json.loads(done.stdout)
    assert rows == json.loads((tmp_path / "out/diff.json").read_text())
    assert all(row.keys() >= {"kernel", "arch", "verdict", "fails", "base", "head"} for row in rows)
    assert [row["fails"] for row in rows] == [row["verdict"] == "regressed" for row in rows]
    written = {f"sass/{file.name}" for file in (tmp_path / "out/sass").iterdir()}
    assert written == {
        "sass/mine.txt",
        *(row["diff"] for row in rows if row["verdict"] in ("changed", "regressed")),
    }
    lines = (tmp_path / "out/sass/stray_double.sm_90.diff").read_text().splitlines()
    assert [line.split()[1] for line in lines if line.startswith("- ")] == ["FMUL"]
    assert (tmp_path / "junit.xml").read_text().count("<failure") == 3


@pytest.mark.parametrize("name", ["softmax", "lib::softmax", "lib::softmax<24>", "softmax<*>/sm_90", "lib"])
def test_the_settings_waive_a_kernel_by_name(objects, tmp_path, monkeypatch, name):
    lines = [f'"{each}" = {{ fail = false }}' for each in (name, "product", "stray_double")]
    write(tmp_path, {"pyproject.toml": "\n".join(["[tool.warpmeter.gate]", *lines])})
    monkeypatch.chdir(tmp_path)
    assert diff_paths(*objects, out=None).status == 0


def test_a_side_that_cannot_be_read_is_refused(objects, tmp_path):
    only_ptx = build(
        tmp_path / "ptx.o", side_of(SMALL, OLD), "-c", "-gencode=arch=compute_90,code=compute_90"
    )
    with pytest.raises(InputError, match="has no CUDA machine code; PTX does not count"):
        diff_paths(objects[0], only_ptx, out=None)
    write(tmp_path, {"cut.whl": "PK"})
    (tmp_path / "folder").mkdir()
    shutil.copy(objects[1], tmp_path / "folder")
    (tmp_path / "folder/cut.so").write_bytes(objects[0].read_bytes()[:9000])
    for name, said in (("folder", "cut short"), ("cut.whl", "a damaged wheel"), ("absent", "no such file")):
        with pytest.raises(InputError, match=said):
            diff_paths(objects[0], tmp_path / name, out=None)


def build_command(*options):
    return shlex.join([*nvcc(), *options, "k.cu", "-o", "k.cubin"])


def test_both_sides_of_a_repository_are_built_and_it_stays_as_it_was(objects, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(objects[0], project / "vendored.o")
    commit(project, {"k.cu": side_of(SMALL, OLD)})
    write(project, {"k.cu": side_of(SMALL, NEW)})
    before = every_file(project)
    done = warpmeter(project, "diff", "--base=main", f"--build={build_command('-arch=sm_90', '-cubin')}")
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("Failed: 1 kernel regressed.\n")
    assert "identical" not in done.stdout
    assert every_file(project) == before

    write(project, {"pyproject.toml": "[tool.warpmeter.gate]\nscale = { fail = false }"})
    done = warpmeter(project, "diff", "--base=main", f"--build={build_command('-arch=sm_90', '-cubin')}")
    assert (done.returncode, "This pull request waives 1 regression." in done.stdout) == (0, True)

    done = warpmeter(project, "diff", "--base=main", f"--build={build_command('-ptx')}", f"--out={tmp_path}")
    assert done.returncode == 2
    assert (
        (tmp_path / "diff.md")
        .read_text()
        .startswith("**Not decided: the base's build has no CUDA machine code")
    )


def test_a_measured_regression_comes_with_what_changed_in_the_machine_code(tmp_path):
    benchmark = "import time\ndef bench_a(measure): measure(lambda: time.sleep({}))"
    commit(tmp_path, {"k.cu": side_of(SMALL, OLD), "bench_a.py": benchmark.format(0.001)})
    write(tmp_path, {"k.cu": side_of(SMALL, NEW), "bench_a.py": benchmark.format(0.02)})
    options = f"--build={build_command('-arch=sm_90', '-cubin')}", "--out=out"
    done = warpmeter(tmp_path, "compare", "bench_a.py", "--base=main", *options)
    assert done.returncode == 1, done.stderr
    for text in (done.stdout, (tmp_path / "out/compare.md").read_text()):
        assert "In the machine code, 1 kernel regressed." in text
        assert "1 fp64 instruction where it had none" in text


def verdicts_of_sides(folder, make):
    """Let `make(folder, side)` build each side, and compare what it returns."""
    return verdicts(diff_paths(make(folder / "old", OLD), make(folder / "new", NEW), out=None))


def link(objects, to):
    subprocess.run([*nvcc(), "-arch=sm_90", "-shared", *objects, "-o", to], check=True)
    return to


@pytest.mark.parametrize("other", ["0.1f", "0.1"])
def test_an_unchanged_copy_in_the_library_does_not_hide_a_regression(tmp_path, other):
    def make(folder, side):
        source = (
            "static __global__ void k(float* x) {{ x[0] *= {}; }} void {}(float* x) {{ k<<<1, 1>>>(x); }}"
        )
        objects = [
            build(folder / f"{name}.o", side_of(source.format(factor, name), side), "-c", "-Xcompiler=-fPIC")
            for name, factor in (("a", "@(0.1f|0.1)@"), ("b", other))
        ]
        return link(objects, folder / "lib.so")

    assert verdicts_of_sides(tmp_path, make) == {"k": ["regressed", "identical"]}


def test_an_old_copy_in_another_file_does_not_hide_a_regression(tmp_path):
    def make(folder, side):
        build(folder / "scale.cubin", side_of(SMALL, side), "-cubin")
        if side == NEW:
            build(folder / "reference.cubin", side_of(SMALL, OLD), "-cubin")
        return folder

    assert verdicts_of_sides(tmp_path, make)["scale"][0] == "regressed"


def test_a_kernel_that_is_left_with_ptx_alone_is_unchecked(tmp_path):
    for name, arch in (("old", "sm_90"), ("new", "compute_90")):
        build(tmp_path / name / "other.cubin", "__global__ void other() {}", "-cubin")
        build(tmp_path / name / "k.o", side_of(SMALL, OLD), "-c", f"-arch={arch}")
    outcome = diff_paths(tmp_path / "old", tmp_path / "new", out=None)
    assert outcome.status == 2 and "only its PTX is left" in comment.markdown(outcome)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("@(|, bool more)@", "", "@(0.1f|0.1)@"), ["regressed"]),
        (("", "@(|each<<<1, 1>>>([=] __device__(int i) { y[i] *= 3.0; });)@", "0.1f"), ["new", "identical"]),
    ],
)
def test_a_lambda_is_followed_through_an_edit_of_the_function_around_it(tmp_path, edit, expected):
    source = """template <class F> __global__ void each(F f) {{ f(threadIdx.x); }}
    void run(float* x, double* y{}) {{ {} each<<<1, 1>>>([=] __device__(int i) {{ x[i] *= {}; }}); }}"""

    def make(folder, side):
        return build(folder / "k.cubin", side_of(source.format(*edit), side), "-cubin", "--extended-lambda")

    assert [verdict for (verdict,) in verdicts_of_sides(tmp_path, make).values()] == expected


def test_with_rdc_moving_a_function_to_the_kernels_file_is_no_regression(tmp_path):
    function = "__device__ __noinline__ float f(float x) { return x * 0.1; }"
    kernel = f"@(__device__ float f(float);|{function})@ __global__ void k(float* x) {{ x[0] = f(x[1]); }}"

    def make(folder, side):
        sources = {"a.o": kernel, "b.o": f"@({function}|)@"}
        objects = [
            build(folder / name, side_of(source, side), "-dc", "-Xcompiler=-fPIC")
            for name, source in sources.items()
        ]
        return link(objects, folder / "lib.so").parent

    assert "regressed" not in verdicts_of_sides(tmp_path, make)["k"]


def test_files_that_only_look_like_machine_code_are_skipped(objects, tmp_path):
    library = link(objects[:1], tmp_path / "lib.so")
    subprocess.run(["objcopy", "--only-keep-debug", library, tmp_path / "lib.so.debug"], check=True)
    subprocess.run(["ar", "rc", tmp_path / "empty.a"], check=True)
    (tmp_path / "mesh.obj").write_text("v 0 0 0")
    assert diff_paths(tmp_path, tmp_path, out=None).status == 0


def test_a_linked_overload_does_not_hide_an_unlinked_ones_regression(tmp_path):
    def make(folder, side):
        build(folder / "linked.cubin", "__global__ void scale(int* p) { p[0] *= 3; }", "-cubin")
        return build(folder / "unlinked.o", side_of(SMALL, side), "-dc").parent

    assert verdicts_of_sides(tmp_path, make) == {"scale": ["regressed", "identical"]}
