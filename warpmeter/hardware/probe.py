"""What the NVIDIA driver offers. It needs only the standard library, so `noxfile.py` can ask too."""

import ctypes
import json
import sys
import uuid
from dataclasses import dataclass
from typing import Any

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_SYSTEM_NOT_READY = 802
NO_FABRIC_MANAGER = (
    "on a board with NVSwitches, that error (802) means that the fabric manager is not running; "
    "see `systemctl status nvidia-fabricmanager`"
)
_NONE_VISIBLE = "none is visible; check CUDA_VISIBLE_DEVICES, or start the container with --gpus all"
# CUdevice_attribute
_ATTRIBUTES = {
    "major": 75,
    "minor": 76,
    "sms": 16,
    "clock_khz": 13,
    "memory_clock_khz": 36,
    "bus_bits": 37,
    "l2_bytes": 38,
    "max_threads_per_sm": 39,
    "registers_per_sm": 82,
    "shared_bytes_per_sm": 81,
    "shared_bytes_per_block": 97,
    "integrated": 18,
    "ecc": 32,
}


class NoGpu(Exception):
    """Why no GPU can be used, and what to do about it."""


@dataclass(frozen=True)
class Driver:
    """The installed driver: the newest CUDA that it runs, and the GPUs that it shows."""

    cuda_version: tuple[int, int]
    gpus: list[dict[str, Any]]  # the fields of `devices.Gpu`

    @property
    def cuda_major(self) -> int:
        """Which CUDA's wheels to use. CUDA 13 dropped everything below compute capability 7.5."""
        oldest = min(float(gpu["cc"]) for gpu in self.gpus)
        return 13 if self.cuda_version >= (13, 0) and oldest >= 7.5 else 12


def _call(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    """Call a driver function, and raise `NoGpu` if it fails."""
    status = getattr(library, function)(*arguments)
    if status == _NO_DEVICE:
        raise NoGpu(_NONE_VISIBLE)
    if status:
        name = ctypes.c_char_p()
        library.cuGetErrorName(status, ctypes.byref(name))
        error = name.value.decode() if name.value else f"error {status}"
        advice = NO_FABRIC_MANAGER if status == _SYSTEM_NOT_READY else "see whether nvidia-smi works"
        raise NoGpu(f"the driver answered {function} with {error}; {advice}")


def _value(library: ctypes.CDLL, function: str, *arguments: Any, kind: Any = ctypes.c_int) -> int:
    """Call a driver function that writes an integer to its first argument, and return that integer."""
    value = kind()
    _call(library, function, ctypes.byref(value), *arguments)
    return int(value.value)


def _describe(library: ctypes.CDLL, index: int) -> dict[str, Any]:
    """Ask the driver about one GPU, and give the fields of `devices.Gpu`."""
    device = _value(library, "cuDeviceGet", index)
    attributes = {
        name: _value(library, "cuDeviceGetAttribute", number, device) for name, number in _ATTRIBUTES.items()
    }
    name = ctypes.create_string_buffer(256)
    _call(library, "cuDeviceGetName", name, len(name), device)
    pci_bus_id = ctypes.create_string_buffer(32)
    _call(library, "cuDeviceGetPCIBusId", pci_bus_id, len(pci_bus_id), device)
    uuid_bytes = ctypes.create_string_buffer(16)
    _call(library, "cuDeviceGetUuid_v2", uuid_bytes, device)
    uuid_prefix = "MIG" if b" MIG " in name.value else "GPU"
    major = attributes.pop("major")
    minor = attributes.pop("minor")
    clock_khz = attributes.pop("clock_khz")
    memory_clock_khz = attributes.pop("memory_clock_khz")
    return {
        **attributes,
        "device": f"gpu{index}",
        "name": name.value.decode(),
        "uuid": f"{uuid_prefix}-{uuid.UUID(bytes=uuid_bytes.raw)}",
        "pci_bus_id": pci_bus_id.value.decode(),
        "cc": f"{major}.{minor}",
        "memory_bytes": _value(library, "cuDeviceTotalMem_v2", device, kind=ctypes.c_size_t),
        "clock_mhz": clock_khz / 1e3,
        "memory_clock_mhz": memory_clock_khz / 1e3,
        "integrated": bool(attributes["integrated"]),
        "ecc": bool(attributes["ecc"]),
    }


def _library() -> ctypes.CDLL:
    """Load the driver's library, or raise `NoGpu`."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoGpu(
            "no NVIDIA driver was found; install one, or start the container with --gpus all"
        ) from None


def _is_green(library: ctypes.CDLL) -> bool:
    """Whether the current context is a green one. Drivers before CUDA 12.4 have none."""
    if not hasattr(library, "cuStreamGetGreenCtx"):
        return False
    green = ctypes.c_size_t()
    _call(library, "cuStreamGetGreenCtx", None, ctypes.byref(green))
    return bool(green.value)


def contexts() -> set[int]:
    """This process's live contexts. Asking does not initialise the driver, which would break a later fork.

    A green context is left out, since the events and waits of its GPU's primary context cover it.
    """
    try:
        library = _library()
        count = _value(library, "cuDeviceGetCount")
    except NoGpu:
        return set()
    found = set()
    for device in range(count):
        flags = ctypes.c_uint()
        active = ctypes.c_int()
        _call(library, "cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            found.add(_value(library, "cuDevicePrimaryCtxRetain", device, kind=ctypes.c_size_t))
    current = _value(library, "cuCtxGetCurrent", kind=ctypes.c_size_t)
    if current and current not in found and not _is_green(library):
        found.add(current)
    return found


def probe() -> Driver:
    """Describe the driver and every GPU that it shows, without making a context. Raises `NoGpu`."""
    library = _library()
    version = _value(library, "cuDriverGetVersion")  # 12040 is CUDA 12.4
    major = version // 1000
    minor = version % 1000 // 10
    if major < 12:
        raise NoGpu(f"the driver is too old, with CUDA {major}.{minor}; install 525 or later, for CUDA 12")
    _call(library, "cuInit", 0)
    count = _value(library, "cuDeviceGetCount")
    if not count:
        raise NoGpu(_NONE_VISIBLE)
    return Driver(cuda_version=(major, minor), gpus=[_describe(library, index) for index in range(count)])


if __name__ == "__main__":
    print(json.dumps(probe().gpus))
