"""What the timers and the CPU kernels both need of the host: its limits, its instructions, pinning."""

import ctypes
import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

ROOT = Path("/")
_ARCHES = {"amd64": "x86_64", "arm64": "aarch64"}
_X86_FEATURES = ("sse4.1", "popcnt", "avx", "avx2", "fma", "avxvnni")
_AVX512_BASE = ("avx512f", "avx512vl", "avx512bw", "avx512dq")  # what our 512-bit kernels need
_AVX512_FEATURES = (*_AVX512_BASE, "avx512bf16", "avx512fp16", "avx512vnni")
# LLVM's name, then Linux's and macOS's.
_ARM_FEATURES = (
    ("fullfp16", "asimdhp", "FEAT_FP16"),
    ("bf16", "bf16", "FEAT_BF16"),
    ("dotprod", "asimddp", "FEAT_DotProd"),
)
_engines: list[object] = []  # the owners of loaded code, kept for good


def system_text(path: str | Path) -> str:
    """Read a file under /proc or /sys, or nothing where this system lacks it."""
    try:
        return (ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""


def cpuinfo(name: str) -> str:
    """One field of the first processor in /proc/cpuinfo."""
    for line in system_text("proc/cpuinfo").splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def sysctl(name: str) -> str:
    """Ask macOS for one of its settings. Any other system gives nothing."""
    if platform.system() != "Darwin":
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def _x86_features() -> tuple[str, ...]:
    from llvmlite.binding import get_host_cpu_features

    present = get_host_cpu_features()
    return tuple(name for name in _X86_FEATURES + _AVX512_FEATURES if present.get(name))


def _arm_features() -> tuple[str, ...]:
    on_linux = cpuinfo("Features").split()
    features = ["neon"]
    for llvm_name, linux_name, mac_name in _ARM_FEATURES:
        if linux_name in on_linux or sysctl(f"hw.optional.arm.{mac_name}") == "1":
            features.append(llvm_name)
    return tuple(features)


def instruction_set() -> tuple[str, tuple[str, ...]]:
    """The architecture, and the features that choose code. A hypervisor may hide some of a model's."""
    machine = platform.machine().lower()
    arch = _ARCHES.get(machine, machine)
    if arch == "x86_64":
        return arch, _x86_features()
    if arch == "aarch64":
        return arch, _arm_features()
    return arch, ()


def vector_widths(arch: str, features: Sequence[str]) -> tuple[str, ...]:
    """Name each size of register that a CPU has, from the narrowest. This is `Cpu.widths`."""
    widths = ["scalar"]
    if "neon" in features:
        widths.append("neon")
    if arch == "x86_64":
        widths.append("sse")
    if "avx" in features:
        widths.append("avx2" if "avx2" in features else "avx")
    if all(name in features for name in _AVX512_BASE):
        widths.append("avx512")
    return tuple(widths)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, any of which may hold a limit."""
    for line in system_text("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2 has one tree for them all
            tree = Path("sys/fs/cgroup")
        elif controller in controllers.split(","):
            tree = Path("sys/fs/cgroup", controller)
        else:
            continue
        path = PurePosixPath(group.lstrip("/"))
        for folder in (path, *path.parents):
            yield tree / folder


def quota_cores() -> float:
    """How many cores' worth of time a container allows; infinite without a quota."""
    cores = math.inf
    for group in _cgroups("cpu"):
        quota_us, _, period_us = system_text(group / "cpu.max").partition(" ")
        if not quota_us:  # cgroup v1
            quota_us = system_text(group / "cpu.cfs_quota_us")
            period_us = system_text(group / "cpu.cfs_period_us")
        if quota_us.isdigit():
            cores = min(cores, int(quota_us) / int(period_us))
    return cores


def _held_bytes(group: Path) -> int:
    """The memory that a control group uses, less the cached files that the system can reclaim."""
    used = system_text(group / "memory.current") or system_text(group / "memory.usage_in_bytes")
    stat = dict(line.split() for line in system_text(group / "memory.stat").splitlines())
    reclaimable = stat.get("total_inactive_file", stat.get("inactive_file", "0"))
    return int(used or 0) - int(reclaimable)


def memory_bytes() -> tuple[int, int]:
    """The memory that this process may use, and how much of it is available now."""
    machine = psutil.virtual_memory()
    total_bytes = machine.total
    available_bytes = machine.available
    for group in _cgroups("memory"):
        limit = system_text(group / "memory.max") or system_text(group / "memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < machine.total:
            total_bytes = min(total_bytes, int(limit))
            available_bytes = min(available_bytes, int(limit) - _held_bytes(group))
    return total_bytes, max(available_bytes, 0)


# `_confine` keeps the calling thread on these hardware threads. It returns those that the thread had
# before, or none if the system does not allow it.
if sys.platform == "win32":
    _set_mask = ctypes.WINFUNCTYPE(ctypes.c_size_t, ctypes.c_ssize_t, ctypes.c_size_t)(
        ("SetThreadAffinityMask", ctypes.windll.kernel32)
    )

    def _confine(hardware_threads: set[int]) -> set[int]:
        this_thread = -2  # the handle that GetCurrentThread gives
        before = _set_mask(this_thread, sum(1 << index for index in hardware_threads))
        return {index for index in range(64) if before >> index & 1}

elif sys.platform == "linux":

    def _confine(hardware_threads: set[int]) -> set[int]:
        before = os.sched_getaffinity(0)
        try:
            os.sched_setaffinity(0, hardware_threads)
        except OSError:
            return set()
        return before

else:

    def _confine(hardware_threads: set[int]) -> set[int]:
        return set()


def pin(hardware_thread: int) -> bool:
    """Keep the calling thread on one hardware thread. False where the system does not allow it."""
    return bool(_confine({hardware_thread}))


@contextmanager
def pinned(hardware_thread: int) -> Iterator[bool]:
    """Pin the calling thread inside a `with` block, and yield whether the system allowed it."""
    before = _confine({hardware_thread})
    try:
        yield bool(before)
    finally:
        if before:
            _confine(before)


def target_machine(triple: str, features: Sequence[str] = ()) -> Any:
    """Make LLVM's code generator for a target. It goes by features alone, never by a processor's name."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    enabled = ",".join(f"+{name}" for name in features)
    return llvm.Target.from_triple(triple).create_target_machine("generic", enabled, opt=2, jit=True)


def load_function(object_code: bytes, name: str) -> int:
    """Load an object file for this host, and return the address of its function `name`."""
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(llvm.get_process_triple()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(name))
