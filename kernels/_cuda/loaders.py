"""Putting a built kernel on the GPU, through cupy or through numba."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from warpmeter.hardware import driver
from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.sass import entry_symbol


@dataclass(frozen=True)
class Grid:
    """A launch configuration."""

    blocks: int
    block_threads: int
    shared_bytes: int = 0

    @property
    def threads(self) -> int:
        return self.blocks * self.block_threads


class Loaded(Protocol):
    """A kernel on the device."""

    handle: int  # its CUfunction
    image: bytes  # the code that was loaded

    def bind(self, grid: Grid, arguments: Sequence[Any], stream: int) -> Callable[[], None]:
        """A call that does nothing but launch. Arguments are NumPy scalars, or buffers for arrays."""


class _ExternalStream:
    """One of the driver's streams, in the form that cupy takes."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class RawKernel:
    """The audited bytes as a cupy RawKernel."""

    def __init__(self, image: bytes) -> None:
        import cupy

        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "kernel.cubin")
            file.write_bytes(image)
            self.kernel = cupy.RawModule(path=str(file)).get_function(entry_symbol(image))
            self.handle = int(self.kernel.kernel.ptr)
        self.image = image

    def bind(self, grid: Grid, arguments: Sequence[Any], stream: int) -> Callable[[], None]:
        import cupy

        values = tuple(cupy.asarray(a) if isinstance(a, driver.Buffer) else a for a in arguments)
        launch = partial(
            self.kernel, (grid.blocks,), (grid.block_threads,), values, shared_mem=grid.shared_bytes
        )
        if not stream:
            return launch
        current = cupy.cuda.Stream.from_external(_ExternalStream(stream))

        def launch_on_stream() -> None:
            with current:
                launch()

        return launch_on_stream


class NumbaDispatcher:
    """A numba kernel called as its users call it, for the benchmarks that time the host."""

    def __init__(self, kernel: Kernel) -> None:
        self.cuda = compilers.numba_cuda()
        function, signature = compilers.numba_source(kernel)
        self.kernel = self.cuda.jit(signature, lto=False)(function)
        library = self.kernel.overloads[signature].library
        self.handle = int(library.get_cufunc().handle)
        self.image = bytes(library.get_cubin().code)

    def bind(self, grid: Grid, arguments: Sequence[Any], stream: int) -> Callable[[], None]:
        values = [self.cuda.as_cuda_array(a) if isinstance(a, driver.Buffer) else a for a in arguments]
        numba_stream = self.cuda.external_stream(stream) if stream else 0
        with warnings.catch_warnings(action="ignore"):  # numba warns of any grid under 128 blocks
            configured = self.kernel[grid.blocks, grid.block_threads, numba_stream, grid.shared_bytes]
        return partial(configured, *values)


class Binary:
    """Compiled code, loaded by the driver alone. numba's dispatcher would compile it again."""

    def __init__(self, image: bytes) -> None:
        module = driver.call("cuModuleLoadData", image + b"\0")
        self.handle = int(driver.call("cuModuleGetFunction", module, entry_symbol(image).encode()))
        self.image = image

    def bind(self, grid: Grid, arguments: Sequence[Any], stream: int) -> Callable[[], None]:
        values = [np.array(argument) for argument in arguments]

        def launch() -> None:
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            config = (grid.blocks, 1, 1, grid.block_threads, 1, 1, grid.shared_bytes)
            driver.call("cuLaunchKernel", self.handle, *config, stream, pointers.ctypes.data, 0)

        return launch
