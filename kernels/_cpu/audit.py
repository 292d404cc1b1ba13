"""Checking what a kernel claims of its loops against their machine code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warpmeter.kernels._cpu.assembly import AsmInstruction, loops
from warpmeter.kernels._cpu.target import ITEM_BYTES
from warpmeter.workload import AuditError

LoopBody = Sequence[AsmInstruction]


@dataclass(frozen=True, kw_only=True)
class CpuClaim:
    """What one iteration of a loop does. Whatever is left out is not checked."""

    operations: Mapping[str, int] = field(default_factory=dict)  # exact counts, by `AsmInstruction.operation`
    mnemonics: Mapping[str, int] = field(default_factory=dict)  # the same, by a pattern
    dtype: str = "fp32"  # of those operations
    lanes: int = 1  # of those operations
    share: float = 0  # the least part of the loop that they make up
    chains: int | None = None  # how many of them could run at once
    loaded_bytes: int | None = None
    stored_bytes: int | None = None
    past_cache: bool = False  # every store is non-temporal
    dependent_loads: int = 0  # the longest run of loads whose address is what the last one loaded
    branches: int | None = None  # conditional ones, besides the one that closes the loop
    shuffles: bool | None = None  # whether it has any
    calls: int = 0
    may_spill: bool = False


class _ClaimPart(NamedTuple):
    """One part of a claim, held against one loop."""

    holds: bool
    phrase: str  # what is claimed
    found: object  # what the loop has


def _depth(loop: LoopBody, counted: LoopBody) -> int:
    """How many of `counted` lie on the longest path of dependences through one iteration."""
    counted_ids = {id(each) for each in counted}  # two instructions can be equal
    depth_of_register: dict[str, int] = {}
    longest = 0
    for each in loop:
        depth = max((depth_of_register.get(source, 0) for source in each.sources), default=0)
        if id(each) in counted_ids:
            depth += 1
        depth_of_register[each.target] = depth
        longest = max(longest, depth)
    return longest


def _mnemonic_parts(loop: LoopBody, claim: CpuClaim) -> Iterator[_ClaimPart]:
    for pattern, count in claim.mnemonics.items():
        found = [each.mnemonic for each in loop if re.fullmatch(pattern, each.mnemonic)]
        names = "/".join(sorted(set(found))) or pattern
        yield _ClaimPart(len(found) == count, f"{count} {names} per iteration", len(found))


def _of_claimed_type(loop: LoopBody, claim: CpuClaim) -> list[AsmInstruction]:
    """The instructions with the claim's lanes and type. Bitwise ones have any type."""
    register_bytes = claim.lanes * ITEM_BYTES[claim.dtype] if claim.lanes > 1 else 0
    dtype = "int" if "int" in claim.dtype else claim.dtype
    sized = [each for each in loop if each.register_bytes == register_bytes]
    return [each for each in sized if each.dtype == dtype or each.operation in ("xor", "or")]


def _arithmetic_parts(loop: LoopBody, claim: CpuClaim) -> Iterator[_ClaimPart]:
    form = f"{claim.lanes}-lane {claim.dtype}" if claim.lanes > 1 else f"scalar {claim.dtype}"
    typed = _of_claimed_type(loop, claim)
    counted: list[AsmInstruction] = []
    for operation, count in claim.operations.items():
        found = [each for each in typed if each.operation == operation]
        names = "/".join(sorted({each.mnemonic for each in found})) or operation
        if operation == "FMA" and not found:  # a CPU without FMA, or integers on x86
            multiplies = [each for each in typed if each.operation == "multiply"]
            adds = [each for each in typed if each.operation == "add"]
            pairs = min(len(multiplies), len(adds))
            counted += adds[:pairs]
            found = multiplies[:pairs]
            names = "multiply and add"
        counted += found
        yield _ClaimPart(len(found) == count, f"{count} {form} {names} per iteration", len(found))
    if claim.share:
        share = len(counted) / len(loop)
        stated = max(share, claim.share)
        yield _ClaimPart(share >= claim.share, f"{stated:.1%} of the loop is that arithmetic", f"{share:.1%}")
    if claim.chains is not None:
        chains = len(counted) / max(_depth(loop, counted), 1)
        phrase = f"{claim.chains} independent chains" if claim.chains > 1 else "each waits for the last"
        yield _ClaimPart(chains == claim.chains, phrase, f"{chains:g} chains")


