"""Describing the part of the CPU that this process may use."""

import ctypes
import platform
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import KIB

EFFICIENT = 0.85  # of the largest capacity; favoured cores of one kind differ by less


@dataclass(frozen=True)
class _Cache:
    level: int
    size_bytes: int
    sharers: frozenset[int]


@dataclass(frozen=True)
class _Topology:
    cores: list[frozenset[int]]  # the hardware threads of each, the fastest kind of core first
    caches: set[_Cache]  # of data
    slow: set[int] = field(default_factory=set)  # the hardware threads of efficiency cores


def _listed(text: str) -> frozenset[int]:
    """The numbers in a list such as `0-3,8`."""
    spans = (span.split("-") for span in text.split(",") if span)
    return frozenset(index for span in spans for index in range(int(span[0]), int(span[-1]) + 1))


def _linux_topology(allowed: Sequence[int]) -> _Topology:
    capacities: dict[frozenset[int], int] = {}
    caches = set()
    for index in allowed:
        folder = Path(f"sys/devices/system/cpu/cpu{index}")
        core = _listed(host.system_text(folder / "topology/thread_siblings_list")) | {index}
        if core in capacities:
            continue
        capacities[core] = int(host.system_text(folder / "cpu_capacity") or 0)
        for cache in (host.ROOT / folder).glob("cache/index*"):
            kind, level, size = (host.system_text(cache / name) for name in ("type", "level", "size"))
            if kind != "Instruction" and level and (size_kib := int(size.removesuffix("K") or 0)):
                sharers = _listed(host.system_text(cache / "shared_cpu_list")) | core
                caches.add(_Cache(int(level), size_kib * KIB, sharers))
    slow = set(
        _listed(host.system_text("sys/devices/cpu_atom/cpus"))
    )  # Intel's have no capacity of their own
    slow.update(
        *(core for core, size in capacities.items() if 0 < size < EFFICIENT * max(capacities.values()))
    )
    return _Topology(sorted(capacities, key=lambda core: -capacities[core]), caches, slow)


def _windows_topology(records: bytes) -> _Topology:
    """From an array of SYSTEM_LOGICAL_PROCESSOR_INFORMATION."""
    core_relation, cache_relation, unified, data = 0, 2, 0, 2
    topology = _Topology([], set())
    for mask, relation, level, size_bytes, kind in struct.iter_unpack("<QI4xB3xII4x", records):
        threads = frozenset(index for index in range(64) if mask >> index & 1)
        if relation == core_relation:
            topology.cores.append(threads)
        elif relation == cache_relation and kind in (unified, data):
            topology.caches.add(_Cache(level, size_bytes, threads))
    return topology


def _windows_slow(records: bytes) -> set[int]:
    """From an array of SYSTEM_CPU_SET_INFORMATION, in which a higher class is faster."""
    classes = {index: kind for group, index, kind in struct.iter_unpack("<12xHB3xB13x", records) if not group}
    return {index for index, kind in classes.items() if kind < max(classes.values())}


def _mac_topology(allowed: Sequence[int]) -> _Topology:
    """The numbers only count here, since no thread can be pinned. The caches are the fastest cores'."""
    count = psutil.cpu_count(logical=False) or len(allowed)
    cores = [frozenset(allowed[index::count]) for index in range(count)]
    caches = set()
    for level, name in enumerate(("l1dcachesize", "l2cachesize", "l3cachesize"), start=1):
        if size_bytes := int(host.sysctl(f"hw.perflevel0.{name}") or host.sysctl(f"hw.{name}") or 0):
            caches.add(_Cache(level, size_bytes, frozenset(allowed)))
    fast = int(host.sysctl("hw.perflevel0.physicalcpu") or count)
    return _Topology(cores, caches, set().union(*cores[fast:]))


def _topology(allowed: Sequence[int]) -> _Topology:
    if sys.platform == "win32":
        records = ctypes.create_string_buffer(64 * KIB)
        size = ctypes.c_ulong(len(records))
        ctypes.windll.kernel32.GetLogicalProcessorInformation(records, ctypes.byref(size))
        topology = _windows_topology(records.raw[: size.value])
        ctypes.windll.kernel32.GetSystemCpuSetInformation(records, len(records), ctypes.byref(size), None, 0)
        topology.slow.update(_windows_slow(records.raw[: size.value]))
        return topology
    return _mac_topology(allowed) if platform.system() == "Darwin" else _linux_topology(allowed)


def _allowed() -> list[int]:
    """The hardware threads in the affinity mask. macOS has no mask."""
    affinity = getattr(psutil.Process(), "cpu_affinity", None)
    return sorted(affinity() if affinity else range(psutil.cpu_count() or 1))


def _model() -> str:
    if sys.platform == "win32":
        import winreg

        processor = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, processor) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    from llvmlite.binding import get_host_cpu_name

    # Linux names no model on aarch64.
    return host.cpuinfo("model name") or host.sysctl("machdep.cpu.brand_string") or get_host_cpu_name()


def describe_cpu() -> Cpu:
    """The physical cores inside the affinity mask and the container's quota, and what they can do."""
    allowed = _allowed()
    topology = _topology(allowed)
    usable = [threads for core in topology.cores if (threads := sorted(core.intersection(allowed)))]
    usable.sort(key=lambda threads: threads[0] in topology.slow)
    # A thread more than the quota's whole cores would be stopped in the middle of a sample.
    usable = usable[: max(int(min(host.quota_cores(), len(usable))), 1)]
    cores = tuple(threads[0] for threads in usable)
    sizes = {cache.level: cache.size_bytes for cache in topology.caches if cores[0] in cache.sharers}
    last = [c for c in topology.caches if c.level == max(sizes, default=0) and c.sharers.intersection(cores)]
    arch, features = host.instruction_set()
    with host.pinned(cores[0]) as can_pin:
        return Cpu(
            model=" ".join(_model().split()),
            arch=arch,
            cores=cores,
            hardware_threads=cores + tuple(sibling for threads in usable for sibling in threads[1:]),
            efficiency_cores=()
            if cores[0] in topology.slow
            else tuple(c for c in cores if c in topology.slow),
            virtual="hypervisor" in host.cpuinfo("flags").split(),
            widths=host.vector_widths(arch, features),
            features=features,
            cache_bytes=tuple(sizes[level] for level in sorted(sizes)),
            last_cache_total_bytes=sum(cache.size_bytes for cache in last),
            memory_bytes=host.memory_bytes()[0],
            can_pin=can_pin,
        )
