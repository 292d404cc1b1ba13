"""Every CPU benchmark's workload runs, verifies, and notices when its work is not done."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.kernels.cpu_benchmarks import BENCHMARKS, HERE, candidates_of, cases_of, sweeps_of
from warpmeter.hardware import host
from warpmeter.kernels._cpu import footprints, memory, pool
from warpmeter.kernels._cpu.families import all_kernels
from warpmeter.kernels._cpu.kernel import CpuKernel
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.bandwidth import cpu as bandwidth
from warpmeter.kernels.divergence import cpu as divergence
from warpmeter.kernels.fma import cpu as fma
from warpmeter.kernels.latency import cpu as latency
from warpmeter.kernels.launch import cpu as launch
from warpmeter.measure.timers import open_timer
from warpmeter.workload import GIB, KIB, MIB, Unsupported, WrongOutput

CPU = replace(HERE, cores=HERE.cores[:2], cache_bytes=(32 * KIB, 256 * KIB), last_cache_total_bytes=512 * KIB)
CPU = replace(CPU, efficiency_cores=CPU.cores[-1:])
DOT_PRODUCT_FEATURES = {"avx512vnni", "avxvnni", "avx512bf16", "dotprod", "bf16"}


@pytest.fixture
def small(monkeypatch):
    """Shrink the buffers, so that every benchmark is quick to set up."""
    monkeypatch.setattr(footprints, "beyond_cache_bytes", lambda *_: MIB)
    monkeypatch.setattr(memory, "_huge_page_bytes", lambda: 64 * KIB)
    monkeypatch.setattr(divergence, "CONDITIONS", 1 << 14)


def workloads(benchmark, cpu=CPU):
    """Every candidate of every case. Of a sweep of sizes, it takes only the first and the fifth."""
    sweeps = sweeps_of(benchmark, cpu)
    for name in ("bytes", "elements"):
        if name in sweeps:
            sweeps[name] = sweeps[name][:5:4]
    for case in cases_of(sweeps):
        try:
            candidates = candidates_of(benchmark, cpu, case)
        except Unsupported:
            assert {"fp16", "bf16", "int32", "int8"} & set(case.values())
            continue
        yield from candidates


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_is_audited_verifies_and_leaves_the_right_output(name, small, monkeypatch):
    if name == "tensor/dot" and not DOT_PRODUCT_FEATURES & set(CPU.features):
        pytest.skip("this CPU has no dot products")
    listed = {kernel.name for kernel in all_kernels(CpuTarget.of(CPU))}
    audit = CpuKernel.audit
    audited = set()

    def recording_audit(kernel):
        audited.add(kernel.name)
        return audit(kernel)

    monkeypatch.setattr(CpuKernel, "audit", recording_audit)
    for workload in workloads(BENCHMARKS[name]):
        workload.verify()
        with open_timer(workload, CPU) as timer:
            assert timer(workload.warm_iterations + 2).seconds > 0
            if workload.check:
                workload.check()
        assert workload.evidence["audit"] and len(workload.evidence["code_hash"]) == 16
    assert audited and audited <= listed, "`warpmeter audit` would miss a kernel that runs"


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_that_does_less_than_it_declares_fails(name, small, monkeypatch):
    run = CpuKernel.run
    monkeypatch.setattr(
        CpuKernel, "run", lambda kernel, iterations, *rest: run(kernel, iterations - 1, *rest)
    )
    if name.startswith(("launch", "offload")):
        monkeypatch.setattr(CpuKernel, "function", lambda *_: lambda *_: None)
    for workload in workloads(BENCHMARKS[name]):
        with pytest.raises(WrongOutput):
            workload.verify()


@pytest.mark.slow
@pytest.mark.skipif(not {"avx", "sse4.1"} <= set(CPU.features), reason="needs AVX")
def test_the_code_for_avx_without_fma_verifies(small):
    old = replace(CPU, features=("sse4.1", "avx"), widths=("scalar", "sse", "avx"))
    verified = 0
    for benchmark in BENCHMARKS.values():
        for workload in workloads(benchmark, old):
            workload.verify()
            verified += 1
    assert verified > 150


@pytest.mark.parametrize(
    "make",
    [
        lambda: fma.at_width(CPU, "fp32", "scalar", 1),
        lambda: bandwidth.stream(CPU, "L1", "copy", 1)[0],
        lambda: bandwidth.stream(CPU, "L1", "read", 1)[0],
        lambda: divergence.loops(CPU, "random"),
    ],
)
def test_the_check_fails_if_nothing_was_timed(make):
    workload = make()
    workload.bind(0)
    with pytest.raises(WrongOutput):
        workload.check()


def test_the_forms_for_aarch64_count_the_same_work(small, monkeypatch):
    monkeypatch.setattr(CpuTarget, "accumulates", True)
    for workload in (
        *fma.peak(CPU, "fp32", 1),
        divergence.loops(CPU, "random"),
        bandwidth.roofline(CPU, 4, 1),
    ):
        assert workload.evidence["shape"]["accumulate"]
        workload.verify()


def test_declared_work():
    lanes = CpuTarget.of(CPU).lanes("fp64", CPU.widths[1])
    assert fma.at_width(CPU, "fp64", CPU.widths[1], 2).work_per_iteration == 2 * 2 * lanes * fma.PER_ITERATION
    for op, arrays in {"read": 1, "write": 1, "copy": 2, "triad": 3}.items():
        workload = bandwidth.stream(CPU, "L1", op, 1)[0]
        config = workload.evidence["shape"]
        assert workload.work_per_iteration == arrays * 4 * config["lanes"] * config["unroll"]
    workload = bandwidth.roofline(CPU, 8, 1)
    loaded_bytes = 4 * workload.evidence["lanes"] * workload.evidence["shape"]["chains"]
    assert workload.work_per_iteration == 8 * loaded_bytes


def test_lane_utilisation():
    found = {
        pattern: divergence.loops(CPU, pattern).evidence
        for pattern in ("equal", "straggler", "random", "sorted")
    }
    lanes = found["equal"]["lanes"]
    assert found["equal"]["lane_utilisation"] == 1
    assert found["straggler"]["lane_utilisation"] == (32 + lanes - 1) / (32 * lanes)
    assert found["random"]["lane_utilisation"] < 0.7 < 0.95 < found["sorted"]["lane_utilisation"]


def test_a_chase_is_one_cycle_over_nearly_every_line_and_resumes():
    workload = latency.chase(CPU, 64 * KIB)
    _, cycle = workload.bind(0).keep
    base = cycle.nodes.ctypes.data
    at = int(cycle.heads[0])
    seen = []
    for _ in range(1020):
        seen.append(at - base)
        at = int(cycle.nodes[(at - base) // 8])
    assert sorted(seen) == list(range(64, 1021 * 64, 64)) and at == cycle.heads[0]
    assert len(set(np.diff(seen))) > 500
    for _ in range(2):
        latency.chase_kernel(CpuTarget.of(CPU), 1).run(3, cycle.heads, cycle.iterations_done)
    assert cycle.heads[0] - base == seen[6 * latency.LOADS_PER_ITERATION]
    assert workload.evidence["page_bytes"] >= 4 * KIB


@pytest.mark.parametrize("chases", [1, 4, 32])
def test_warming_reads_just_the_nodes_behind_each_chase_in_their_order(chases):
    cycle = latency._Cycle(latency.chase_kernel(CpuTarget.of(CPU), chases), 8 * MIB)
    read = []
    nodes = cycle.nodes
    base = cycle.nodes.ctypes.data
    cycle.nodes = SimpleNamespace(take=read.append)
    cycle.warm(2 * MIB)
    places = np.concatenate(read).reshape(-1, chases)
    assert len(np.unique(places)) == 2.5 * MIB / 64
    assert (nodes[places] == np.vstack([base + 8 * places[1:], cycle.heads])).all()


def test_random_indices_are_a_permutation_without_a_stride():
    places = np.arange(1 << 16, dtype=np.int32)
    memory.scramble(places, len(places))
    assert (np.sort(places) == np.arange(len(places))).all()
    assert len(np.unique(np.diff(places))) > len(places) / 4


@pytest.mark.parametrize(
    "make", [latency.level, lambda cpu, level: bandwidth.stream(cpu, level, "read", 1)[0]]
)
def test_footprints_ignore_free_memory_until_it_is_short(make, monkeypatch):
    def evidence(available):
        monkeypatch.setattr(host, "memory_bytes", lambda: (64 * GIB, available))
        return make(CPU, "DRAM").evidence

    for available in (GIB, 60 * GIB):
        assert evidence(available)["footprint_bytes"] == 256 * MIB and "shrunk" not in evidence(available)
    assert evidence(400 * MIB)["footprint_bytes"] == 128 * MIB and evidence(400 * MIB)["shrunk"]
    with pytest.raises(Unsupported, match="over half of the 100 MiB"):
        evidence(100 * MIB)


@pytest.mark.parametrize(
    ("caches", "total", "threads"),
    [
        ((32 * KIB, MIB, 32 * MIB), 384 * MIB, 96),
        ((32 * KIB, MIB, 39424 * KIB), 39424 * KIB, 28),
        ((128 * KIB, 12 * MIB), 12 * MIB, 8),
    ],
)
def test_a_levels_footprint_outgrows_the_level_below_and_fits(caches, total, threads):
    cpu = replace(CPU, cache_bytes=caches, last_cache_total_bytes=total)
    for count in (1, threads):
        sizes = [footprints.inside_cache_bytes(cpu, f"L{level + 1}", count) for level in range(len(caches))]
        assert all(size > below for size, below in zip(sizes[1:], caches, strict=False))
        assert all(size <= cache / 2 for size, cache in zip(sizes, caches, strict=True))
        assert (sizes[-1] - caches[-2]) * count <= total / 2


def test_what_the_cpu_lacks_is_unsupported():
    with pytest.raises(Unsupported, match="bf16"):
        fma.peak(replace(CPU, features=()), "bf16", 1)
    with pytest.raises(Unsupported, match="ppc64le"):
        fma.peak(replace(CPU, arch="ppc64le"), "fp32", 1)


def test_spinning_workers_end_when_their_benchmark_is_abandoned(monkeypatch):
    monkeypatch.setattr(pool, "IDLE_S", 0.02)
    workload = launch.fork_join(CPU, len(CPU.cores))
    for _ in range(2):  # and they start again
        workload.verify()
        deadline = time.monotonic() + 30
        while workload.call._workers and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not workload.call._workers
