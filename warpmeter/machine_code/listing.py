"""Disassembling kernels, into text in which no address depends on what else was built beside them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from warpmeter.machine_code.elf import INSTRUCTION_BYTES, Elf
from warpmeter.machine_code.kernels import BuiltKernel, OpcodeSamples
from warpmeter.machine_code.names import name_of
from warpmeter.machine_code.tools import in_parallel, run_tool

KERNELS_IN_ONE_CALL = 200  # nvdisasm takes a third of a second to start
NEARBY_INSTRUCTIONS = 24  # between the move of a function's offset in bank 4 and its use
Listing = Sequence[str]  # a line for each instruction, and one that ends in a colon for each label

_SECTION = re.compile(r"^\s*\.section\s+\.text\.([^,\s]+),.*$", re.MULTILINE)
_LINE = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(.*?)\s*;|^(\.L\w+:|\$[\w$]+:)", re.MULTILINE)
_LABEL = re.compile(r"\.L_\w+")
_SYMBOL = re.compile(r"\$[\w$]+|\b(?:_Z|__nv_static_)\w+")
_CONSTANT = re.compile(r"c\[0x([34])\]\[(?:(U?R\d+)\+)?(0x[0-9a-f]+|U?RZ)\]")
_MOVE = re.compile(r"((?:@\S+ )?U?MOV (U?R\d+), )(0x[0-9a-f]+)")
_MNEMONIC = re.compile(r"(?:@\S+\s+)?([A-Z][\w.]*)")


def opcode_of(line: str) -> str:
    """An instruction's opcode with its modifiers, as "LDG.E.128". Empty for a label."""
    match = _MNEMONIC.match(line)
    return match[1] if match and not line.endswith(":") else ""


class _Constants:
    """Names the offsets in the two banks that a module's kernels share, and that any new variable moves.

    Bank 3 has the `__constant__` variables, and bank 4 the addresses of the others.
    """

    def __init__(self, cubin: Path) -> None:
        elf = Elf(cubin.read_bytes())
        bank = elf.sections.get(".nv.constant3")
        self.variables = [
            each for each in elf.symbols if bank and each.is_variable and each.section_index == bank.number
        ]
        self.addresses = {
            offset: elf.symbols[index].name for offset, index in elf.references(".nv.constant4")
        }

    def named(self, match: re.Match[str]) -> str:
        bank, register, offset_text = match.groups()
        offset = 0 if offset_text.endswith("RZ") else int(offset_text, 16)
        plus_register = f"+{register}" if register else ""
        if bank == "4" and (name := self.addresses.get(offset - offset % 8)):
            return f"c[&{_readable(name)}+{offset % 8:#x}{plus_register}]"
        for variable in self.variables if bank == "3" else ():
            if 0 <= offset - variable.offset < variable.size_bytes:
                return f"c[{_readable(variable.name)}+{offset - variable.offset:#x}{plus_register}]"
        return match[0]


def _readable(symbol: str) -> str:
    """A symbol's name. The compiler numbers strings, and puts the caller before a function that it clones."""
    if symbol.startswith(("$str", "__unnamed_")):
        return "string"
    return name_of(symbol.rpartition("$")[2])


def _lines(text: str, constants: _Constants) -> list[str]:
    """One function's listing, from nvdisasm's text."""
    found = _LINE.findall(text)
    calls = (address for address, instruction, _ in found if opcode_of(instruction).startswith("CALL"))
    return_addresses = {hex(int(address, 16) + INSTRUCTION_BYTES) for address in calls}
    labels: dict[str, str] = {}
    lines = []
    for place, (_, instruction, label) in enumerate(found):
        line = " ".join((instruction or label).replace(".reuse", "").split())
        if line == "NOP":
            continue
        if move := _MOVE.fullmatch(line):
            start, register, value = move.groups()
            following = (text for _, text, _ in found[place + 1 : place + 1 + NEARBY_INSTRUCTIONS])
            if any(f"c[0x4][{register}]" in text for text in following):
                line = start + _CONSTANT.sub(constants.named, f"c[0x4][{value}]")
            elif value in return_addresses:
                line = f"{start}return_address"
        line = _LABEL.sub(lambda match: labels.setdefault(match[0], f".L{len(labels)}"), line)
        line = _SYMBOL.sub(lambda match: _readable(match[0]), line)
        lines.append(_CONSTANT.sub(constants.named, line))
    return lines


def _disassemble(kernels: Sequence[BuiltKernel]) -> dict[BuiltKernel, Listing]:
    """The listings of some kernels of one cubin. There are none if nvdisasm refuses it."""
    cubin = kernels[0].cubin
    indices = sorted({index for kernel in kernels for index in kernel.functions.values()})
    done = run_tool("nvdisasm", "--print-code", "--no-dataflow", "-fun", ",".join(map(str, indices)), cubin)
    if done.returncode:
        return {}
    _, *parts = _SECTION.split(done.stdout)
    constants = _Constants(cubin)
    by_symbol = {
        symbol: _lines(text, constants) for symbol, text in zip(parts[::2], parts[1::2], strict=True)
    }
    listings: dict[BuiltKernel, Listing] = {}
    for kernel in kernels:
        if not by_symbol.keys() >= kernel.functions.keys():
            continue
        own, *callees = kernel.functions
        lines = list(by_symbol[own])
        for callee in callees:
            lines += [f"{_readable(callee)}:", *by_symbol[callee]]
        listings[kernel] = lines
    return listings


def _batches(kernels: Iterable[BuiltKernel]) -> Iterator[list[BuiltKernel]]:
    by_cubin: dict[Path, list[BuiltKernel]] = {}
    for kernel in dict.fromkeys(kernels):
        by_cubin.setdefault(kernel.cubin, []).append(kernel)
    for of_cubin in by_cubin.values():
        for start in range(0, len(of_cubin), KERNELS_IN_ONE_CALL):
            yield of_cubin[start : start + KERNELS_IN_ONE_CALL]


def listings_of(kernels: Iterable[BuiltKernel]) -> dict[BuiltKernel, Listing]:
    """Disassemble these kernels. One of an architecture that nvdisasm does not know gets no listing."""
    listings: dict[BuiltKernel, Listing] = {}
    for of_batch in in_parallel(_disassemble, _batches(kernels)):
        listings |= of_batch
    return listings


def mnemonics_of(samples: OpcodeSamples, scratch: Path) -> dict[str, dict[int, str]]:
    """The name of each opcode, as "FFMA", by architecture. One short call so gives every kernel's mix."""

    def name_opcodes(arch: str) -> dict[int, str]:
        instructions = samples.by_arch[arch]
        file = scratch / f"{arch}.bin"
        file.write_bytes(b"".join(instructions.values()))
        done = run_tool("nvdisasm", "--no-dataflow", "--binary", arch.replace("sm_", "SM"), file)
        names = [opcode_of(text).partition(".")[0] for _, text, _ in _LINE.findall(done.stdout) if text]
        if len(names) != len(instructions):
            return {}
        return dict(zip(instructions, names, strict=True))

    return dict(zip(samples.by_arch, in_parallel(name_opcodes, samples.by_arch), strict=True))
