"""Reads the loops of LLVM's assembly, for x86-64 (AT&T syntax) and aarch64."""

import re
from dataclasses import dataclass

_FLOAT_OF_SUFFIX = {"h": "fp16", "s": "fp32", "d": "fp64"}


@dataclass(frozen=True)
class AsmInstruction:
    """One instruction of a CPU's machine code, in terms that hold for both architectures."""

    mnemonic: str
    operation: str = ""  # "FMA", "multiply", "add", "xor", "or", "shuffle", "branch", "call"
    dtype: str = ""  # of the operation; "int" for any integer
    register_bytes: int = 0  # of a vector operation; 0 for a scalar one
    loaded_bytes: int = 0
    stored_bytes: int = 0
    on_stack: bool = False
    target: str = ""  # the register that it writes
    sources: tuple[str, ...] = ()  # the registers that it reads


def _operation(mnemonic: str, patterns: dict[str, str]) -> str:
    """The first operation whose pattern matches; empty if none does."""
    for operation, pattern in patterns.items():
        if re.fullmatch(pattern, mnemonic):
            return operation
    return ""


_X86_OPERATIONS = {
    "FMA": r"vfn?m(add|sub)\d+[ps][hsd]|vdpbf16ps|vpdpbusd",
    "multiply": r"v?mul[ps][hsd]|v?pmulld|imull",
    "add": r"v?(add|sub)[ps][hsd]|v?p(add|sub)[dq]",
    "xor": r"v?pxor[dq]?|v?xorp[sd]|xorl",
    "or": r"v?por[dq]?|v?orp[sd]|vpternlog[dq]",
    "shuffle": r"v?(p?(shuf|unpck|blend)|perm|insert|movlhps|movhlps).*",
    "branch": r"j(?!mp).*",
    "call": r"callq?",
}
_X86_VECTOR_BYTES = {"%xmm": 16, "%ymm": 32, "%zmm": 64}
_BYTES_OF_SUFFIX = {"b": 1, "h": 2, "w": 2, "s": 4, "l": 4, "d": 8, "q": 8}


def _x86_moved_bytes(mnemonic: str, vector_bytes: int) -> int:
    """The size of the memory operand, for any instruction but one on a scalar float."""
    if widening := re.fullmatch(r"v?pmov[sz]x([bwd])([wdq])", mnemonic):
        widened_bytes = {"w": 2, "d": 4, "q": 8}[widening[2]]
        return vector_bytes * _BYTES_OF_SUFFIX[widening[1]] // widened_bytes
    if re.fullmatch(r"v?pmovdb", mnemonic):
        return vector_bytes // 4
    if re.fullmatch(r"v?mov[dq]", mnemonic):
        return 8 if mnemonic.endswith("q") else 4
    if vector_bytes:
        return vector_bytes
    # An extending move names the size of its source first, as in movzbl.
    suffix = mnemonic[4] if mnemonic.startswith(("movz", "movs")) else mnemonic[-1]
    return _BYTES_OF_SUFFIX.get(suffix, 0)


def _parse_x86(mnemonic: str, operands: list[str]) -> AsmInstruction:
    text = ",".join(operands)
    operation = _operation(mnemonic, _X86_OPERATIONS)
    vector_bytes = max((size for name, size in _X86_VECTOR_BYTES.items() if name in text), default=0)

    floating = re.fullmatch(r"(?!v?p).*([ps])([hsd])", mnemonic)
    if "bf16" in mnemonic:
        dtype = "bf16"
    elif floating:
        dtype = _FLOAT_OF_SUFFIX[floating[2]]
    else:
        dtype = "int"

    if floating and floating[1] == "s":  # a scalar, or one that is broadcast
        moved_bytes = _BYTES_OF_SUFFIX[floating[2]]
        vector_bytes = 0
    else:
        moved_bytes = _x86_moved_bytes(mnemonic, vector_bytes)

    memory = next((operand for operand in operands if "(" in operand), "")
    if mnemonic.startswith(("lea", "nop", "prefetch")):  # they only name an address
        memory = ""
    writes_nothing = re.match(r"cmp|test|v?u?comi|call", mnemonic)
    stores = bool(memory) and memory == operands[-1] and not writes_nothing
    loads = bool(memory) and not (stores and "mov" in mnemonic)

    registers = re.findall(r"%[xyz]?(\w+)", text)  # the target comes last
    reads_its_target = operation == "FMA" or (len(operands) < 3 and "mov" not in mnemonic)
    return AsmInstruction(
        mnemonic,
        operation=operation,
        dtype=dtype,
        register_bytes=vector_bytes,
        loaded_bytes=moved_bytes if loads else 0,
        stored_bytes=moved_bytes if stores else 0,
        on_stack="(%rsp" in memory,
        target=registers[-1] if registers and not stores else "",
        sources=tuple(registers if reads_its_target or stores else registers[:-1]),
    )


