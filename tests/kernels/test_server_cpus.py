"""The CPU baseline on synthetic large machines, and what reports say of shared and unlike cores."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from tests.kernels.cpu_benchmarks import BENCHMARKS, HERE, candidates_of, cases_of, sweeps_of
from tests.support.stored_runs import ON_GPU
from tests.support.suite import CPU
from tests.support.synthetic import make_run, numbers, result, scaled
from warpmeter.hardware import cpu as topology
from warpmeter.hardware import host
from warpmeter.measure.cpu_team import balanced
from warpmeter.reports.analysis import analyse
from warpmeter.reports.views import headlines
from warpmeter.reports.views.cores import cores_in_words
from warpmeter.reports.views.families import family_sections
from warpmeter.workload import GIB, KIB, MIB


def machine(cores, l2_bytes, l3_bytes, total_bytes):
    threads = tuple(range(cores))
    caches = (48 * KIB, l2_bytes, l3_bytes)
    return replace(
        HERE, cores=threads, hardware_threads=threads, cache_bytes=caches, last_cache_total_bytes=total_bytes
    )


MACHINES = {
    "a guest on a large Xeon": machine(16, 2 * MIB, 300 * MIB, 300 * MIB),
    "two Genoas": machine(192, MIB, 32 * MIB, 768 * MIB),
    "the limit": machine(256, 2 * MIB, GIB, GIB),
}


def plan(cpu, name):
    """Yield each case with its first workload and its footprint.

    Nothing is touched until a thread binds, so this takes no memory.
    """
    benchmark = BENCHMARKS[name]
    for case in cases_of(sweeps_of(benchmark, cpu)):
        workload = candidates_of(benchmark, cpu, case)[0]
        yield case, workload, workload.evidence["footprint_bytes"]


@pytest.fixture(params=MACHINES)
def large(request, monkeypatch):
    monkeypatch.setattr(host, "memory_bytes", lambda: (1024 * GIB,) * 2)
    return MACHINES[request.param]


def test_what_is_meant_for_dram_leaves_the_caches_and_takes_little_more(large):
    names = [name for name in BENCHMARKS if name.startswith("patterns")]
    for name in (*names, "bandwidth/dram", "bandwidth/roofline", "occupancy/in_flight"):
        for case, workload, size_bytes in plan(large, name):
            last_bytes = large.last_cache_total_bytes if workload.threads > 1 else large.cache_bytes[-1]
            min_bytes = max(2 * (last_bytes + workload.threads * large.cache_bytes[1]), 256 * MIB)
            if case.get("form") == "passes":
                max_bytes = min_bytes * 13 / 8
            elif "order" in case:
                max_bytes = min_bytes * 1.25
            else:
                max_bytes = min_bytes
            assert min_bytes - KIB <= size_bytes <= max_bytes + KIB, name
            assert not workload.evidence["fits_last_cache"], name


def test_the_latency_sweep_grows_little_with_the_cache(large):
    points = list(plan(large, "latency/ladder"))
    sizes = [size_bytes for *_, size_bytes in points]
    assert sizes[-1] >= 2 * large.cache_bytes[-1] and sum(sizes) <= 1.6 * GIB + 2 * sizes[-1]
    assert max(workload.warm_iterations * workload.work_per_iteration for _, workload, _ in points) <= 1 << 18


def test_both_kinds_of_core_end_together():
    shares = balanced(np.array([3.0, 3, 0.1, 1, 1]), np.array([0, 0, 1, 1, 1], bool))
    assert shares == pytest.approx(np.array([3, 3, 1, 1, 1]) * 5 / 9)


def test_windows_names_its_efficiency_cores():
    def record(index, kind, group=0):
        return struct.pack("<IIIHBBBBB13x", 32, 0, 256 + index, group, index, index, 0, 0, kind)

    assert topology._windows_slow(record(0, 1) + record(1, 0) + record(0, 0, group=1)) == {1}
    assert topology._windows_slow(record(0, 0) + record(1, 0)) == set()


def test_the_stored_hosts_cores_and_its_l3_are_told_as_they_are():
    analysis = analyse(ON_GPU)
    assert {42.6, 16, 10.1} <= numbers(*headlines.lead(analysis), *cores_in_words(analysis.rows))
    fma, latency = (
        family_sections(analysis.rows.where(device="cpu", family=f))[0] for f in ("fma", "latency")
    )
    said = numbers(*fma.answer, *fma.details)
    assert {63.4, 16.1} <= said and 17.5 not in said
    assert "from L3" not in latency.answer[0] and "sized for L3 did not stay" in latency.details[0]
    assert analysis.over_cpu(analysis.headlines["gpu0"]["L2 latency"]) is None


def test_a_gpus_l2_is_set_beside_the_cpus_last_cache():
    (table,) = headlines.tables(analyse(make_run())).values()
    assert table.set_index("Result").loc["L2 latency", "CPU"] == "16.0 ns (L3)"


def test_cores_that_scale_get_no_remark_and_those_that_differ_are_named():
    run = make_run(gpus=0, quick=True)
    assert cores_in_words(analyse(run).rows) == []
    shared = scaled(
        replace(run, cpu=replace(CPU, virtual=True)), 0.55, lambda r: r.params.get("threads") == 2
    )
    assert "2 virtual CPUs are only 1.10 times as fast as one" in cores_in_words(analyse(shared).rows)[0]
    slow = result("cpu/fma/efficiency_core/numba", 48, "GFLOP/s", {"dtype": "fp32"})
    hybrid = replace(shared, cpu=replace(CPU, efficiency_cores=(1,)), results=(*shared.results, slow))
    (said,) = cores_in_words(analyse(hybrid).rows)
    assert "1 performance core and 1 efficiency core" in said and 25 in numbers(said)
