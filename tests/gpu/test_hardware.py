"""What only a real GPU can show."""

import math
from dataclasses import replace

import numpy as np
import pytest

import warpmeter
from tests.gpu.commands import run_module
from warpmeter.hardware import driver
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.nvml import Sensors
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels.divergence import gpu as divergence
from warpmeter.kernels.fma import gpu as fma
from warpmeter.measure.sampler import THOROUGH, Sampler
from warpmeter.reports.warps.model import plan
from warpmeter.workload import FRONTENDS, Frontend

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

BOUNDS = """
extern "C" __global__ void bounds(unsigned* masks, int width, int height, int depth) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned* own = masks + 2 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  const unsigned warp = __activemask();
  const unsigned inside = __ballot_sync(warp, blockIdx.x * blockDim.x + threadIdx.x < width &&
      blockIdx.y * blockDim.y + threadIdx.y < height && blockIdx.z * blockDim.z + threadIdx.z < depth);
  if (lane == 0) own[0] = warp, own[1] = inside;
}"""


@pytest.fixture
def gpu():
    driver.activate()
    return find_gpus()[0]


@pytest.fixture(params=FRONTENDS)
def frontend(request, gpu):
    return Frontend(request.param, gpu)


def median_seconds(workload, gpu, iterations):
    with Sampler(workload, gpu) as sampler:
        return np.median([sampler.take(iterations).seconds for _ in range(7)])


def test_every_kernel_gives_the_right_output():
    plugins = "-ptests.gpu.verify_only", "-pwarpmeter.runner.precompile"
    assert " passed" in run_module("pytest", "benchmarks", "-q", "--tb=short", *plugins)


@pytest.mark.parametrize("paths", [1, 2, 4, 8, 16, 32])
def test_active_lanes_match_the_design(frontend, paths):
    for split, lanes in (("lane", 32 // paths), ("warp", 32)):
        workload = divergence.paths(frontend, split, paths)
        workload.verify()
        assert workload.evidence["active_lanes"] == lanes


def test_a_select_keeps_every_lane_active(frontend):
    workload = divergence.select(frontend, "divergent")
    workload.verify()
    assert workload.evidence["active_lanes"] == 32


def test_events_and_in_kernel_clocks_agree(frontend):
    (program,) = load(frontend, fma.PEAK["fp32"][0])
    _, workload = fma.throughput(program, program.full_grid())
    with Sampler(workload, frontend.gpu) as sampler:
        sampler.warm_up(THOROUGH.sample_s, THOROUGH.settle_s)
    iterations = sampler.iterations
    by_counters = median_seconds(replace(workload, timer="counters"), frontend.gpu, iterations)
    assert median_seconds(workload, frontend.gpu, iterations) == pytest.approx(by_counters, rel=0.02)


def test_results_stay_under_the_theoretical_peak(tmp_path):
    run_module(
        "warpmeter", "run", "--quick", "--device", "0", "--only", "fma,bandwidth,tensor", "--out", tmp_path
    )
    table = warpmeter.load(tmp_path)
    assert (table.value > 0).all()
    assert len(table) >= 8
    assert not (table.share_of_limit > 1.02).any()


@pytest.mark.parametrize("dtype", ["fp16", "fp8"])
def test_wgmma_reaches_97_percent_of_the_peak_per_cycle(gpu, dtype, tmp_path):
    if gpu.cc != "9.0":
        pytest.skip("only Hopper has wgmma")
    run_module(
        "warpmeter", "run", "--device=0", "--only=tensor", "-k", f"wgmma and {dtype}", "--out", tmp_path
    )
    row = warpmeter.load(tmp_path).set_index("id").loc[f"gpu0/tensor/wgmma/cupy/dtype={dtype}"]
    assert 0.97 <= row.share_of_limit <= 1.02


def test_both_front_ends_draw_the_same_power(gpu, tmp_path):
    run_module("warpmeter", "run", "--quick", "--device=0", "--only=fma", "--out", tmp_path)
    watts = warpmeter.load(tmp_path).query("dtype == 'fp32'").power_w
    if Sensors(gpu.pci_bus_id).power_w() is None or " MIG " in gpu.name:
        pytest.skip("this GPU's power cannot be read")
    assert watts.iloc[0] == pytest.approx(watts.iloc[1], rel=0.1)


@pytest.mark.parametrize(
    ("size", "block"),
    [
        ((7, 9, 1), (4, 4, 1)),
        ((76, 62, 1), (16, 16, 1)),
        ((1000, 1, 1), (48, 1, 1)),
        ((21, 10, 7), (5, 3, 6)),
    ],
)
def test_warp_counts_match_the_hardwares_lane_masks(gpu, size, block):
    import cupy

    grid = tuple(-(-length // step) for length, step in zip(size, block, strict=True))
    masks = cupy.zeros((math.prod(grid) * math.prod(block), 2), np.uint32)
    cupy.RawKernel(BOUNDS, "bounds")(grid, block, (masks, *map(np.int32, size)))
    warp, inside = masks.get()[masks.get()[:, 0] > 0].T
    counts = plan(size, block).counts()
    assert (counts.warps, counts.idle) == (len(warp), (inside == 0).sum())
    assert counts.divergent == ((inside != 0) & (inside != warp)).sum()
