"""Finding each kernel's counterpart on the other side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from warpmeter.machine_code.kernels import BuiltKernel
from warpmeter.machine_code.names import with_plain_lambdas

Key = Callable[[BuiltKernel], Hashable]


def _declaration(kernel: BuiltKernel) -> str:
    return with_plain_lambdas(kernel.signature)


def _place(kernel: BuiltKernel) -> Hashable:
    """A C++ kernel's declaration and file. Any other is left to its code, as its name says too little."""
    if kernel.signature == kernel.name or "'lambda" in kernel.signature:
        return kernel
    return kernel.signature, kernel.arch, kernel.file


# Kernels of one name are paired by these keys in turn. With True, the key holds the code. With False, it
# must fit one kernel alone on each side.
KEYS: tuple[tuple[Key, bool], ...] = (
    (lambda kernel: (kernel.identity, _declaration(kernel), kernel.file), True),
    (_place, False),  # so that an old copy in another file does not stand in for it
    (lambda kernel: (kernel.identity, _declaration(kernel)), True),
    (lambda kernel: kernel.identity, True),
    (lambda kernel: (_declaration(kernel), kernel.arch, kernel.file), False),
    (lambda kernel: (_declaration(kernel), kernel.arch), False),
    (lambda kernel: (kernel.arch, kernel.file), False),
)


class KernelPair(NamedTuple):
    """A kernel on both sides, or on only one."""

    base: BuiltKernel | None
    head: BuiltKernel | None
    is_guess: bool = False

    @property
    def kernels(self) -> list[BuiltKernel]:
        return [kernel for kernel in (self.base, self.head) if kernel]

    @property
    def named(self) -> BuiltKernel:
        return self.kernels[-1]

    @property
    def differs(self) -> bool:
        """Whether both sides have it, and not with the same bytes and resources."""
        return bool(self.base and self.head and self.base.identity != self.head.identity)


def _grouped(kernels: Iterable[BuiltKernel], key: Key) -> defaultdict[Hashable, list[BuiltKernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return groups


def _distance(base: BuiltKernel, head: BuiltKernel) -> float:
    """How unlike two kernels are: up to 2 for their instructions, and more for how they are launched."""
    opcodes = base.opcodes.keys() | head.opcodes.keys()
    unshared = sum(abs(base.opcodes.get(opcode, 0) - head.opcodes.get(opcode, 0)) for opcode in opcodes)
    distance = (
        2
        * max(unshared, abs(base.instructions - head.instructions))
        / (base.instructions + head.instructions + 1)
    )
    for name, weight in (
        ("signature", 1),
        ("arch", 1),
        ("block_threads", 1),
        ("parameter_count", 0.5),
        ("shared_bytes", 0.25),
    ):
        if getattr(base, name) != getattr(head, name):
            distance += weight
    return distance


def _most_alike(
    bases: Sequence[BuiltKernel], heads: Sequence[BuiltKernel]
) -> list[tuple[BuiltKernel, BuiltKernel]]:
    """Pair as many as there are on the smaller side, with the least distance in all."""
    if not bases or not heads:
        return []
    if len(bases) == len(heads) == 1:
        return [(bases[0], heads[0])]
    from scipy.optimize import linear_sum_assignment  # which is slow to import

    rows, columns = linear_sum_assignment([[_distance(base, head) for head in heads] for base in bases])
    return [(bases[row], heads[column]) for row, column in zip(rows, columns, strict=True)]


def _count_distinct(kernels: Iterable[BuiltKernel]) -> int:
    """Count the kernels, taking an object's and its library's copy of one for the same."""
    return len({(kernel.signature, kernel.identity) for kernel in kernels})


def _worth_a_guess(
    kernels: Sequence[BuiltKernel], others: Sequence[BuiltKernel], paired: set[BuiltKernel]
) -> list[BuiltKernel]:
    """The kernels still unpaired. A further copy of a paired one needs its own declaration among `others`."""
    paired_codes = {kernel.identity for kernel in kernels if kernel in paired}
    declarations = {_declaration(other) for other in others if other not in paired}
    unpaired = [kernel for kernel in kernels if kernel not in paired]
    return [
        each for each in unpaired if each.identity not in paired_codes or _declaration(each) in declarations
    ]


def _without_unlinked_copies(*sides: Sequence[BuiltKernel]) -> list[list[BuiltKernel]]:
    """Each side's kernels of one name. Of one that both have linked, only that code counts, since it runs."""
    linked = set.intersection(*({_declaration(each) for each in side if each.is_linked} for side in sides))
    return [[each for each in side if each.is_linked or _declaration(each) not in linked] for side in sides]


def _pairs_of_one_name(bases: Sequence[BuiltKernel], heads: Sequence[BuiltKernel]) -> Iterator[KernelPair]:
    paired: set[BuiltKernel] = set()

    def left(kernels: Iterable[BuiltKernel]) -> list[BuiltKernel]:
        return [kernel for kernel in kernels if kernel not in paired]

    for key, holds_code in KEYS:
        heads_by_key = _grouped(heads, key)
        for value, its_bases in _grouped(bases, key).items():
            its_heads = heads_by_key[value]
            if holds_code or _count_distinct(its_bases) == _count_distinct(its_heads) == 1:
                for base, head in zip(left(its_bases), left(its_heads), strict=False):
                    paired |= {base, head}
                    yield KernelPair(base, head)
    is_guess = max(_count_distinct(bases), _count_distinct(heads)) > 1
    for base, head in _most_alike(_worth_a_guess(bases, heads, paired), _worth_a_guess(heads, bases, paired)):
        paired |= {base, head}
        yield KernelPair(base, head, is_guess)
    # A further copy of a kernel that is accounted for is neither new nor removed.
    base_codes = {kernel.identity for kernel in bases if kernel in paired}
    head_codes = {kernel.identity for kernel in heads if kernel in paired}
    yield from (KernelPair(base, None) for base in left(bases) if base.identity not in base_codes)
    yield from (KernelPair(None, head) for head in left(heads) if head.identity not in head_codes)


def match_kernels(bases: Iterable[BuiltKernel], heads: Iterable[BuiltKernel]) -> list[KernelPair]:
    """Pair the kernels by name and architecture. A pair that several files have comes once.

    sm_90 and sm_90a count as one architecture, so that a kernel is followed from the one to the other.
    """

    def name_and_arch(kernel: BuiltKernel) -> Hashable:
        return with_plain_lambdas(kernel.name), kernel.arch_number

    bases_by_name = _grouped(bases, name_and_arch)
    heads_by_name = _grouped(heads, name_and_arch)
    distinct: dict[Hashable, KernelPair] = {}
    for name in dict.fromkeys([*heads_by_name, *bases_by_name]):
        for pair in _pairs_of_one_name(*_without_unlinked_copies(bases_by_name[name], heads_by_name[name])):
            codes = (kernel.identity if kernel else None for kernel in (pair.base, pair.head))
            distinct.setdefault((pair.named.signature, *codes), pair)
    return list(distinct.values())
