"""The machine as a run finds it: its usable GPUs, its software, and whether anyone else is busy on it."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import psutil

from warpmeter import __version__
from warpmeter.git import git
from warpmeter.hardware import probe as probe_module
from warpmeter.hardware.devices import Board, Cpu, Gpu
from warpmeter.hardware.nvml import Sensors, driver_version
from warpmeter.hardware.probe import Driver, NoGpu, probe
from warpmeter.record import Commit

NO_GPU_WHEELS = (3, 15)  # as the markers of the extras in pyproject.toml have it
BUSY_GPU_PERCENT = 10  # a desktop alone stays under this
BUSY_CPU_PERCENT = 20
_WHEELS = {
    "numpy": ["numpy"],
    "numba": ["numba"],
    "llvmlite": ["llvmlite"],
    "cupy": ["cupy-cuda13x", "cupy-cuda12x", "cupy"],
    "numba-cuda": ["numba-cuda"],
    "torch": ["torch"],
    "triton": ["triton", "pytorch-triton"],
    "jax": ["jax"],
    "nvrtc": ["nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"],
    "nvjitlink": ["nvidia-nvjitlink", "nvidia-nvjitlink-cu12"],
    "cublas": ["nvidia-cublas", "nvidia-cublas-cu12"],
}


def usable_driver(suite: bool = True) -> Driver:
    """Give the driver, if it has a GPU and we have what it takes to use it. Raises `NoGpu`.

    Timing a user's function takes fewer libraries than our `suite` does.
    """
    driver = probe()
    extra = f"{'cu' if suite else 'timer'}{driver.cuda_major}"
    modules = ["cuda", "cuda.bindings"]
    if suite:
        modules.append("cuda.core")
    if not all(map(find_spec, modules)):
        if suite and sys.version_info >= NO_GPU_WHEELS:
            raise NoGpu("cupy and numba-cuda have no wheels for Python 3.15 or later; use 3.11 to 3.14")
        how = "; use `nox -s bench`, or" if suite else f", nor the lighter {extra};"
        raise NoGpu(f'the extra cu{driver.cuda_major} is not installed{how} pip install ".[{extra}]"')
    installed = int(metadata.version("cuda-bindings").split(".")[0])
    if installed > driver.cuda_major:
        raise NoGpu(
            f"CUDA {installed} is too new for this driver or GPU; install {extra} in a new environment"
        )
    return driver


def find_gpus() -> list[Gpu]:
    """Every visible GPU, without making a context. Raises `NoGpu`."""
    return [Gpu(**gpu) for gpu in usable_driver().gpus]


def hidden_slice(uuid: str, device: str) -> Gpu | None:
    """Describe a MIG instance that CUDA did not list. Before R570 it shows a process only one."""
    if uuid.lower() not in os.environ.get("CUDA_VISIBLE_DEVICES", uuid).lower().split(","):
        return None
    command = [sys.executable, "-P", probe_module.__file__]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": uuid}
    done = subprocess.run(command, env=environment, capture_output=True, timeout=120, check=False)
    if done.returncode:
        return None
    return Gpu(**json.loads(done.stdout)[0] | {"device": device})


def versions(driver: Driver | None) -> dict[str, str]:
    """The versions of the software that can change a result."""
    found = {"warpmeter": __version__, "python": platform.python_version()}
    for name, wheels in _WHEELS.items():
        if installed := [wheel for known in wheels for wheel in metadata.distributions(name=known)]:
            found[name] = installed[0].version
    if driver:
        found["cuda"] = "{}.{}".format(*driver.cuda_version)
        if version := driver_version():
            found["driver"] = version
    return found


def system() -> str:
    return f"{platform.system()} {platform.machine()}"


def git_commit(folder: Path) -> Commit:
    """The commit that is checked out at `folder`. It is empty outside a repository."""
    try:
        status = git(folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no", timeout_s=30)
    except OSError:
        return Commit()
    lines = status.splitlines()
    headers = dict(line.split()[1:3] for line in lines if line.startswith("# "))
    if headers["branch.oid"] == "(initial)":
        return Commit()
    return Commit(headers["branch.oid"], headers["branch.head"], dirty=len(lines) > len(headers))


def with_board(gpu: Gpu, serial: bool = False) -> Gpu:
    """The GPU with what NVML says of its board. Take it before making a context, which counts as use."""
    sensors = Sensors(gpu.pci_bus_id)
    board = Board(**sensors.board(serial))
    if (board.utilisation_percent or 0) > BUSY_GPU_PERCENT:
        time.sleep(1)  # the reading is a mean over up to a second, and may be of a job that has just ended
        board = Board(**sensors.board(serial))
    return replace(gpu, board=board)


def others_at_work(cpu: Cpu | None, gpus: Sequence[Gpu]) -> dict[str, str]:
    """A warning for each device that something else is using."""
    warnings = {}
    for gpu in gpus:
        busy = gpu.board.utilisation_percent or 0
        if busy > BUSY_GPU_PERCENT:
            said = f"Another process is using {gpu.device} ({busy}% busy), so its results are flagged."
            warnings[gpu.device] = said
    if cpu:
        loads = psutil.cpu_percent(0.2, percpu=True)
        ours = [loads[thread] for thread in cpu.hardware_threads if thread < len(loads)] or loads
        percent = sum(ours) / len(ours)
        if percent > BUSY_CPU_PERCENT:
            warnings["cpu"] = f"The CPU is loaded ({percent:.0f}% busy), so its results are flagged."
    return warnings


def on_battery() -> bool:
    with suppress(OSError):  # a container may have no /sys/class/power_supply
        return getattr(psutil.sensors_battery(), "power_plugged", None) is False
    return False