_ARM_OPERATIONS = {
    "FMA": r"fml[as]|fn?m(add|sub)|mla|bfdot|sdot",
    "multiply": r"f?mul",
    "add": r"f?(add|sub)",
    "xor": r"eor",
    "or": r"orr",
    "shuffle": r"ld[234]|(uzp|zip|trn)[12]|tbl",
    "branch": r"b\.\w+|[ct]bn?z",
    "call": r"blr?",
}
_ARM_REGISTER_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "v": 16}


def _arm_moved_bytes(mnemonic: str, text: str) -> int:
    """How much a load or a store moves: what its mnemonic says, or else the registers before the address."""
    if narrow := re.fullmatch(r"(?:ld|st)u?rs?([bhw])", mnemonic):
        return {"b": 1, "h": 2, "w": 4}[narrow[1]]
    before_address = text.partition("[")[0]
    kinds = re.findall(r"\b([bhswdxqv])(?:\d+|zr)", before_address)
    return sum(_ARM_REGISTER_BYTES[kind] for kind in kinds)


def _arm_registers(text: str) -> list[str]:
    """The registers in the operands, each by its full-width name: w0 is x0, and s0 is v0."""
    registers = []
    for kind, number in re.findall(r"\b([bhswdxqv])(\d+)", text):
        registers.append(f"x{number}" if kind in "wx" else f"v{number}")
    return registers


def _parse_arm(mnemonic: str, operands: list[str]) -> AsmInstruction:
    # Apple's syntax puts a vector's layout on the mnemonic, as fmla.4s, and not on the operands.
    apple_layout = ""
    if not mnemonic.startswith("b."):
        mnemonic, _, apple_layout = mnemonic.partition(".")
    text = ",".join(operands)
    first = operands[0] if operands else ""
    layout = re.search(r"\.(\d+)([bhsd])", f"{first}.{apple_layout}")

    if mnemonic == "bfdot":
        dtype = "bf16"
    elif mnemonic.startswith("f"):
        dtype = _FLOAT_OF_SUFFIX.get(layout[2] if layout else first[:1], "int")
    else:
        dtype = "int"

    operation = _operation(mnemonic, _ARM_OPERATIONS)
    if operation == "add" and dtype == "int" and not layout:
        operation = ""  # scalar integer adds only count and address

    memory = next((operand for operand in operands if operand.startswith("[")), "")
    moved_bytes = _arm_moved_bytes(mnemonic, text) if memory else 0
    stores = mnemonic.startswith("st")
    registers = _arm_registers(text)  # the target comes first
    reads_its_target = mnemonic.startswith(("fml", "mla", "bfdot", "sdot"))
    return AsmInstruction(
        mnemonic,
        operation=operation,
        dtype=dtype,
        register_bytes=int(layout[1]) * _BYTES_OF_SUFFIX[layout[2]] if layout else 0,
        loaded_bytes=moved_bytes if mnemonic.startswith("ld") else 0,
        stored_bytes=moved_bytes if stores else 0,
        on_stack=memory.startswith("[sp"),
        target=registers[0] if registers and not stores else "",
        sources=tuple(registers if reads_its_target or stores else registers[1:]),
    )


def _parse_line(line: str, arch: str) -> AsmInstruction | None:
    """The instruction on this line, if it has one."""
    on_x86 = arch == "x86_64"
    without_comment = re.split(r"#" if on_x86 else r"//|;", line)[0]
    statement = re.match(r"\s+(?:\{vex\}\s+)?([a-z][\w.]*)(.*)", without_comment)
    if not statement:
        return None
    # A comma inside brackets does not end an operand.
    pieces = re.findall(r"(?:\(.*?\)|\[.*?\]|\{.*?\}|[^,])+", statement[2])
    operands = [piece.strip() for piece in pieces if piece.strip()]
    parse = _parse_x86 if on_x86 else _parse_arm
    return parse(statement[1], operands)


def loops(assembly: str, arch: str) -> list[list[AsmInstruction]]:
    """The instructions of each loop, without those of the loops inside it.

    LLVM's comments say which loop each block is in.
    """
    by_header: dict[str, list[AsmInstruction]] = {}
    block = ""
    body: list[AsmInstruction] = []
    for line in assembly.splitlines():
        if start := re.match(r"\.?L(BB\d+_\d+):|\S+ %bb\.\d+:", line):
            block = start[1]
            body = []  # which is dropped, unless the block is in a loop
        if "Loop Header:" in line:
            body = by_header.setdefault(block, [])
        elif member := re.search(r"in Loop: Header=(\w+)", line):
            body = by_header.setdefault(member[1], [])
        if instruction := _parse_line(line, arch):
            body.append(instruction)
    return list(by_header.values())
