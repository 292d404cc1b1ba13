"""Counting cores and memory under masks and quotas, and timing a team of threads."""

import ctypes
import os
import re
import struct
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import psutil
import pytest

from warpmeter.hardware import cpu, host
from warpmeter.measure import cpu_timer
from warpmeter.measure.cpu_team import Team, host_clock_mhz
from warpmeter.workload import GIB, KIB, MIB, CpuWorkload, NativeCall

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's files")


def cache_files(folder, kind, level, size, sharers):
    return {
        f"{folder}/type": kind,
        f"{folder}/level": level,
        f"{folder}/size": size,
        f"{folder}/shared_cpu_list": sharers,
    }


def eight_cores():
    """Linux's files for 8 cores of two hardware threads (n and n + 8), with an L3 for each four cores."""
    files = {}
    for thread in range(16):
        folder = f"sys/devices/system/cpu/cpu{thread}"
        core = thread % 8
        siblings = f"{core},{core + 8}"
        first_of_four = core // 4 * 4
        l3_sharers = f"{first_of_four}-{first_of_four + 3},{first_of_four + 8}-{first_of_four + 11}"
        files[f"{folder}/topology/thread_siblings_list"] = siblings
        files |= cache_files(f"{folder}/cache/index0", "Data", level=1, size="48K", sharers=siblings)
        files |= cache_files(f"{folder}/cache/index1", "Instruction", level=1, size="32K", sharers=siblings)
        files |= cache_files(f"{folder}/cache/index2", "Unified", level=2, size="1024K", sharers=siblings)
        files |= cache_files(f"{folder}/cache/index3", "Unified", level=3, size="16384K", sharers=l3_sharers)
    return files


@pytest.fixture
def describe(tmp_path, monkeypatch):
    """A function that describes the CPU of `eight_cores`, under an affinity mask and with further files."""

    def describe(allowed=range(16), files=()):
        for path, text in (eight_cores() | dict(files)).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(f"{text}\n")
        monkeypatch.setattr(cpu, "_allowed", lambda: list(allowed))
        return cpu.describe_cpu()

    monkeypatch.setattr(host, "ROOT", tmp_path)
    monkeypatch.setattr(host, "_confine", lambda _: {0})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB, available=60 * GIB))
    return describe


@linux
def test_cores_are_physical_and_inside_the_mask(describe):
    whole = describe()
    assert (whole.cores, whole.hardware_threads) == (tuple(range(8)), tuple(range(16)))
    assert (whole.cache_bytes, whole.last_cache_total_bytes) == ((48 * KIB, MIB, 16 * MIB), 32 * MIB)
    masked = describe([1, 9, 10])
    assert (masked.cores, masked.hardware_threads) == ((1, 10), (1, 10, 9))
    assert masked.last_cache_total_bytes == 16 * MIB


@linux
@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 50000}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_cores_are_inside_the_quota(describe, group, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    found = describe(files=files | {"proc/self/cgroup": group})
    assert found.cores == tuple(range(cores)) and len(found.hardware_threads) == 2 * cores


@linux
@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("0::/job", ("job/memory.max", "job/memory.current", "job/memory.stat")),
        ("4:memory:/job", [f"memory/memory.{name}" for name in ("limit_in_bytes", "usage_in_bytes", "stat")]),
    ],
)
def test_memory_is_the_containers(describe, group, names):
    assert describe().memory_bytes == 64 * GIB
    values = (4 * GIB, 3 * GIB, f"anon 5\ninactive_file {GIB}")
    files = {f"sys/fs/cgroup/{name}": value for name, value in zip(names, values, strict=True)}
    assert describe(files=files | {"proc/self/cgroup": group}).memory_bytes == 4 * GIB
    assert host.memory_bytes() == (4 * GIB, 2 * GIB)


@linux
def test_big_cores_come_first_and_unknown_caches_stay_unknown(describe):
    assert describe(files={"sys/devices/system/cpu/cpu6/cpu_capacity": 1024}).cores[:2] == (6, 0)
    bare = describe([20, 21])
    assert (bare.cores, bare.cache_bytes, bare.last_cache_total_bytes) == ((20, 21), (), 0)


@linux
@pytest.mark.parametrize(
    ("files", "slow"),
    [
        ({"sys/devices/cpu_atom/cpus": "0-1,8-9"}, (0, 1)),
        (
            {f"sys/devices/system/cpu/cpu{at}/cpu_capacity": 700 if at < 3 else 1024 for at in range(8)},
            (0, 1, 2),
        ),
        ({f"sys/devices/system/cpu/cpu{at}/cpu_capacity": 1000 + at for at in range(8)}, ()),
        ({"sys/devices/cpu_atom/cpus": "0-15"}, ()),
    ],
)
def test_efficiency_cores_are_told_apart_and_come_last(describe, files, slow):
    found = describe(files=files)
    assert found.efficiency_cores == slow == found.cores[8 - len(slow) :]


