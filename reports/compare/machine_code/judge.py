"""The verdict on each kernel, from its resources and its instructions on both sides."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from warpmeter.machine_code.kernels import BuiltKernel
from warpmeter.machine_code.listing import Listing, opcode_of
from warpmeter.machine_code.names import template_of
from warpmeter.record import Json
from warpmeter.reports.compare.finding import AT_FAULT, Finding, Outcome, State, worst_first
from warpmeter.reports.compare.machine_code.matching import KernelPair
from warpmeter.reports.compare.settings import Settings, waiver_line
from warpmeter.reports.format import counted
from warpmeter.reports.specs.occupancy import occupancy

NO_MEASUREMENT = "This is evidence about the machine code. Nothing was run, so it is no measurement of speed."
GUESS = "several kernels have this name, so its base is a guess"
ONLY_PTX = "only its PTX is left, which cannot be judged"
# A conversion alone is no arithmetic: printf takes each float as a double.
FP64_ARITHMETIC = {"DADD", "DMUL", "DFMA", "DSETP", "DMNMX", "DMMA"}
GLOBAL_LOADS = {"LDG", "LD", "LDGSTS"}
LOAD_BITS = {"U8": 8, "S8": 8, "U16": 16, "S16": 16, "64": 64, "128": 128, "256": 256}  # by modifier; else 32
# "Many more instructions" is more than both of these.
MANY_MORE_SHARE = 0.2
MANY_MORE_COUNT = 16


@dataclass(frozen=True)
class Code:
    """One side of a kernel."""

    kernel: BuiltKernel
    mnemonics: Mapping[int, str]  # of its architecture's opcodes; empty if nvdisasm does not know that
    listing: Listing | None  # None if the two sides have the same bytes, or nvdisasm refused it

    @cached_property
    def opcodes(self) -> Counter[str]:
        """How often its listing has each opcode, with its modifiers."""
        return Counter(filter(None, map(opcode_of, self.listing or ())))

    @property
    def fp64_instructions(self) -> int:
        return sum(
            count for opcode, count in self.opcodes.items() if opcode.partition(".")[0] in FP64_ARITHMETIC
        )

    @property
    def has_tensor_instructions(self) -> bool:
        return any(opcode.partition(".")[0].endswith("MMA") for opcode in self.opcodes)

    @property
    def widest_load_bits(self) -> int:
        """Of its loads from global memory, or 0 without any."""
        widths = [0]
        for opcode in self.opcodes:
            name, *modifiers = opcode.split(".")
            if name in GLOBAL_LOADS:
                widths.append(next((LOAD_BITS[each] for each in modifiers if each in LOAD_BITS), 32))
        return max(widths)

    @property
    def occupancy(self) -> float | None:
        kernel = self.kernel
        return occupancy(kernel.arch_number, kernel.registers, kernel.shared_bytes, kernel.block_threads)

    @property
    def mix(self) -> dict[str, int] | None:
        """How many instructions have each mnemonic, the commonest first."""
        if not self.mnemonics:
            return None
        counts: Counter[str] = Counter()
        for opcode, count in self.kernel.opcodes.items():
            counts[self.mnemonics[opcode]] += count
        return dict(counts.most_common())

    def as_json(self) -> Json:
        kernel = self.kernel
        return {
            "signature": kernel.signature,
            "file": kernel.file or None,
            "registers": kernel.registers,
            "stack_bytes": kernel.stack_bytes,
            "local_bytes": kernel.local_bytes,
            "shared_bytes": kernel.shared_bytes,
            "block_threads": kernel.block_threads or None,
            "occupancy": self.occupancy,
            "instructions": kernel.instructions,
            "mix": self.mix,
        }


def _regressions(base: Code, head: Code) -> Iterator[str]:
    for memory, before, after in (
        ("stack", base.kernel.stack_bytes, head.kernel.stack_bytes),
        ("local memory", base.kernel.local_bytes, head.kernel.local_bytes),
    ):
        if after > before:
            yield f"{memory} {before:,} -> {after:,} bytes" if before else f"spills {after:,} bytes"
    if base.listing is None or head.listing is None:
        return
    if head.fp64_instructions and not base.fp64_instructions:
        yield f"{counted(head.fp64_instructions, 'fp64 instruction')} where it had none"
    if base.has_tensor_instructions and not head.has_tensor_instructions:
        yield "no longer uses the tensor cores"


def _changes(base: Code, head: Code) -> Iterator[str]:
    """What is worth saying of two sides that differ, the registers first."""
    before = base.kernel
    after = head.kernel
    if before.registers != after.registers:
        yield f"{before.registers} -> {after.registers} registers"
    yield from _regressions(base, head)
    if after.stack_bytes < before.stack_bytes:
        yield f"stack {before.stack_bytes:,} -> {after.stack_bytes:,} bytes"
    if before.shared_bytes != after.shared_bytes:
        yield f"shared memory {before.shared_bytes:,} -> {after.shared_bytes:,} bytes"
    if before.block_threads != after.block_threads:
        yield f"block size {before.block_threads or 'any'} -> {after.block_threads or 'any'}"
    if before.arch != after.arch:
        yield f"was {before.arch}"


def _concerns(base: Code, head: Code) -> Iterator[str]:
    """What may make it slower, though it fails nothing."""
    if 0 < head.widest_load_bits < base.widest_load_bits:
        yield f"narrower loads, of {head.widest_load_bits} bits in place of {base.widest_load_bits}"
    if head.fp64_instructions > base.fp64_instructions > 0:
        yield f"{base.fp64_instructions:,} -> {head.fp64_instructions:,} fp64 instructions"
    growth = head.kernel.instructions - base.kernel.instructions
    if growth > max(MANY_MORE_COUNT, MANY_MORE_SHARE * base.kernel.instructions):
        yield f"{growth / max(base.kernel.instructions, 1):.0%} more instructions"


def _occupancy_words(base: Code, head: Code) -> str:
    if base.occupancy is None or head.occupancy is None or base.occupancy == head.occupancy:
        return ""
    return f"occupancy {base.occupancy:.0%} -> {head.occupancy:.0%}"


def _has_lower_occupancy(base: Code, head: Code) -> bool:
    return (head.occupancy or 0) < (base.occupancy or 0)


def _verdict(base: Code | None, head: Code | None) -> str:
    if base is None or head is None:
        return "new" if head else "removed"
    if base.kernel.identity == head.kernel.identity:
        return "identical"
    if any(_regressions(base, head)):
        return "regressed"
    has_same_text = base.listing is not None and base.listing == head.listing
    return "identical" if has_same_text and base.kernel.resources == head.kernel.resources else "changed"


def _names(kernel: BuiltKernel) -> list[str]:
    """What the settings may call it: with or without its namespace, its template's arguments and its arch."""
    template = template_of(kernel.name)
    short = template.rpartition("::")[2]
    names = [kernel.name, template, short + kernel.name.removeprefix(template), short]
    return [kernel.signature, f"{kernel.name} ({kernel.arch})", *(f"{name}/{kernel.arch}" for name in names)]


