"""A family is new files only. This adds one to a copy of the product, and runs it on the mock driver."""

import json
import shutil

import pytest

from tests.mock_driver.cards import TINY
from tests.mock_driver.machine import ROOT, MockMachine, needs_tools, once
from tests.support.gate_runs import warpmeter
from tests.support.synthetic import numbers, saved, scaled

pytestmark = pytest.mark.slow


needs_tools()

KERNEL = """
#include <common.cuh>

template <int STEPS>
__global__ void spin(fp32* out, const fp32* starts, fp32 a, int32 iterations, u64* timestamps) {
  Chains<fp32, 2> x(starts);
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) x.template advance<STEPS>(a, 1.f);
  timestamp(timestamps, END);
  x.keep(out);
}
"""
WORKLOAD = """
from warpmeter.kernels._cuda.chains import Chains
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.program import load

KERNELS = [Kernel("toy", "spin", (32,), "fp32* fp32* fp32 int32 u64*", (Loop("FFMA", 64),), ("cupy",))]

def spin(frontend):
    (program,) = load(frontend, *KERNELS)
    run = Chains(program, program.full_grid(), "fp32", 2)
    return run.workload(128, lambda: run.verify(lambda iterations: 32 * iterations))
"""
BENCHMARK = """
from pytest import mark
from warpmeter.kernels.toy import gpu

@mark.frontends("cupy")
@mark.bound("toy units", per_sm_cycle=512)
@mark.compute_bound
@mark.headline("spinning")
@mark.check
def bench_spin(measure, frontend, tmp_path):
    measure(gpu.spin(frontend))
"""
WORK = """
def spin(launch):
    (steps,) = launch.template
    return launch.fmas_s(launch.arguments.iterations * steps * 2)

SECONDS = {"spin": spin}
VALUES = {"spin": lambda case: case.card.gflops("fp32")}
"""
FILES = {
    "kernels/toy/__init__.py": "",
    "kernels/toy/kernels.cu": KERNEL,
    "kernels/toy/gpu.py": WORKLOAD,
    "benchmarks/bench_toy.py": BENCHMARK,
    "tests/mock_driver/families/toy.py": WORK,
}
SHARE = TINY.efficiency * 256 / 512


@pytest.fixture
def toy(tmp_path_factory):
    def run(folder):
        for package in ("warpmeter", "kernels", "benchmarks", "reports"):
            shutil.copytree(ROOT / package, folder / package, symlinks=True)
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        machine = MockMachine(folder, TINY)
        machine.environment["PYTHONPATH"] = f"{folder}:{machine.environment['PYTHONPATH']}"
        return machine.run("--quick", "--only=toy", "--device=0", "--waive=gpu0:toy")

    return once(tmp_path_factory, "toy", run).ends_with(0)


def test_it_gets_its_share_of_its_own_peak(toy):
    assert toy.table["share_of_limit"].to_dict() == {"gpu0/toy/spin/cupy": pytest.approx(SHARE, 0.005)}


def test_it_gets_a_check_that_can_be_waived(toy):
    checks = json.loads((toy.folder / "run/verdict.json").read_text())["checks"]
    assert [(c["status"], c["waived"]) for c in checks if c["name"] == "toy"] == [("low", True)]


def test_it_is_gated_per_cycle(toy, tmp_path):
    for day in range(6):
        saved(scaled(toy.run, 1 + day / 1e4), tmp_path / "history" / str(day))
    slower = saved(scaled(toy.run, 0.965), tmp_path / "slower")
    answer = warpmeter("check", slower, "--history", tmp_path / "history", "--json")
    assert answer.status == 1
    assert answer["gpu0/toy/spin/cupy"]["per_cycle"]


def test_it_has_its_place_in_the_summary_and_the_report(toy):
    for text in (toy.output, toy.report.replace("| ", "")):
        (line,) = (line for line in text.splitlines() if line.startswith("spinning"))
        assert any(number == pytest.approx(100 * SHARE, abs=0.3) for number in numbers(line))
    assert (toy.folder / "run/plots/toy.png").exists()