@linux
def test_aarch64_features_come_from_the_system(describe, monkeypatch):
    monkeypatch.setattr(host.platform, "machine", lambda: "aarch64")
    found = describe(files={"proc/cpuinfo": "processor\t: 0\nFeatures\t: fp asimd asimdhp svebf16"})
    assert (found.features, found.widths) == (("neon", "fullfp16"), ("scalar", "neon"))


def test_widths_go_by_features():
    assert host.vector_widths("x86_64", ["avx"]) == ("scalar", "sse", "avx")
    assert host.vector_widths("x86_64", ["avx", "avx2", "avx512f"]) == ("scalar", "sse", "avx2")


def test_windows_records():
    def record(mask, relation, level=0, size=0, kind=0):
        return struct.pack("<QI4xBBHII4x", mask, relation, level, 8, 64, size, kind)

    cores = record(0b011, relation=0) + record(0b100, relation=0)
    data_cache = record(0b011, relation=2, level=1, size=48 * KIB, kind=2)
    instruction_cache = record(0b011, relation=2, level=1, size=KIB, kind=1)
    package = record(0b111, relation=3)
    found = cpu._windows_topology(cores + data_cache + instruction_cache + package)
    assert found.cores == [{0, 1}, {2}]
    assert [(cache.level, cache.size_bytes) for cache in found.caches] == [(1, 48 * KIB)]


def python_workload(threads, bind=lambda index: None):
    """A workload in which each thread logs its arguments, and that log."""
    log = []
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(lambda *arguments: log.append(arguments))

    def bound(index):
        bind(index)
        return NativeCall(ctypes.cast(function, ctypes.c_void_p).value, (index, 2, 3, 4, 5), function)

    return CpuWorkload(unit="ns", work_per_iteration=1, verify=list, threads=threads, bind=bound), log


@linux
def test_a_team_is_pinned_in_order_wraps_round_and_ends():
    here = cpu.describe_cpu()
    places = {}
    before = os.sched_getaffinity(0)
    here = replace(here, hardware_threads=here.hardware_threads[:2][::-1])
    workload, log = python_workload(7, lambda index: places.update({index: os.sched_getaffinity(0)}))
    with Team(workload, here) as team:
        for iterations in (11, 12):
            seconds, clock_mhz = team.run(iterations)
            assert seconds > 0 and clock_mhz > 0
    assert sorted(log) == [(iterations, index, 2, 3, 4, 5) for iterations in (11, 12) for index in range(7)]
    assert [places[index] for index in range(7)] == [{thread} for thread in (here.hardware_threads * 7)[:7]]
    assert os.sched_getaffinity(0) == before
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("team")]


@linux
def test_threads_that_share_a_core_read_no_clock_beside_the_work():
    here = cpu.describe_cpu()
    for count, reads in ((1, True), (len(here.hardware_threads) + 1, False)):
        with Team(python_workload(count)[0], here) as team:
            assert team.run(1)[1] > 0
            assert all(timer._timestamps[2:].any() == reads for timer in team._timers)


def test_a_failure_to_bind_reaches_the_caller():
    workload, _ = python_workload(3, lambda index: 1 / (index - 1))
    with pytest.raises(ZeroDivisionError), Team(workload, cpu.describe_cpu()):
        pass


def test_no_thread_starts_before_the_last_arrives():
    workload, log = python_workload(1)
    call = workload.bind(0)
    arrived = np.zeros(1, np.int64)
    timer = cpu_timer.ThreadTimer(arrived, call.address, call.arguments)
    thread = threading.Thread(target=timer.time, args=(1, 2, True))
    thread.start()
    while not arrived[0]:
        thread.join(0.01)
    thread.join(0.05)
    early = list(log)
    arrived[0] = 2
    thread.join()
    assert (len(early), len(log)) == (0, 1)


def test_the_clock_ignores_interrupts_and_the_cost_of_a_timestamp():
    chain_s = cpu_timer.ADDS_PER_ITERATION * cpu_timer.CHAIN_ITERATIONS / 3e9
    timestamp_s = 1e-6
    gaps = np.tile([0, timestamp_s, timestamp_s + chain_s], (cpu_timer.CHAINS, 1))
    gaps[0, 2] += 4e-3
    gaps[1, 1] += 1e-5
    assert cpu_timer.chain_mhz(np.cumsum(gaps)) == pytest.approx(3000)
    assert host_clock_mhz() > 0


@pytest.mark.parametrize(
    ("arch", "add"), [("x86_64", r"addq\s+%r\w+, (%r\w+)$"), ("aarch64", r"add\s+(x\d+), \1, x\d+$")]
)
def test_the_clocks_chain_adds_a_register_to_one_register(arch, add):
    machine = host.target_machine(f"{arch}-unknown-linux-gnu")
    sums = re.findall(add, machine.emit_assembly(llvm.parse_assembly(cpu_timer.source())), re.MULTILINE)
    assert max(map(sums.count, sums)) == cpu_timer.ADDS_PER_ITERATION
