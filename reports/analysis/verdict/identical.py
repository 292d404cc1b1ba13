"""The check "twins": a GPU that lags identical ones."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from warpmeter.hardware.devices import Gpu
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.analysis.verdict.health import contention, fault
from warpmeter.reports.format import counted, listed, percent

# Of the median of identical GPUs: at a steady clock, under a power cap, and over PCIe.
LEVEL, CAPPED_LEVEL, PCIE_LEVEL = 0.94, 0.88, 0.75


def _lag(row: Row, others: Sequence[Row]) -> float | None:
    """A row's speed over the others' median, if it is further below than chips and noise explain."""
    capped = row.result.library or row.meets_power_limit
    capped = capped or all("power_cap" in other.result.throttle_reasons for other in others)
    least = PCIE_LEVEL if row.bound == "host_link" else CAPPED_LEVEL if capped else LEVEL
    share = row.speed.value / statistics.median(other.speed.value for other in others)
    apart = row.speed.high < statistics.median(other.speed.low for other in others)
    return share if share < least and apart else None


def beside_identical(
    gpu: Gpu, standing: Mapping[Gpu, Mapping[str, Row | None]], is_waived: Callable[[str, str], bool]
) -> Iterator[Check]:
    """The check "twins": a GPU beside the others of its model, but for the checks waived on it."""
    others = [rows for other, rows in standing.items() if other != gpu and other.model == gpu.model]
    compared, lags, cause = False, [], ""
    for name, row in standing[gpu].items():
        theirs = filter(None, (other.get(name) for other in others))
        alike = [other for other in theirs if row and other.result.bound == row.result.bound]
        if row and alike and not is_waived(gpu.device, name):
            compared = True
            if share := _lag(row, alike):
                lags.append(f"{name} at {percent(share)}")
                slow = "clock" if alike[0].result.clock_mhz * LEVEL > row.result.clock_mhz else ""
                cause = cause or (fault(gpu, row.result) or contention(gpu, row.result) or [slow])[0]
    group = counted(len(others), "identical GPU")
    if lags:
        text = f"Lags {group}: {listed(lags)} of theirs. It is {gpu.uuid} at {gpu.pci_bus_id}."
        gist = {"measured": f"{listed(lags)} of theirs", "expected": f"level with {group}"}
        yield Check(
            "twins", gpu.device, "low", text, cause or "unexplained", waived=False, missing=False, **gist
        )
    elif compared:
        yield Check("twins", gpu.device, "as expected", f"Level with {group}.")
