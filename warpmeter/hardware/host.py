"""What the instrument and the CPU kernels both need of the host: its limits, its instructions, pinning."""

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
_AVX512_FEATURES = ("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512bf16", "avx512fp16", "avx512vnni")
# LLVM's name, then Linux's and macOS's.
_ARM_FEATURES = (
    ("fullfp16", "asimdhp", "FEAT_FP16"),
    ("bf16", "bf16", "FEAT_BF16"),
    ("dotprod", "asimddp", "FEAT_DotProd"),
)
_engines: list[object] = []  # the owners of loaded code, kept for good


def system_text(path: str | Path) -> str:
    """A file under /proc or /sys, or nothing where this system lacks it."""
    try:
        return (ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""


def cpuinfo(name: str) -> str:
    """One field of the first processor in /proc/cpuinfo."""
    fields = (line.partition(":") for line in system_text("proc/cpuinfo").splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), "")


def sysctl(name: str) -> str:
    """One of macOS's facts, or nothing."""
    if platform.system() != "Darwin":
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def instruction_set() -> tuple[str, tuple[str, ...]]:
    """The architecture, and the features that choose code. A hypervisor may hide some of a model's."""
    machine = platform.machine().lower()
    arch = _ARCHES.get(machine, machine)
    if arch == "x86_64":
        from llvmlite.binding import get_host_cpu_features

        flags = get_host_cpu_features()
        return arch, tuple(name for name in _X86_FEATURES + _AVX512_FEATURES if flags.get(name))
    if arch == "aarch64":
        listed = cpuinfo("Features").split()
        optional = [
            name
            for name, linux, apple in _ARM_FEATURES
            if linux in listed or sysctl(f"hw.optional.arm.{apple}") == "1"
        ]
        return arch, ("neon", *optional)
    return arch, ()


def vector_widths(arch: str, features: Sequence[str]) -> tuple[str, ...]:
    """`Cpu.widths`: one name for each size of register."""
    present = {
        "scalar": True,
        "neon": "neon" in features,
        "sse": arch == "x86_64",
        "avx2" if "avx2" in features else "avx": "avx" in features,
        "avx512": {"avx512f", "avx512vl", "avx512bw", "avx512dq"} <= set(features),
    }
    return tuple(width for width, there in present.items() if there)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, any of which may hold a limit."""
    for line in system_text("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = PurePosixPath(group.lstrip("/"))
            for folder in (path, *path.parents):
                yield Path("sys/fs/cgroup", controller if controllers else "", folder)


def quota_cores() -> float:
    """How many cores' worth of time a container allows; infinite without a quota."""
    quota = math.inf
    for group in _cgroups("cpu"):
        words = system_text(group / "cpu.max").split() or [
            system_text(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")
        ]
        if words[0].isdigit():
            quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def memory_bytes() -> tuple[int, int]:
    """The memory that this process may use, and how much of it is available now."""
    machine = psutil.virtual_memory()
    total, available = machine.total, machine.available
    for group in _cgroups("memory"):
        limit = system_text(group / "memory.max") or system_text(group / "memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < machine.total:
            used = system_text(group / "memory.current") or system_text(group / "memory.usage_in_bytes")
            stat = dict(line.split() for line in system_text(group / "memory.stat").splitlines())
            reclaimable = stat.get("total_inactive_file", stat.get("inactive_file", "0"))
            total = min(total, int(limit))
            available = min(available, int(limit) - int(used or 0) + int(reclaimable))
    return total, max(available, 0)


if sys.platform == "win32":
    _set_mask = ctypes.WINFUNCTYPE(ctypes.c_size_t, ctypes.c_ssize_t, ctypes.c_size_t)(
        ("SetThreadAffinityMask", ctypes.windll.kernel32)
    )

    def _confine(hardware_threads: set[int]) -> set[int]:
        this_thread = -2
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
    """`pin`, for a while."""
    before = _confine({hardware_thread})
    try:
        yield bool(before)
    finally:
        if before:
            _confine(before)


def target_machine(triple: str, features: Sequence[str] = ()) -> Any:
    """LLVM's code generator. It goes by features alone, never by the name of a processor."""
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
