"""A GPU kernel as its family declares it: its source, its parameters and what its machine code must show."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpmeter.kernels._cuda.claims import Claim
from warpmeter.workload import FRONTENDS

FAMILIES_FOLDER = Path(__file__).parent.parent

# Our name for a type, which `ptx.cuh` also gives it, and how it travels. fp16 and bf16 travel in pairs.
DTYPES: dict[str, np.dtype[np.generic]] = {
    "fp32": np.dtype(np.float32),
    "fp64": np.dtype(np.float64),
    "fp16": np.dtype(np.uint32),
    "bf16": np.dtype(np.uint32),
    "int32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
}


def archs_from(first: int) -> range:
    """This architecture and every later one."""
    return range(first, 1000)


EVERY_ARCH = archs_from(0)


class Target(NamedTuple):
    """What to compile for. With the suffix "a", code may use what only that one architecture has."""

    arch: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.arch}{self.suffix}"


@dataclass(frozen=True)
class Kernel:
    """A kernel: the template `name` in the family's `kernels.cu`, and `name` in its `numba_cuda.py`."""

    family: str
    name: str
    template: tuple[str | int, ...]  # the template's arguments, and the numba function's
    signature: str  # as "fp32* int32"; "fp32[]" is a pointer to C++, and a whole array to numba
    claims: tuple[Claim, ...] = ()
    frontends: tuple[str, ...] = FRONTENDS
    archs: Collection[int] = EVERY_ARCH
    arch_specific: bool = False  # whether it needs a target such as sm_90a, as `wgmma` does
    ptx: str = ""  # the text of `instruction()`, for a template that serves a whole table

    def target(self, arch: int) -> Target:
        """What to compile this kernel for, on a GPU of that architecture."""
        return Target(arch, "a" if self.arch_specific else "")

    @property
    def expression(self) -> str:
        """The template's instance in C++, as "chains<fp32, 8, 64>"."""
        return f"{self.name}<{', '.join(map(str, self.template))}>"

    @property
    def folder(self) -> Path:
        return FAMILIES_FOLDER / self.family

    @property
    def parameters(self) -> list[str]:
        return self.signature.split()

    def __str__(self) -> str:
        name = f"{self.family.lstrip('_')}.{self.expression}"
        return f"{name} {self.ptx}" if self.ptx else name


def every_kernel(family: str = "*") -> Iterator[Kernel]:
    """The `KERNELS` in the `gpu.py` of one family, or of all."""
    for module in sorted(FAMILIES_FOLDER.glob(f"{family}/gpu.py")):
        yield from import_module(f"warpmeter.kernels.{module.parent.name}.gpu").KERNELS
