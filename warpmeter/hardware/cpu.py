"""Describing the part of the CPU that this process may use."""

import ctypes
import platform
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import KIB

# A core with less than this share of the largest capacity is an efficiency core. Favoured cores of one kind
# differ by less.
EFFICIENCY_CORE_CAPACITY = 0.85

# Windows's LOGICAL_PROCESSOR_RELATIONSHIP and PROCESSOR_CACHE_TYPE.
_RELATION_CORE = 0
_RELATION_CACHE = 2
_CACHE_UNIFIED = 0
_CACHE_DATA = 2


@dataclass(frozen=True)
class _Cache:
    """One cache that holds data."""

    level: int
    size_bytes: int
    sharers: frozenset[int]  # the hardware threads that use it


@dataclass(frozen=True, kw_only=True)
class _Topology:
    """A CPU's cores and caches, as the operating system describes them."""

    cores: list[frozenset[int]]  # the hardware threads of each, the fastest kind of core first
    caches: set[_Cache]
    slow_threads: set[int] = field(default_factory=set)  # the hardware threads of efficiency cores


def _read_cpu_list(path: str | Path) -> frozenset[int]:
    """Read the numbers in a file of Linux's that lists them as `0-3,8`."""
    numbers: set[int] = set()
    for span in host.system_text(path).split(","):
        if span:
            first, _, last = span.partition("-")
            numbers.update(range(int(first), int(last or first) + 1))
    return frozenset(numbers)


def _linux_caches(cpu_folder: Path, core: frozenset[int]) -> Iterator[_Cache]:
    """The caches of one core that hold data, as far as Linux knows their level and size."""
    for folder in (host.ROOT / cpu_folder).glob("cache/index*"):
        level = host.system_text(folder / "level")
        if not level or host.system_text(folder / "type") == "Instruction":
            continue
        size_kib = int(host.system_text(folder / "size").removesuffix("K") or 0)
        if size_kib:
            sharers = _read_cpu_list(folder / "shared_cpu_list") | core
            yield _Cache(level=int(level), size_bytes=size_kib * KIB, sharers=sharers)


def _linux_topology(allowed: Sequence[int]) -> _Topology:
    """Read from /sys the cores that have an `allowed` hardware thread."""
    capacities: dict[frozenset[int], int] = {}  # by core; 0 is unknown
    caches: set[_Cache] = set()
    for thread in allowed:
        folder = Path(f"sys/devices/system/cpu/cpu{thread}")
        core = _read_cpu_list(folder / "topology/thread_siblings_list") | {thread}
        if core not in capacities:
            capacities[core] = int(host.system_text(folder / "cpu_capacity") or 0)
            caches.update(_linux_caches(folder, core))
    # Intel's efficiency cores have no capacity of their own, but are listed here.
    slow_threads = set(_read_cpu_list("sys/devices/cpu_atom/cpus"))
    for core, capacity in capacities.items():
        if 0 < capacity < EFFICIENCY_CORE_CAPACITY * max(capacities.values()):
            slow_threads |= core
    fastest_first = sorted(capacities, key=lambda core: -capacities[core])
    return _Topology(cores=fastest_first, caches=caches, slow_threads=slow_threads)


def _windows_topology(records: bytes) -> _Topology:
    """Decode the cores and caches from an array of SYSTEM_LOGICAL_PROCESSOR_INFORMATION."""
    cores = []
    caches = set()
    for mask, relation, level, size_bytes, cache_type in struct.iter_unpack("<QI4xB3xII4x", records):
        threads = frozenset(index for index in range(64) if mask >> index & 1)
        if relation == _RELATION_CORE:
            cores.append(threads)
        elif relation == _RELATION_CACHE and cache_type in (_CACHE_UNIFIED, _CACHE_DATA):
            caches.add(_Cache(level=level, size_bytes=size_bytes, sharers=threads))
    return _Topology(cores=cores, caches=caches)


def _windows_slow(records: bytes) -> set[int]:
    """Decode the efficiency cores' hardware threads from an array of SYSTEM_CPU_SET_INFORMATION.

    A higher efficiency class is faster. Only the first processor group counts.
    """
    classes = {}
    for group, thread, efficiency_class in struct.iter_unpack("<12xHB3xB13x", records):
        if group == 0:
            classes[thread] = efficiency_class
    fastest = max(classes.values(), default=0)
    return {thread for thread, efficiency_class in classes.items() if efficiency_class < fastest}


