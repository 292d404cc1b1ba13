"""Running the CPU's reference tools, and reading what they print."""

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

from tools.peers.pairing import ToolMissing
from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import MIB

# The tools get huge pages as well, and lmbench is spared its search for a timing interval.
_SETTINGS = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "ENOUGH": "5000", "TIMING_O": "0", "LOOP_O": "0"}
_PACKAGES = {"likwid-bench": "likwid", "perf": "linux-perf"}
_LIKWID_START_S = 0.04  # from starting one likwid-bench to starting the next
_LIKWID_ASLEEP_S = 0.85  # from its start until it is suspended, within its sleep
_GEMM = """
import sys, time, numpy as np
a = np.random.default_rng(0).random((int(sys.argv[2]),) * 2, sys.argv[1])
out = a @ a
began = time.perf_counter()
np.matmul(a, a, out=out)
print(2 * len(a) ** 3 / (time.perf_counter() - began) / 1e9)
"""


def find(program: str) -> str:
    """The path of a reference tool. Debian keeps lmbench's programs off the PATH."""
    folders = [os.environ.get("PATH", ""), *map(str, Path("/usr/lib/lmbench/bin").glob("*"))]
    if path := shutil.which(program, path=os.pathsep.join(folders)):
        return path
    package = _PACKAGES.get(program, "lmbench (in Debian's non-free, Ubuntu's multiverse)")
    raise ToolMissing(f"{program} is not installed: apt install {package}")


@contextmanager
def started(*command: str, **settings: str) -> Iterator["subprocess.Popen[str]"]:
    """Start a tool, with all its output on one pipe. It does not outlive the block."""
    # OPENBLAS_CORETYPE, which some images set, would hold OpenBLAS to narrower vectors.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment = inherited | _SETTINGS | settings
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def figure(pattern: str, output: str, tool: str) -> float:
    """The number in the pattern's first group, in a tool's output."""
    if found := re.search(pattern, output, re.MULTILINE):
        return float(found[1])
    last_line = output.strip().rpartition(os.linesep)[2]
    raise ToolMissing(f"{tool} gave no figure; it ended with: {last_line}")


@cache
def likwid_kernels() -> list[str]:
    """The names of likwid-bench's kernels."""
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


def _start_suspended(commands: Sequence[Sequence[str]], stack: ExitStack) -> list["subprocess.Popen[str]"]:
    """Start each likwid-bench shortly after the last, and suspend it while it sleeps."""
    processes: list[subprocess.Popen[str]] = []
    scheduler = sched.scheduler()

    def start(command: Sequence[str]) -> None:
        process = stack.enter_context(started(*command))
        processes.append(process)
        scheduler.enter(_LIKWID_ASLEEP_S, priority=0, action=process.send_signal, argument=(signal.SIGSTOP,))

    for index, command in enumerate(commands):
        scheduler.enter(index * _LIKWID_START_S, priority=1, action=start, argument=(command,))
    scheduler.run()
    return processes


def _was_asleep(process: "subprocess.Popen[str]") -> bool:
    """Whether a likwid-bench was suspended in time. One that has started its threads measured the others."""
    return process.poll() is None and psutil.Process(process.pid).num_threads() == 1


def _likwid_rate(kernel: str, output: str, tick_hz: float) -> float:
    """The GFLOP/s or GB/s in likwid-bench's output, corrected to the true rate of its timer."""
    name = "MFlops" if kernel.startswith("peakflops") else "MByte"
    rate = figure(rf"^{name}/s:\s+(\S+)", output, f"likwid-bench {kernel}") / 1e3
    return rate * tick_hz / _likwid_tick_hz(output)


@contextmanager
def likwid(kernels: Sequence[str], size_bytes: int, threads: int, passes: int) -> Iterator[Iterator[float]]:
    """Give the GFLOP/s or GB/s of each kernel, each run at the moment that it is asked for.

    likwid-bench sleeps for a second, to find its timer's rate, before it allocates anything. So that this
    is waited for only once, all are started at the outset, suspended in that sleep, and let go one at a time.
    That spoils the rate that they find, and so their figures are put on the true one.
    """
    tick_hz = _true_tick_hz()
    siblings = (psutil.cpu_count() or 1) // (psutil.cpu_count(logical=False) or 1)
    options = "-W", f"N:{size_bytes // 1000}kB:{threads}:1:{siblings}", "-i", str(passes)
    commands = [(find("likwid-bench"), "-t", kernel, *options) for kernel in kernels]
    with ExitStack() as stack:
        processes = _start_suspended(commands, stack)
        asleep = [process for process in processes if _was_asleep(process)]

        def rates() -> Iterator[float]:
            for kernel, command, process in zip(kernels, commands, processes, strict=True):
                if process not in asleep:
                    process = stack.enter_context(started(*command))
                process.send_signal(signal.SIGCONT)
                yield _likwid_rate(kernel, process.communicate()[0], tick_hz)

        yield rates()


def gemm_gflops(cpu: Cpu, dtype: str, threads: int) -> float:
    """The rate of one product of square matrices, by the OpenBLAS inside NumPy."""
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        raise ToolMissing("this NumPy has no OpenBLAS: pip install --force-reinstall numpy")
    side = 256 * round(6 * threads ** (1 / 3))
    command = sys.executable, "-c", _GEMM, dtype.replace("fp", "float"), str(side)
    with started(*command, OPENBLAS_NUM_THREADS=str(threads)) as process:
        psutil.Process(process.pid).cpu_affinity(list(cpu.cores[:threads]))
        return figure(r"^([\d.]+)$", process.communicate()[0], "OpenBLAS")


def lmbench_ns(cpu: Cpu, size_bytes: int) -> float:
    """The latency by lat_mem_rd, which climbs from 512 bytes and is ended once it has measured this size."""
    command = find("lat_mem_rd"), "-t", "-N", "1", str(max(size_bytes // MIB, 1)), "64"
    with host.pinned(cpu.cores[0]), started(*command) as process:
        size = f"{size_bytes / MIB:.5f}"
        line = ""
        for line in process.stdout or ():
            if line.startswith(size):
                break
        return figure(rf"^{size} (\S+)", line, "lat_mem_rd")


def lmbench_mhz() -> float:
    """The clock by lmbench."""
    for _ in range(5):  # it gives up when its own trials disagree
        with started(find("mhz")) as process:
            output = process.communicate()[0]
        if "too busy" not in output:
            break
    return figure(r"^(\d+) MHz", output, "mhz")


def perf_mhz(output: str) -> float:
    """The clock by `perf stat -x,`. It prints cycles, unit, event and ns counted for each kind of core."""
    counts = re.findall(r"^(\d+),[^,]*,[^,]*cycles[^,]*,(\d+),", output, re.MULTILINE)
    if not counts:
        raise ToolMissing(
            "perf may not count cycles here: it needs a PMU, and perf_event_paranoid of 2 or less"
        )
    return 1e3 * sum(int(cycles) for cycles, _ in counts) / sum(int(ns) for _, ns in counts)