def _is_waived(kernel: BuiltKernel, settings: Settings) -> bool:
    return settings.of(_names(kernel)).fail is False


def _described(finding: Finding, base: Code, head: Code, is_guess: bool) -> Finding:
    """Add the words to the finding of a kernel that changed."""
    instructions = f"{base.kernel.instructions:,} -> {head.kernel.instructions:,} instructions"
    if base.kernel.instructions == head.kernel.instructions:
        instructions = "the instructions differ, but their number is the same"
    changes = ", ".join(_changes(base, head)) or instructions
    concerns = list(_concerns(base, head))
    notes = [*concerns]
    if base.listing is None or head.listing is None:
        notes.append("nvdisasm cannot read it, so only its resources are compared")
    if is_guess:
        notes.append(GUESS)
    return replace(
        finding,
        cells={"machine code": changes, "occupancy": _occupancy_words(base, head)},
        cause="; ".join(notes),
        note="; ".join(filter(None, [changes, _occupancy_words(base, head), *notes])),
        is_notable=bool(concerns) or _has_lower_occupancy(base, head),
    )


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The kernels of two sides, paired and as far as needed disassembled."""

    pairs: Sequence[KernelPair]
    listings: Mapping[BuiltKernel, Listing]
    mnemonics: Mapping[str, Mapping[int, str]]  # by architecture
    only_ptx: Collection[str]  # the kernels that the head still has, but with no machine code

    def _code(self, kernel: BuiltKernel | None) -> Code | None:
        if kernel is None:
            return None
        return Code(kernel, self.mnemonics.get(kernel.arch, {}), self.listings.get(kernel))

    @cached_property
    def _readable_names(self) -> set[str]:
        """The kernels that can be disassembled for some architecture."""
        return {pair.named.name for pair in self.pairs if self.mnemonics.get(pair.named.arch)}

    def _state(self, pair: KernelPair, verdict: str) -> State | None:
        if pair.named.name in self.only_ptx:
            return State.UNCHECKED
        if verdict in ("new", "removed"):
            return None
        if verdict == "regressed":
            return State.FAILED
        is_unread = verdict == "changed" and not (pair.base in self.listings and pair.head in self.listings)
        # Code for an old GPU is excused where the same kernel is checked for a newer one.
        is_excused = not self.mnemonics.get(pair.named.arch) and pair.named.name in self._readable_names
        return State.UNCHECKED if is_unread and not is_excused else State.PASSED

    def finding(self, pair: KernelPair, settings: Settings, base_settings: Settings) -> Finding:
        kernel = pair.named
        base = self._code(pair.base)
        head = self._code(pair.head)
        verdict = _verdict(base, head)
        state = self._state(pair, verdict)
        if state in AT_FAULT and _is_waived(kernel, settings):
            state = State.WAIVED
        name = f"{kernel.name} ({kernel.arch})"
        finding = Finding(
            id=name,
            name=name,
            noun="kernel",
            verdict=verdict,
            state=state,
            is_own_waiver=state is State.WAIVED and not _is_waived(kernel, base_settings),
            cells={
                "machine code": f"{kernel.registers} registers, {kernel.instructions:,} instructions",
                "occupancy": "",
            },
            details={
                "kernel": kernel.name,
                "arch": kernel.arch,
                "is_guess": pair.is_guess,
                "base": base.as_json() if base else None,
                "head": head.as_json() if head else None,
            },
        )
        if kernel.name in self.only_ptx:
            return replace(finding, cause=ONLY_PTX, note=ONLY_PTX)
        if base and head and verdict != "identical":
            return _described(finding, base, head, pair.is_guess)
        return finding


def _name_to_waive(finding: Finding) -> str:
    name: str = finding.details["kernel"]
    if "'lambda" not in name:  # a template that launches lambdas may be every kernel of the project
        name = template_of(name)
    return name


def outcome_of(findings: Sequence[Finding], subject: str) -> Outcome:
    """The verdict on all the kernels."""
    at_fault = [finding for finding in findings if finding.state in AT_FAULT]
    return Outcome(
        findings=worst_first(findings),
        subject=subject,
        notes=[NO_MEASUREMENT],
        waiver_lines=[waiver_line(name) for name in dict.fromkeys(map(_name_to_waive, at_fault))],
    )
