"""What a kernel can claim of its machine code."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

from warpmeter.kernels._cuda.sass import Code, Instruction, count, loops
from warpmeter.workload import AuditError


class Claim(Protocol):
    """A statement about a kernel's machine code."""

    def prove(self, code: Code) -> str:
        """Return a phrase for what the code was shown to do, or raise `AuditError`."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AuditError(message)


def _only_loop(code: Code, opcode: str) -> slice:
    """The span of the loop around `opcode`, which must be the only one."""
    found = loops(code, opcode)
    _require(len(found) == 1, f"{len(found)} loops hold {opcode}, not 1")
    return found[0]


def _stall_cycles(code: Code) -> int:
    return sum(instruction.stall for instruction in code)


def _does_work(instruction: Instruction) -> bool:
    """Whether this is neither a NOP nor under a predicate that is never true."""
    return instruction.opcode != "NOP" and instruction.predicate not in ("@!UPT", "@!PT")


def _reads_clock(code: Code) -> bool:
    return any("SR_CLOCKLO" in instruction.operands for instruction in code)


@dataclass(frozen=True)
class Loop:
    """Claims `bodies` loops, each with exactly `per_iteration` of `opcode`.

    Those make up at least `share` of the loop's instructions.
    """

    opcode: str
    per_iteration: int
    share: float = 0.0
    bodies: int = 1

    def prove(self, code: Code) -> str:
        found = [code[span] for span in loops(code, self.opcode)]
        _require(len(found) == self.bodies, f"{len(found)} loops hold {self.opcode}, not {self.bodies}")
        for body in found:
            number = count(body, self.opcode)
            _require(
                number == self.per_iteration,
                f"a loop has {number} {self.opcode} per iteration, not {self.per_iteration}",
            )
        # A NOP only spaces out a slow unit's instructions, as sm_120 does between DFMAs.
        share = min(self.per_iteration / (len(body) - count(body, "NOP")) for body in found)
        _require(share >= self.share, f"{self.opcode} is {share:.1%} of its loop, under {self.share:.1%}")
        where = "the loop" if self.bodies == 1 else f"each of {self.bodies} separate loops"
        return f"{self.per_iteration} {self.opcode} per iteration, {share:.1%} of {where}"


@dataclass(frozen=True)
class Steps:
    """Claims `bodies` loops of `steps` each, where a step holds `per_step` of `opcode`.

    A loop's counter may add one more of them.
    """

    opcode: str
    steps: int
    per_step: int
    bodies: int

    def prove(self, code: Code) -> str:
        counts = [count(code[span], self.opcode) for span in loops(code, self.opcode)]
        _require(len(counts) == self.bodies, f"{len(counts)} loops hold {self.opcode}, not {self.bodies}")
        wanted = self.steps * self.per_step
        _require(set(counts) <= {wanted, wanted + 1}, f"the loops have {counts} {self.opcode}, not {wanted}")
        return f"{self.steps} steps per iteration, each {self.facts(code)['sass']}"

    def facts(self, code: Code) -> dict[str, Any]:
        """Evidence on one step: the instructions that it became, and its cycles if the stall counts fix them.

        It is read from the loop with one chain, which is the one that stalls most.
        """
        body = max((code[span] for span in loops(code, self.opcode)), key=_stall_cycles)
        executed = Counter(each.opcode for each in body if _does_work(each))
        terms = []
        for opcode, number in executed.most_common():
            per_step = round(2 * number / self.steps) / 2  # to the nearest half
            if per_step == 1:
                terms.append(opcode)
            elif per_step:
                terms.append(f"{per_step:g} {opcode}")
        facts: dict[str, Any] = {
            "sass": " + ".join(terms),
            "sass_count": round(executed.total() / self.steps),
        }
        if facts["sass_count"] == 1 and len(terms) == 2:
            facts["alternates"] = True
        if not any(each.waits or each.matches("BAR|MEMBAR|CALL") for each in body):
            facts["scheduled_cycles"] = round(_stall_cycles(body) / self.steps, 1)
        return facts


@dataclass(frozen=True)
class Has:
    """Claims at least this many of `opcode`, anywhere."""

    opcode: str
    at_least: int = 1

    def prove(self, code: Code) -> str:
        number = count(code, self.opcode)
        _require(number >= self.at_least, f"{number} {self.opcode}, not {self.at_least} or more")
        return f"{number} {self.opcode}"


@dataclass(frozen=True)
class Branches:
    """Claims that the loop around `opcode` has, or has not, a branch besides the one that closes it."""

    opcode: str
    wanted: bool

    def prove(self, code: Code) -> str:
        inner = count(code[_only_loop(code, self.opcode)][:-1], "BRA|BRX")
        _require(bool(inner) == self.wanted, f"{inner} branches inside the loop")
        return "a real branch inside the loop" if inner else "no branch inside the loop"


@dataclass(frozen=True)
class Predicated:
    """Claims how many of the loop's `opcode` carry a predicate."""

    opcode: str
    wanted: int

    def prove(self, code: Code) -> str:
        body = code[_only_loop(code, self.opcode)]
        number = count([each for each in body if each.predicate], self.opcode)
        _require(number == self.wanted, f"{number} {self.opcode} are predicated, not {self.wanted}")
        return f"{number} {self.opcode} predicated"


@dataclass(frozen=True)
class Clocked:
    """Claims that the cycle counter is read before and after the loop around `opcode`, and not in it."""

    opcode: str

    def prove(self, code: Code) -> str:
        span = _only_loop(code, self.opcode)
        before = _reads_clock(code[: span.start])
        inside = _reads_clock(code[span])
        after = _reads_clock(code[span.stop :])
        _require(before and after and not inside, "the clock is not read around the loop")
        return "clock reads around the loop"


@dataclass(frozen=True)
class Pipelined:
    """Claims that the loop's warpgroup products are one group, and that it never waits for all to end.

    Where ptxas doubts that this is safe, it waits after each product, and only remarks on it in its log.
    """

    opcode: str

    def prove(self, code: Code) -> str:
        body = code[_only_loop(code, self.opcode)]
        groups = sum("GMMA" in i.opcode and "gsb0" in i.operands for i in body)
        drains = sum(i.matches("WARPGROUP.DEPBAR") and i.operands.endswith("0x0") for i in body)
        _require(groups == 1 and not drains, f"serialized, with {groups} groups and {drains} full waits")
        return "one group per iteration, always in flight"


@dataclass(frozen=True)
class NoSpills:
    """Claims that no value goes to local memory. Every kernel is held to this."""

    def prove(self, code: Code) -> str:
        _require(not count(code, "LDL|STL"), "values spill to local memory")
        return "no spills"
