"""Reading a cubin: its one kernel's code, registers and parameters, and its disassembly."""

import json
import re
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from warpmeter.machine_code.elf import ELF, HELPER_PREFIX, INSTRUCTION_BYTES, PARAMETER, REGISTERS, Elf


@dataclass(frozen=True)
class Cubin:
    """What a cubin says of its one kernel."""

    symbol: str
    text: bytes  # the machine code
    registers: int
    parameter_bytes: list[int]


def read_cubin(image: bytes) -> Cubin:
    elf = Elf(image)
    functions = [name.removeprefix(".text.") for name in elf.sections if name.startswith(".text.")]
    (symbol,) = [name for name in functions if not name.startswith(HELPER_PREFIX)]
    # A parameter's record has its ordinal, and then a word with its size in the upper 14 bits.
    parameters = [
        struct.unpack("<4xH2xI", record) for record in elf.attributes(f".nv.info.{symbol}", PARAMETER)
    ]
    return Cubin(
        symbol=symbol,
        text=elf.content(f".text.{symbol}"),
        registers=max(elf.by_function(REGISTERS).values()),
        parameter_bytes=[packed >> 18 for _, packed in sorted(parameters)],
    )


def entry_symbol(image: bytes) -> str:
    """The name of the one kernel in a cubin, or in PTX."""
    if image.startswith(ELF):
        return read_cubin(image).symbol
    return str(re.findall(r"\.entry (\w+)", image.decode())[0])


class Instruction(NamedTuple):
    """One instruction of a GPU's machine code."""

    predicate: str
    opcode: str  # with its modifiers, as "LDG.E.128"
    operands: str
    stall: int = 0  # the cycles for which the compiler holds the warp back after it
    waits: bool = False  # whether its result comes by a scoreboard, at a time that only the hardware knows

    def matches(self, pattern: str) -> bool:
        """Whether this is one of "A|B", where "LDG.128" means an LDG that has 128 among its modifiers."""
        name, *modifiers = self.opcode.split(".")
        for choice in pattern.split("|"):
            wanted_name, *wanted_modifiers = choice.split(".")
            if name == wanted_name and set(wanted_modifiers) <= set(modifiers):
                return True
        return False


Code = Sequence[Instruction]


def disassemble(image: bytes, nvdisasm: str) -> list[Instruction]:
    """Every instruction of the cubin's one kernel."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "kernel.cubin")
        file.write_bytes(image)
        listing = subprocess.run([nvdisasm, "-json", file], capture_output=True, check=True).stdout
    (kernel,) = [f for f in json.loads(listing)[1] if not f["function-name"].startswith(HELPER_PREFIX)]
    return [
        Instruction(entry.get("predicate", ""), entry["opcode"], entry.get("operands", ""))
        for entry in kernel["sass-instructions"]
    ]


def with_control_bits(code: Code, text: bytes) -> list[Instruction]:
    """Add `stall` and `waits` to each instruction. They are in its upper 8 bytes; nvdisasm prints neither."""
    completed = []
    for instruction, (_, upper) in zip(code, struct.iter_unpack("<QQ", text), strict=False):
        stall_cycles = (upper >> 41) & 15
        scoreboard = (upper >> 46) & 7  # 7 means none
        completed.append(instruction._replace(stall=stall_cycles, waits=scoreboard != 7))
    return completed


def count(code: Code, pattern: str) -> int:
    """How many instructions match `pattern`."""
    return sum(instruction.matches(pattern) for instruction in code)


def _holds_another(span: slice, spans: Sequence[slice]) -> bool:
    return any(other != span and span.start <= other.start and other.stop <= span.stop for other in spans)


def loops(code: Code, pattern: str) -> list[slice]:
    """The innermost of the loops that hold an instruction like `pattern`. A loop is a backward branch."""
    spans = []
    for index, instruction in enumerate(code):
        if instruction.matches("BRA"):
            address = int(re.findall(r"0x[0-9a-f]+", instruction.operands)[-1], 16)
            target = address // INSTRUCTION_BYTES
            if target < index and count(code[target:index], pattern):
                spans.append(slice(target, index + 1))
    return [span for span in spans if not _holds_another(span, spans)]
