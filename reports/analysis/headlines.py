"""Which row stands for each headline. The tables, the verdict and the fleet all take it from here."""

from collections.abc import Iterable

from warpmeter.record import RATES, TIMES
from warpmeter.reports.analysis.rows import Row, Rows, describe

# The labels that a report opens with, and that make the roofline. Any benchmark may compete for them.
ARITHMETIC = "fp32"
MEMORY = "DRAM read"


def leading(rivals: Iterable[Row]) -> Row:
    """Pick one of the rows on the most threads: the fastest where the aim is a peak, and otherwise cupy's."""

    def rank(row: Row) -> tuple[object, float]:
        threads = row.result.params.get("threads", 0)
        if row.saturates:
            return threads, row.speed.value
        return threads, 1 if row.result.frontend == "cupy" else 0

    return max(rivals, key=rank)


def _display_order(row: Row) -> tuple[bool, int]:
    """The sort key that puts peaks first, and then goes by the unit."""
    return not row.saturates, (RATES + TIMES).index(row.result.unit)


def headlines_of(device: Rows) -> dict[str, Row]:
    """One device's headline rows by label, peaks first. A benchmark without a label goes by its own name."""
    by_label = device.keep(lambda row: row.result.label).groups(lambda row: row.result.label)
    leaders = sorted(map(leading, by_label.values()), key=_display_order)
    headlines = {row.result.label: row for row in leaders}
    for row in device.where(headline=True, label=""):
        name = describe(row.result)
        if name in headlines:
            name += f" ({row.result.family}, {row.result.frontend})"
        headlines[name] = row
    return headlines
