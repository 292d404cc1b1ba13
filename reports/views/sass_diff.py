"""A diff of two listings of a kernel, in which renamed registers and moved addresses are no change."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from warpmeter.machine_code.listing import Listing

CONTEXT_LINES = 3
MOST_LINES_FOR_EXACT_MATCHING = 2000  # beyond these, difflib does not anchor on lines that are common
_NUMBERED = re.compile(r"(\b(?:U?R|U?P|S?B)|\.L)\d+\b")  # a register, a predicate, a barrier or a label
NOTHING_ELSE = "The instructions differ at most in the numbers of their registers."


def _masked(listing: Listing) -> list[str]:
    return [_NUMBERED.sub(r"\1", line) for line in listing]


def _indented(line: str) -> str:
    return line if line.endswith(":") else f"    {line}"


def _hunks(base: Listing, head: Listing) -> Iterator[str]:
    is_long = len(head) > MOST_LINES_FOR_EXACT_MATCHING
    matcher = SequenceMatcher(None, _masked(base), _masked(head), autojunk=is_long)
    for group in matcher.get_grouped_opcodes(CONTEXT_LINES):
        _, base_start, _, head_start, _ = group[0]
        _, _, base_stop, _, head_stop = group[-1]
        yield f"@@ -{base_start + 1},{base_stop - base_start} +{head_start + 1},{head_stop - head_start} @@"
        for tag, base_from, base_to, head_from, head_to in group:
            if tag == "equal":
                yield from (f" {_indented(line)}" for line in head[head_from:head_to])
            else:
                yield from (f"-{_indented(line)}" for line in base[base_from:base_to])
                yield from (f"+{_indented(line)}" for line in head[head_from:head_to])


def sass_diff(name: str, summary: str, base: Listing, head: Listing) -> str:
    """A unified diff under a line of summary. The lines of context have the head's registers."""
    hunks = list(_hunks(base, head)) or [NOTHING_ELSE]
    return "\n".join([summary, f"--- base: {name}", f"+++ head: {name}", *hunks, ""])
