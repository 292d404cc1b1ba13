"""The instruction set that code is made for."""

from dataclasses import dataclass
from typing import Self

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import Unsupported

ITEM_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8, "int8": 1, "uint8": 1, "int32": 4, "int64": 8}
REGISTER_BYTES = {"sse": 16, "neon": 16, "avx": 32, "avx2": 32, "avx512": 64}


@dataclass(frozen=True)
class CpuTarget:
    """An architecture, and the features of it that the code may use."""

    arch: str
    features: tuple[str, ...]

    @classmethod
    def of(cls, cpu: Cpu) -> Self:
        if cpu.arch not in ("x86_64", "aarch64"):
            raise Unsupported(f"the CPU kernels are for x86-64 and aarch64, not {cpu.arch}")
        return cls(cpu.arch, cpu.features)

    @classmethod
    def host(cls) -> Self:
        return cls(*host.instruction_set())

    @property
    def widths(self) -> tuple[str, ...]:
        """The vector widths that it has, from "scalar" to the widest."""
        return host.vector_widths(self.arch, self.features)

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 32 if self.widths[-1] in ("avx512", "neon") else 16

    @property
    def accumulates(self) -> bool:
        """Whether a vector FMA can only add to its own result, so that `x * a + b` would cost a move."""
        return self.arch == "aarch64"

    def lanes(self, dtype: str, width: str = "") -> int:
        """Elements in one register of that width, by default the widest."""
        width = width or self.widths[-1]
        if width == "avx" and dtype not in ("fp32", "fp64"):
            width = "sse"  # 256-bit integer arithmetic came with AVX2
        return 1 if width == "scalar" else REGISTER_BYTES[width] // ITEM_BYTES[dtype]
