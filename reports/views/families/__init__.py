"""One module for each family, which lists its `QUESTIONS`. A family without one gets a generic section."""

from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

from warpmeter.reports.analysis.rows import Rows, Unmeasured
from warpmeter.reports.render.document import Section
from warpmeter.reports.views.families._generic import generic_section
from warpmeter.reports.views.question import Question

_LEADING_FAMILIES = (
    "fma",
    "tensor",
    "sustain",
    "bandwidth",
    "latency",
    "hierarchy",
    "transfer",
    "interconnect",
    "launch",
    "divergence",
    "occupancy",
)


def in_order(families: set[str]) -> list[str]:
    """Sort families as a report shows them: first those that a datasheet speaks of, and the rest by name."""
    leading = [name for name in _LEADING_FAMILIES if name in families]
    return leading + sorted(families.difference(_LEADING_FAMILIES))


def questions(family: str) -> tuple[Question, ...]:
    """Return a family's questions. A family that has no module, such as a user's own, has none."""
    modules = {module.name for module in iter_modules(__path__)}
    if family.startswith("_") or family not in modules:
        return ()
    found: tuple[Question, ...] = import_module(f"{__name__}.{family}").QUESTIONS
    return found


def family_sections(rows: Rows) -> list[Section]:
    """Answer each family's questions. The rows that answer none get a generic section."""
    sections = []
    families = rows.groups(lambda row: row.result.family)
    for name in in_order(set(families)):
        family = families[name]
        covered: set[str] = set()
        for question in questions(name):
            with suppress(Unmeasured):
                sections.append(question.answer(family))
                if question.has_table:
                    covered.update(question.benchmarks)
        uncovered = {row.result.name for row in family} - covered
        if uncovered:
            sections.append(generic_section(name, family.where(name=tuple(uncovered))))
    return sections
