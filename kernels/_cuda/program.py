"""A kernel ready to launch: what a family's `gpu.py` works with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.kernels._cuda.backends import CUPY, backend
from warpmeter.kernels._cuda.build import Build, audit, image_of
from warpmeter.kernels._cuda.kernel import DTYPES, Kernel
from warpmeter.kernels._cuda.loaders import Binary, Grid, Loaded
from warpmeter.workload import AuditError, Frontend, Unsupported

# If a front end cannot build and load even this, the fault is the installation's and no kernel's.
CANARY = Kernel("_support", "blocking", (), "u64")


@dataclass(frozen=True, eq=False)
class Program:
    kernel: Kernel
    sms: int
    loaded: Loaded
    audited: dict[str, Any]

    def bind(self, grid: Grid, *arguments: Any, stream: int = 0) -> Callable[[], None]:
        """A call that only launches. Each argument gets its declared type: cupy would widen a float."""
        values = []
        for parameter, argument in zip(self.kernel.parameters, arguments, strict=True):
            if parameter in DTYPES:
                values.append(DTYPES[parameter].type(argument))
            else:
                values.append(np.uint64(argument.address) if parameter.endswith("*") else argument)
        return self.loaded.bind(grid, values, stream)

    def __call__(self, grid: Grid, *arguments: Any) -> None:
        self.bind(grid, *arguments)()

    def resident_blocks(self, block_threads: int, shared_bytes: int = 0) -> int:
        """How many such blocks fit on one SM."""
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(driver.call(query, self.loaded.handle, block_threads, shared_bytes))

    def full_grid(self, block_threads: int = 256) -> Grid:
        """Exactly one wave that fills every SM: a partial last wave costs more than our margin."""
        return Grid(self.sms * self.resident_blocks(block_threads), block_threads)

    def set_attribute(self, name: str, value: int) -> None:
        attribute = getattr(driver.api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        driver.call("cuFuncSetAttribute", self.loaded.handle, attribute, value)

    def evidence(self, grid: Grid, **config: int) -> dict[str, Any]:
        config |= {"blocks": grid.blocks, "block_threads": grid.block_threads}
        return self.audited | {"shape": config}


@cache
def _load(build: Build, dispatch: bool) -> Loaded:
    return build.backend.load(build.kernel, lambda: image_of(build), dispatch)


@cache
def _fault(frontend: Frontend, dispatch: bool) -> str:
    """Why this front end cannot be used at all, or nothing."""
    try:
        _load(Build(CANARY, backend(frontend.name), CANARY.target(frontend.gpu.arch)), dispatch)
    except Exception as error:  # a broken installation can raise anything
        return f"{frontend.name} cannot be used: {type(error).__name__}: {' '.join(str(error).split())}"
    return ""


def load(frontend: Frontend, *kernels: Kernel, dispatch: bool = False) -> list[Program]:
    """The kernels, audited and on the device. With `dispatch`, numba's own dispatcher launches numba's."""
    gpu, chosen = frontend.gpu, backend(frontend.name)
    if any(gpu.arch not in kernel.archs for kernel in kernels):
        raise Unsupported(f"compute capability {gpu.cc} lacks the instruction")
    try:
        loaded = [(b, _load(b, dispatch)) for b in (Build(k, chosen, k.target(gpu.arch)) for k in kernels)]
        return [Program(build.kernel, gpu.sms, code, audit(build, code.image)) for build, code in loaded]
    except AuditError:
        raise
    except Exception:
        if fault := _fault(frontend, dispatch):
            raise Unsupported(fault) from None
        raise


def load_bare(gpu: Gpu, kernel: Kernel) -> Program:
    """A C++ kernel that makes no claims, in the current context, with neither cupy nor numba-cuda."""
    return Program(kernel, gpu.sms, Binary(image_of(Build(kernel, CUPY, kernel.target(gpu.arch)))), {})
