"""Running the CPU's peers, and reading what they print."""

import os
import re
import sched
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from tools.peers.pairing import Missing
from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import MIB

# The peers get huge pages as well, and lmbench is spared its search for a timing interval.
_SETTINGS = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "ENOUGH": "5000", "TIMING_O": "0", "LOOP_O": "0"}
_PACKAGES = {"likwid-bench": "likwid", "perf": "linux-perf"}
_LIKWID_START_S, _LIKWID_ASLEEP_S = 0.04, 0.85
_GEMM = """
import sys, time, numpy as np
a = np.random.default_rng(0).random((int(sys.argv[2]),) * 2, sys.argv[1])
out = a @ a
began = time.perf_counter()
np.matmul(a, a, out=out)
print(2 * len(a) ** 3 / (time.perf_counter() - began) / 1e9)
"""


def find(program: str) -> str:
    """The path of a peer. Debian keeps lmbench's programs off the PATH."""
    folders = [os.environ.get("PATH", ""), *map(str, Path("/usr/lib/lmbench/bin").glob("*"))]
    if path := shutil.which(program, path=os.pathsep.join(folders)):
        return path
    package = _PACKAGES.get(program, "lmbench (in Debian's non-free, Ubuntu's multiverse)")
    raise Missing(f"{program} is not installed: apt install {package}")


@contextmanager
def started(*command: str, **settings: str) -> Iterator["subprocess.Popen[str]"]:
    """A peer that is running, with all its output on one pipe. It does not outlive the block."""
    # OPENBLAS_CORETYPE, which some images set, would hold that peer to narrower vectors.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment = inherited | _SETTINGS | settings
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def figure(pattern: str, output: str, peer: str) -> float:
    if found := re.search(pattern, output, re.MULTILINE):
        return float(found[1])
    raise Missing(f"{peer} gave no figure; it ended with: {output.strip().rpartition(os.linesep)[2]}")


@cache
def likwid_kernels() -> list[str]:
    with started(find("likwid-bench"), "-a") as process:
        return re.findall(r"^(\w+) - ", process.communicate()[0], re.MULTILINE)


def _likwid_tick_hz(output: str) -> float:
    return figure(r"^Cycle Clock:\s+(\d+)", output, "likwid-bench")


@cache
def _true_tick_hz() -> float:
    """The rate of likwid-bench's timer, as it finds it when left alone. A late wake only lowers it."""
    rates = []
    for _ in range(3):
        with started(find("likwid-bench"), "-t", "load", "-W", "N:16kB:1", "-i", "1") as process:
            rates.append(_likwid_tick_hz(process.communicate()[0]))
    return max(rates)


@contextmanager
def likwid(kernels: Sequence[str], size_bytes: int, threads: int, passes: int) -> Iterator[Iterator[float]]:
    """The GFLOP/s or GB/s of each kernel, each run at the moment that it is asked for.

    likwid-bench sleeps for a second, to find its timer's rate, before it allocates anything. So that this
    is waited for only once, all are started at the outset, suspended in that sleep, and let go one at a time.
    That spoils the rate that they find, and so their figures are put on the true one.
    """
    tick_hz = _true_tick_hz()
    siblings = (psutil.cpu_count() or 1) // (psutil.cpu_count(logical=False) or 1)
    options = "-W", f"N:{size_bytes // 1000}kB:{threads}:1:{siblings}", "-i", str(passes)

    def results() -> Iterator[float]:
        for kernel, process, asleep in zip(kernels, waiting, caught_asleep, strict=True):
            if not asleep:
                process = stack.enter_context(started(find("likwid-bench"), "-t", kernel, *options))
            process.send_signal(signal.SIGCONT)
            name = "MFlops" if kernel.startswith("peakflops") else "MByte"
            output = process.communicate()[0]
            rate = figure(rf"^{name}/s:\s+(\S+)", output, f"likwid-bench {kernel}") / 1e3
            yield rate * tick_hz / _likwid_tick_hz(output)

    with ExitStack() as stack:
        waiting: list[subprocess.Popen[str]] = []
        plan = sched.scheduler()

        def start(kernel: str) -> None:
            waiting.append(stack.enter_context(started(find("likwid-bench"), "-t", kernel, *options)))
            plan.enter(_LIKWID_ASLEEP_S, 0, waiting[-1].send_signal, (signal.SIGSTOP,))

        for index, kernel in enumerate(kernels):
            plan.enter(index * _LIKWID_START_S, 1, start, (kernel,))
        plan.run()
        # One that got as far as starting its threads has measured the others, and is run afresh.
        caught_asleep = [p.poll() is None and psutil.Process(p.pid).num_threads() == 1 for p in waiting]
        yield results()


def gemm_gflops(cpu: Cpu, dtype: str, threads: int) -> float:
    """One product of square matrices, by the OpenBLAS inside NumPy."""
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        raise Missing("this NumPy has no OpenBLAS: pip install --force-reinstall numpy")
    side = 256 * round(6 * threads ** (1 / 3))
    command = sys.executable, "-c", _GEMM, dtype.replace("fp", "float"), str(side)
    with started(*command, OPENBLAS_NUM_THREADS=str(threads)) as process:
        psutil.Process(process.pid).cpu_affinity(list(cpu.cores[:threads]))
        return figure(r"^([\d.]+)$", process.communicate()[0], "OpenBLAS")


def lmbench_ns(cpu: Cpu, size_bytes: int) -> float:
    """lat_mem_rd climbs from 512 bytes, and is ended once it has measured this size."""
    command = find("lat_mem_rd"), "-t", "-N", "1", str(max(size_bytes // MIB, 1)), "64"
    with host.pinned(cpu.cores[0]), started(*command) as process:
        size, line = f"{size_bytes / MIB:.5f}", ""
        for line in process.stdout or ():
            if line.startswith(size):
                break
        return figure(rf"^{size} (\S+)", line, "lat_mem_rd")


def lmbench_mhz() -> float:
    for _ in range(5):  # it gives up when its own trials disagree
        with started(find("mhz")) as process:
            if "too busy" not in (output := process.communicate()[0]):
                break
    return figure(r"^(\d+) MHz", output, "mhz")


def perf_mhz(output: str) -> float:
    """From `perf stat -x,`, which gives a line for each kind of core: cycles, unit, event, ns counted."""
    counts = re.findall(r"^(\d+),[^,]*,[^,]*cycles[^,]*,(\d+),", output, re.MULTILINE)
    if not counts:
        raise Missing("perf may not count cycles here: it needs a PMU, and perf_event_paranoid of 2 or less")
    return 1e3 * sum(int(cycles) for cycles, _ in counts) / sum(int(ns) for _, ns in counts)
