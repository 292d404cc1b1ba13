"""A CPU kernel: a numba function, its launch configuration, and what its machine code must show."""

import ctypes
import inspect
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmeter.cache import cached, digest, source_digest
from warpmeter.hardware import host
from warpmeter.kernels._cpu.abi import ENTRY
from warpmeter.kernels._cpu.audit import CpuClaim, audit
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import NativeCall

Array = NDArray[Any]
Function = Callable[..., None]
Simd = Any  # the module `simd`, which a kernel is handed so that a warm run need not import numba


@cache
def _toolchain() -> tuple[str, ...]:
    ours = source_digest(*sorted(Path(__file__).parent.glob("*.py")), Path(host.__file__))
    return ours, version("numba"), version("llvmlite"), platform.system(), platform.machine()


_load = cache(host.load_function)


def _words(arguments: Sequence[Array | int]) -> tuple[int, ...]:
    return tuple(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)


@dataclass(frozen=True)
class CpuKernel:
    """`define(simd, **config)` gives the function to compile, or its IR. Each claim is about one loop."""

    target: Target
    define: Callable[..., Function | str]
    config: Mapping[str, Any]
    claims: Sequence[CpuClaim]

    @property
    def name(self) -> str:
        family = Path(inspect.getfile(self.define)).parent.name
        config = (f"{name}={value}" for name, value in self.config.items())
        return "/".join([family, self.define.__name__.lstrip("_"), *config])

    def _compile(self) -> bytes:
        from warpmeter.kernels._cpu import compiler, simd

        assembly, object_code = compiler.compile_function(self.define(simd, **self.config), self.target)
        return assembly.encode() + b"\0" + object_code

    @cached_property
    def code(self) -> tuple[str, bytes]:
        """The assembly, and the object file that is loaded."""
        key = [*_toolchain(), source_digest(Path(inspect.getfile(self.define))), self.name, repr(self.target)]
        assembly, _, object_code = cached(key, self._compile).partition(b"\0")
        return assembly.decode(), object_code

    def audit(self) -> list[str]:
        """What the machine code was shown to do. Raises `AuditError`."""
        return audit(self.code[0], self.target.arch, self.claims)

    def evidence(self, **more: Any) -> dict[str, Any]:
        """The audit and the rest of a workload's evidence."""
        code_hash = digest([self.code[1]])[:16]
        lanes = {"lanes": self.config["lanes"]} if "lanes" in self.config else {}
        return {"audit": self.audit(), "code_hash": code_hash, "shape": dict(self.config), **lanes, **more}

    @cached_property
    def address(self) -> int:
        return _load(self.code[1], ENTRY)

    def function(self, arguments: int) -> Function:
        """The code as a Python callable that takes that many integers, and releases the GIL."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(self.address)

    def run(self, *arguments: Array | int) -> None:
        """One call, here and now."""
        self.function(len(arguments))(*_words(arguments))

    def bound(self, *arguments: Array | int, keep: object = None) -> NativeCall:
        """The call for a thread of the instrument, which supplies the iterations."""
        return NativeCall(self.address, _words(arguments), keep=(arguments, keep))
