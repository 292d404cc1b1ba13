"""A CPU kernel: a numba function, its configuration, and what its machine code must show."""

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
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import NativeCall

Array = NDArray[Any]
Function = Callable[..., None]
Simd = Any  # the module `simd`, which a kernel is handed so that a warm run need not import numba


@cache
def _toolchain() -> tuple[str, ...]:
    """What decides every kernel's code, as a part of a cache key."""
    ours = source_digest(*sorted(Path(__file__).parent.glob("*.py")), Path(host.__file__))
    return ours, version("numba"), version("llvmlite"), platform.system(), platform.machine()


_load = cache(host.load_function)


def _words(arguments: Sequence[Array | int]) -> tuple[int, ...]:
    """The arguments as integers. An array becomes its address."""
    return tuple(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)


@dataclass(frozen=True)
class CpuKernel:
    """A function to compile for one target, with a claim about each of its loops.

    `define(simd, **config)` gives the function, or its LLVM IR.
    """

    target: CpuTarget
    define: Callable[..., Function | str]
    config: Mapping[str, Any]
    claims: Sequence[CpuClaim]

    @property
    def name(self) -> str:
        """The family, the function and its configuration, as "latency/chase/chases=1/hops=32"."""
        family = Path(inspect.getfile(self.define)).parent.name
        config = (f"{name}={value}" for name, value in self.config.items())
        return "/".join([family, self.define.__name__.lstrip("_"), *config])

    def _compile(self) -> bytes:
        """The assembly and the object file, joined by a zero byte for the cache."""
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
        """A workload's evidence: the audit, the code's hash, the configuration and `more`."""
        evidence: dict[str, Any] = {
            "audit": self.audit(),
            "code_hash": digest([self.code[1]])[:16],
            "shape": dict(self.config),
        }
        if "lanes" in self.config:
            evidence["lanes"] = self.config["lanes"]
        return evidence | more

    @cached_property
    def address(self) -> int:
        """Where the code is, once it has been loaded into this process."""
        return _load(self.code[1], ENTRY)

    def function(self, arguments: int) -> Function:
        """The code as a Python callable that takes that many integers, and releases the GIL."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(self.address)

    def run(self, *arguments: Array | int) -> None:
        """Call the kernel once, in this thread."""
        self.function(len(arguments))(*_words(arguments))

    def bound(self, *arguments: Array | int, keep: object = None) -> NativeCall:
        """The call with these arguments, for a timed thread, which puts the iterations before them."""
        return NativeCall(self.address, _words(arguments), keep=(arguments, keep))