def _memory_parts(loop: LoopBody, claim: CpuClaim) -> Iterator[_ClaimPart]:
    loads = [each for each in loop if each.loaded_bytes and not each.on_stack]
    stores = [each for each in loop if each.stored_bytes and not each.on_stack]
    if claim.loaded_bytes is not None:
        loaded_bytes = sum(each.loaded_bytes for each in loads)
        phrase = f"loads {claim.loaded_bytes} bytes per iteration"
        yield _ClaimPart(loaded_bytes == claim.loaded_bytes, phrase, loaded_bytes)
    if claim.stored_bytes is not None:
        stored_bytes = sum(each.stored_bytes for each in stores)
        phrase = f"stores {claim.stored_bytes} bytes per iteration"
        yield _ClaimPart(stored_bytes == claim.stored_bytes, phrase, stored_bytes)
    if claim.past_cache:
        others = sum("movnt" not in each.mnemonic and each.mnemonic != "stnp" for each in stores)
        yield _ClaimPart(others == 0, "every store is non-temporal", f"{others} others")
    if claim.dependent_loads:
        depth = _depth(loop, loads)
        yield _ClaimPart(
            depth == claim.dependent_loads, f"dependent loads {claim.dependent_loads} deep", depth
        )


def _overhead_parts(loop: LoopBody, claim: CpuClaim) -> Iterator[_ClaimPart]:
    """The parts about branches, shuffles, calls and spills."""
    branches = sum(each.operation == "branch" for each in loop) - 1
    if claim.branches == 0:
        yield _ClaimPart(branches == 0, "no branch inside the loop", branches)
    elif claim.branches is not None:
        # Each body of a real branch may get its own copy of the loop's closing test.
        yield _ClaimPart(branches >= claim.branches, "a branch inside the loop", branches)
    if claim.shuffles is not None:
        shuffles = sum(each.operation == "shuffle" for each in loop)
        phrase = "shuffles" if claim.shuffles else "no shuffles"
        yield _ClaimPart(bool(shuffles) == claim.shuffles, phrase, shuffles)
    calls = sum(each.operation == "call" for each in loop)
    if calls or claim.calls:
        yield _ClaimPart(calls == claim.calls, f"calls per iteration: {claim.calls}", calls)
    if not claim.may_spill:
        spills = sum(each.on_stack for each in loop)
        yield _ClaimPart(spills == 0, "no spills", spills)


def _parts(loop: LoopBody, claim: CpuClaim) -> list[_ClaimPart]:
    return [
        *_mnemonic_parts(loop, claim),
        *_arithmetic_parts(loop, claim),
        *_memory_parts(loop, claim),
        *_overhead_parts(loop, claim),
    ]


def _faults(loop: LoopBody, claim: CpuClaim) -> list[str]:
    """The parts of the claim that this loop does not bear out."""
    return [f"{part.phrase} (found: {part.found})" for part in _parts(loop, claim) if not part.holds]


def audit(assembly: str, arch: str, claims: Sequence[CpuClaim]) -> list[str]:
    """Match each claim with a loop of its own, and return the claims as phrases. Raises `AuditError`."""
    unclaimed = sorted(loops(assembly, arch), key=len, reverse=True)
    if not claims:
        if unclaimed:
            raise AuditError("claimed no loop, but found one")
        return ["no loop"]
    phrases = []
    for claim in claims:
        if not unclaimed:
            raise AuditError("a claimed loop is not in the machine code")
        faults = [_faults(loop, claim) for loop in unclaimed]
        fewest_faults = min(faults, key=len)
        if fewest_faults:
            raise AuditError(f"the machine code does not show {'; '.join(fewest_faults)}")
        matched = unclaimed.pop(faults.index([]))
        phrases += [part.phrase for part in _parts(matched, claim)]
    return list(dict.fromkeys(phrases))
