"""Occupancy, against the calculator that NVIDIA ships as a header."""

import shutil
import subprocess
from importlib import metadata
from itertools import product

import pytest

from tests.support.needs import needs
from warpmeter.reports.specs.catalog import read_table
from warpmeter.reports.specs.occupancy import occupancy

ORACLE = """
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp p; cudaOccFuncAttributes f; cudaOccDeviceState state; cudaOccResult result; int threads;
  while (scanf("%d %d %d %zu %d %zu %d", &p.computeMajor, &p.computeMinor, &p.maxThreadsPerMultiprocessor,
               &p.sharedMemPerMultiprocessor, &f.numRegs, &f.sharedSizeBytes, &threads) == 7) {
    p.maxThreadsPerBlock = f.maxThreadsPerBlock = 1024;
    p.regsPerBlock = p.regsPerMultiprocessor = 65536;
    p.warpSize = 32; p.numSms = 1; p.sharedMemPerBlock = p.sharedMemPerBlockOptin = 49152;
    p.reservedSharedMemPerBlock = p.computeMajor >= 8 ? 1024 : 0;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &p, &f, &state, threads, 0)) return 1;
    printf("%d\\n", result.activeBlocksPerMultiprocessor * threads);
  }
}
"""


def test_without_a_block_size_it_is_that_of_the_best():
    assert occupancy(90, 64, 0, 0) == 0.5
    assert occupancy(90, 168, 0, 0) == 12 / 64
    assert occupancy(90, 168, 0, 256) == 8 / 64
    assert occupancy(190, 32, 0, 0) is None


@pytest.mark.slow
def test_it_agrees_with_cudas_calculator(tmp_path):
    wheels = metadata.distributions(name="nvidia-cuda-runtime")
    headers = [file.locate() for wheel in wheels for file in wheel.files if file.name == "cuda_occupancy.h"]
    needs(headers and shutil.which("g++"), "CUDA 13's runtime or g++ is not installed")
    (tmp_path / "oracle.cpp").write_text(ORACLE)
    subprocess.run(["g++", f"-I{headers[0].parent}", "oracle.cpp", "-o", "oracle"], cwd=tmp_path, check=True)
    rows = [row for row in read_table("architectures") if "blocks_per_sm" in row]
    lines = []
    ours = []
    for row, registers, shared, threads in product(
        rows, (16, 33, 64, 168, 255), (0, 5000, 40000), (32, 96, 256, 1024)
    ):
        sm = f"{row['cc'].replace('.', ' ')} {row['threads_per_sm']} {int(row['shared_kib_per_sm']) << 10}"
        lines.append(f"{sm} {registers} {shared} {threads}")
        ours.append(
            round(
                occupancy(int(row["cc"].replace(".", "")), registers, shared, threads)
                * int(row["threads_per_sm"])
            )
        )
    theirs = subprocess.run(
        tmp_path / "oracle", input="\n".join(lines), capture_output=True, text=True, check=True
    )
    assert dict(zip(lines, ours, strict=True)) == dict(
        zip(lines, map(int, theirs.stdout.split()), strict=True)
    )
