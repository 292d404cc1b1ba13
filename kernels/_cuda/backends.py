"""The two ways to write a GPU kernel, each with its source file, its compiler and its loader."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from warpmeter.kernels._cuda import compilers, loaders
from warpmeter.kernels._cuda.kernel import DTYPES, Kernel, Target


@dataclass(frozen=True)
class Backend(ABC):
    """How one front end's kernels are compiled and loaded."""

    name: str  # as in a result's `frontend`
    source_file: str  # in each family's folder
    array_words: int  # how many 8-byte parameters a whole array becomes

    def parameter_bytes(self, kernel: Kernel) -> list[int]:
        """The size of each parameter that a launch will pass. The audit compares them with the cubin's."""
        sizes = []
        for parameter in kernel.parameters:
            if parameter in DTYPES:
                sizes.append(DTYPES[parameter].itemsize)
            elif parameter.endswith("[]"):
                sizes += [8] * self.array_words
            else:
                sizes.append(8)
        return sizes

    @abstractmethod
    def compile(self, kernel: Kernel, target: Target, output: str) -> bytes:
        """Compile the kernel to `output`, which is "cubin" or "ptx"."""

    @abstractmethod
    def load(self, kernel: Kernel, image: Callable[[], bytes], dispatch: bool) -> loaders.Loaded:
        """Put the kernel on the device. With `dispatch`, it is launched as the library's users would."""


class Cupy(Backend):
    """C++ templates, compiled by NVRTC and launched by cupy."""

    def compile(self, kernel: Kernel, target: Target, output: str) -> bytes:
        source = (kernel.folder / self.source_file).read_text(encoding="utf-8")
        if kernel.ptx:
            source = f'#define INSTRUCTION "{kernel.ptx}"\n{source}'
        return compilers.compile_cpp(source, kernel.expression, target, output)

    def load(self, kernel: Kernel, image: Callable[[], bytes], dispatch: bool) -> loaders.Loaded:
        return loaders.RawKernel(image())


class Numba(Backend):
    """Python functions, compiled by numba-cuda."""

    def compile(self, kernel: Kernel, target: Target, output: str) -> bytes:
        function, signature = compilers.numba_source(kernel)
        return compilers.compile_numba(function, signature, target, output)

    def load(self, kernel: Kernel, image: Callable[[], bytes], dispatch: bool) -> loaders.Loaded:
        return loaders.NumbaDispatcher(kernel) if dispatch else loaders.Binary(image())


CUPY = Cupy("cupy", "kernels.cu", array_words=1)
# numba passes an array as its meminfo, parent, count, item size, data, shape and stride.
NUMBA = Numba("numba", "numba_cuda.py", array_words=7)


def backend(name: str) -> Backend:
    """The back end for the front end of this name."""
    for candidate in (CUPY, NUMBA):
        if candidate.name == name:
            return candidate
    raise LookupError(f"no back end is called {name!r}")
