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
    """A kernel that is audited and on the device. Calling it launches it on the default stream."""

    kernel: Kernel
    sms: int
    loaded: Loaded
    audited: dict[str, Any]  # the audit's evidence

    def bind(self, grid: Grid, *arguments: Any, stream: int = 0) -> Callable[[], None]:
        """A call that only launches. Each argument gets its declared type: cupy would widen a float."""
        values = []
        for parameter, argument in zip(self.kernel.parameters, arguments, strict=True):
            if parameter in DTYPES:
                values.append(DTYPES[parameter].type(argument))
            elif parameter.endswith("*"):
                values.append(np.uint64(argument.address))
            else:
                values.append(argument)
        return self.loaded.bind(grid, values, stream)

    def __call__(self, grid: Grid, *arguments: Any) -> None:
        self.bind(grid, *arguments)()

    def resident_blocks(self, block_threads: int, shared_bytes: int = 0) -> int:
        """How many such blocks fit on one SM."""
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(driver.call(query, self.loaded.handle, block_threads, shared_bytes))

    def full_grid(self, block_threads: int = 256) -> Grid:
        """A grid of exactly one wave that fills every SM.

        A partial last wave would cost more than our margin.
        """
        return Grid(self.sms * self.resident_blocks(block_threads), block_threads)

    def set_attribute(self, name: str, value: int) -> None:
        """Set the driver's `CU_FUNC_ATTRIBUTE_<name>` for this kernel."""
        attribute = getattr(driver.api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        driver.call("cuFuncSetAttribute", self.loaded.handle, attribute, value)

    def evidence(self, grid: Grid, **config: int) -> dict[str, Any]:
        """The audit's evidence, with the launch configuration and `config` under "shape"."""
        config |= {"blocks": grid.blocks, "block_threads": grid.block_threads}
        return self.audited | {"shape": config}


@cache
def _load(build: Build, dispatch: bool) -> Loaded:
    return build.backend.load(build.kernel, lambda: image_of(build), dispatch)


@cache
def _why_unusable(frontend: Frontend, dispatch: bool) -> str:
    """Why this front end cannot be used at all; empty if it can."""
    try:
        _load(Build(CANARY, backend(frontend.name), CANARY.target(frontend.gpu.arch)), dispatch)
    except Exception as error:  # a broken installation can raise anything
        one_line = " ".join(str(error).split())
        return f"{frontend.name} cannot be used: {type(error).__name__}: {one_line}"
    return ""


def load(frontend: Frontend, *kernels: Kernel, dispatch: bool = False) -> list[Program]:
    """Build, load and audit the kernels. With `dispatch`, numba's own dispatcher launches numba's."""
    gpu = frontend.gpu
    chosen = backend(frontend.name)
    if any(gpu.arch not in kernel.archs for kernel in kernels):
        raise Unsupported(f"compute capability {gpu.cc} lacks the instruction")
    try:
        builds = [Build(kernel, chosen, kernel.target(gpu.arch)) for kernel in kernels]
        loaded = [_load(build, dispatch) for build in builds]
        return [
            Program(build.kernel, gpu.sms, loaded=code, audited=audit(build, code.image))
            for build, code in zip(builds, loaded, strict=True)
        ]
    except AuditError:
        raise
    except Exception:
        if reason := _why_unusable(frontend, dispatch):
            raise Unsupported(reason) from None
        raise


def load_bare(gpu: Gpu, kernel: Kernel) -> Program:
    """Load a C++ kernel that makes no claims into the current context, with neither cupy nor numba-cuda."""
    image = image_of(Build(kernel, CUPY, kernel.target(gpu.arch)))
    return Program(kernel, gpu.sms, loaded=Binary(image), audited={})