def _mac_topology(allowed: Sequence[int]) -> _Topology:
    """Ask sysctl for the number of cores, and for the caches of the fastest ones.

    The hardware threads' numbers serve only for counting, since no thread can be pinned.
    """
    core_count = psutil.cpu_count(logical=False) or len(allowed)
    cores = [frozenset(allowed[index::core_count]) for index in range(core_count)]
    caches = set()
    for level, name in enumerate(("l1dcachesize", "l2cachesize", "l3cachesize"), start=1):
        size_bytes = int(host.sysctl(f"hw.perflevel0.{name}") or host.sysctl(f"hw.{name}") or 0)
        if size_bytes:
            caches.add(_Cache(level=level, size_bytes=size_bytes, sharers=frozenset(allowed)))
    fast_core_count = int(host.sysctl("hw.perflevel0.physicalcpu") or core_count)
    slow_threads = {thread for core in cores[fast_core_count:] for thread in core}
    return _Topology(cores=cores, caches=caches, slow_threads=slow_threads)


def _topology(allowed: Sequence[int]) -> _Topology:
    """Ask this operating system for its cores and caches."""
    if sys.platform == "win32":
        kernel32 = ctypes.windll.kernel32
        records = ctypes.create_string_buffer(64 * KIB)
        size_bytes = ctypes.c_ulong(len(records))
        kernel32.GetLogicalProcessorInformation(records, ctypes.byref(size_bytes))
        topology = _windows_topology(records.raw[: size_bytes.value])
        kernel32.GetSystemCpuSetInformation(records, len(records), ctypes.byref(size_bytes), None, 0)
        return replace(topology, slow_threads=_windows_slow(records.raw[: size_bytes.value]))
    if platform.system() == "Darwin":
        return _mac_topology(allowed)
    return _linux_topology(allowed)


def _allowed() -> list[int]:
    """The hardware threads in the affinity mask. macOS has no mask."""
    affinity = getattr(psutil.Process(), "cpu_affinity", None)
    if affinity:
        return sorted(affinity())
    return list(range(psutil.cpu_count() or 1))


def _model_name() -> str:
    if sys.platform == "win32":
        import winreg

        processor = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, processor) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    from llvmlite.binding import get_host_cpu_name

    # Linux names no model on aarch64.
    return host.cpuinfo("model name") or host.sysctl("machdep.cpu.brand_string") or get_host_cpu_name()


def _usable_cores(topology: _Topology, allowed: Sequence[int]) -> list[list[int]]:
    """The allowed hardware threads of each core that we may load, with the efficiency cores last."""
    cores = [sorted(core.intersection(allowed)) for core in topology.cores if not core.isdisjoint(allowed)]
    cores.sort(key=lambda threads: threads[0] in topology.slow_threads)
    # A thread more than the quota's whole cores would be stopped in the middle of a sample.
    within_quota = int(min(host.quota_cores(), len(cores)))
    return cores[: max(within_quota, 1)]


def _efficiency_cores(topology: _Topology, cores: Sequence[int]) -> tuple[int, ...]:
    """Those of `cores` that are of the slower kind. If all are, they count as one kind."""
    slow = tuple(core for core in cores if core in topology.slow_threads)
    return slow if len(slow) < len(cores) else ()


def describe_cpu() -> Cpu:
    """Describe the physical cores inside the affinity mask and the container's quota."""
    allowed = _allowed()
    topology = _topology(allowed)
    usable = _usable_cores(topology, allowed)
    cores = tuple(threads[0] for threads in usable)
    siblings = tuple(sibling for threads in usable for sibling in threads[1:])
    bytes_by_level = {cache.level: cache.size_bytes for cache in topology.caches if cores[0] in cache.sharers}
    last_level = max(bytes_by_level, default=0)
    last_caches = [
        cache for cache in topology.caches if cache.level == last_level and cache.sharers.intersection(cores)
    ]
    arch, features = host.instruction_set()
    total_bytes, _ = host.memory_bytes()
    with host.pinned(cores[0]) as can_pin:
        return Cpu(
            model=" ".join(_model_name().split()),
            arch=arch,
            cores=cores,
            hardware_threads=cores + siblings,
            efficiency_cores=_efficiency_cores(topology, cores),
            virtual="hypervisor" in host.cpuinfo("flags").split(),
            widths=host.vector_widths(arch, features),
            features=features,
            cache_bytes=tuple(bytes_by_level[level] for level in sorted(bytes_by_level)),
            last_cache_total_bytes=sum(cache.size_bytes for cache in last_caches),
            memory_bytes=total_bytes,
            can_pin=can_pin,
        )
