"""NVIDIA's two programs that read machine code."""

import os
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from warpmeter.errors import InputError

MOST_AT_ONCE = 8
_In = TypeVar("_In")
_Out = TypeVar("_Out")


@cache
def find_tool(name: str) -> str | None:
    """The path of cuobjdump or nvdisasm, from its wheel or from a CUDA toolkit, if it is installed."""
    if not find_spec("cuda") or not find_spec("cuda.pathfinder"):
        return None
    from cuda.pathfinder import find_nvidia_binary_utility

    path: str | None = find_nvidia_binary_utility(name)
    return path


def has_tools() -> bool:
    return bool(find_tool("cuobjdump") and find_tool("nvdisasm") and find_spec("pycxxfilt"))


def require_tools() -> None:
    if not has_tools():
        raise InputError(
            'reading machine code needs the extra diff, on Linux or Windows: pip install ".[diff]"'
        )


def run_tool(
    name: str, *arguments: str | Path, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    command = [find_tool(name) or name, *arguments]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )


def in_parallel(work: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Do work that mostly waits for a tool, on several cores. The results are in the items' order."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_AT_ONCE))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
