"""Compiles source to machine code for any architecture, with no GPU or driver."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from warpmeter.kernels._cuda.kernel import DTYPES, Kernel, Target

HEADERS = Path(__file__).parent
_COMPILER_WHEELS = (
    "numba",
    "numba-cuda",
    "nvidia-cuda-nvrtc",
    "nvidia-nvvm",
    "nvidia-cuda-nvcc",
    "nvidia-nvjitlink",
)


@cache
def supported_archs() -> list[int]:
    """The architectures that the installed NVRTC compiles for, oldest first."""
    from cuda.bindings import nvrtc

    return sorted(nvrtc.nvrtcGetSupportedArchs()[1])


@cache
def toolchain() -> str:
    """The versions of the installed compilers, as a part of a cache key."""
    from cuda.bindings import nvrtc

    versions = [nvrtc.nvrtcVersion()[1:]]
    for name in _COMPILER_WHEELS:
        for suffix in ("", "-cu12"):
            versions += [wheel.version for wheel in metadata.distributions(name=name + suffix)]
    return repr(versions)


def restore_row_stack() -> None:
    """Put back `np.row_stack`, which NumPy 2.5 dropped. numba-cuda 0.30 cannot compile without it."""
    vars(np).setdefault("row_stack", np.vstack)


def _major_and_minor(wheel: str) -> tuple[int, int]:
    major, minor = metadata.version(wheel).split(".")[:2]
    return int(major), int(minor)


@cache
def _require_matching_linker() -> None:
    """Raise if nvJitLink is too old to read NVVM's PTX. Installing another package can leave it so."""
    for cuda_major, nvvm_wheel, linker_wheel in (
        ("12", "nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12"),
        ("13", "nvidia-nvvm", "nvidia-nvjitlink"),
    ):
        with suppress(metadata.PackageNotFoundError):
            nvvm = _major_and_minor(nvvm_wheel)
            linker = _major_and_minor(linker_wheel)
            if linker < nvvm and metadata.version("cuda-bindings").startswith(cuda_major):
                raise RuntimeError(
                    f"nvJitLink {linker[0]}.{linker[1]} is older than NVVM {nvvm[0]}.{nvvm[1]}; "
                    f"install warpmeter's extra cu{cuda_major} again, "
                    "in one command with your other CUDA packages"
                )


def numba_cuda() -> Any:
    """Import `numba.cuda`, after making sure that it can compile."""
    restore_row_stack()
    _require_matching_linker()
    return import_module("numba.cuda")


def numba_source(kernel: Kernel) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """The kernel's Python function, and its numba signature."""
    numba_cuda()
    from numba import from_dtype, types

    signature = []
    for parameter in kernel.parameters:
        item = from_dtype(DTYPES[parameter.rstrip("*[]")])
        if parameter.endswith("*"):
            signature.append(types.CPointer(item))
        elif parameter.endswith("[]"):
            signature.append(item[::1])
        else:
            signature.append(item)
    module = import_module(f"warpmeter.kernels.{kernel.family}.numba_cuda")
    make_function = getattr(module, kernel.name)
    return make_function(*kernel.template), tuple(signature)


def compile_cpp(source: str, expression: str, target: Target, output: str = "cubin") -> bytes:
    """Compile the template instance `expression` with NVRTC.

    cupy's compiler needs a device, and would add `-ftz=true`.
    """
    from cuda.bindings import nvrtc

    def fetch(what: str) -> bytes:
        content = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, content)
        return bytes(content)

    arch = str(target) if output == "cubin" else f"compute_{target.arch}"
    options = [f"-arch={arch}".encode(), b"-std=c++17", b"-I" + bytes(HEADERS)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    try:
        nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = fetch("ProgramLog")[:-1].decode(errors="replace")
            raise RuntimeError(f"{status.name}: {log}")
        return fetch(output.upper())
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_numba(
    function: Callable[..., None], signature: tuple[Any, ...], target: Target, output: str = "cubin"
) -> bytes:
    """Compile a numba kernel by the steps that numba's dispatcher takes with `lto=False`."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    cuda = numba_cuda()
    cc = (*divmod(target.arch, 10), *target.suffix)  # as (9, 0), or (9, 0, "a")
    # Even under `compile_ptx`, numba-cuda asks for the current device to compile a device function.
    device = SimpleNamespace(compute_capability=cc[:2])
    with patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        ptx: bytes = cuda.compile_ptx(function, signature, cc=cc)[0].encode()
    if output == "ptx":
        return ptx
    linker = Linker(ObjectCode.from_ptx(ptx), options=LinkerOptions(arch=str(target)))
    return bytes(linker.link("cubin").code)
