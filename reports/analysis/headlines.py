"""Which row stands for each headline. The tables, the verdict and the fleet all take it from here."""

from collections.abc import Iterable

from warpmeter.record import RATES, TIMES
from warpmeter.reports.analysis.rows import Row, Rows, describe

# The labels that a report opens with, and that make the roofline. Any benchmark may compete for them.
ARITHMETIC, MEMORY = "fp32", "DRAM read"


def leading(rivals: Iterable[Row]) -> Row:
    """Of those on the most threads: the fastest where the aim is a peak, and otherwise cupy's."""

    def merit(row: Row) -> tuple[object, float]:
        speed = row.speed.value if row.saturates else row.result.frontend == "cupy"
        return row.result.params.get("threads", 0), speed

    return max(rivals, key=merit)


def headlines_of(device: Rows) -> dict[str, Row]:
    """One device's, by label, with the peaks first. A benchmark without a label goes by its own name."""
    labelled = map(
        leading, device.keep(lambda row: row.result.label).groups(lambda r: r.result.label).values()
    )
    in_order = sorted(labelled, key=lambda row: (not row.saturates, (RATES + TIMES).index(row.result.unit)))
    found = {row.result.label: row for row in in_order}
    for row in device.where(headline=True, label=""):
        name = describe(row.result)
        found[f"{name} ({row.result.family}, {row.result.frontend})" if name in found else name] = row
    return found
