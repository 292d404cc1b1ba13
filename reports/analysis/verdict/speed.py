"""The checks that hold a GPU's speed to its peaks: which result each goes by, and what it says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from warpmeter.record import Result
from warpmeter.reports.analysis.headlines import leading
from warpmeter.reports.analysis.rows import Row, Rows, describe
from warpmeter.reports.analysis.sustained import final_dram_row, final_power_w, final_row
from warpmeter.reports.analysis.verdict.check import Check, unmeasured
from warpmeter.reports.analysis.verdict.diagnosis import (
    MIN_EFFICIENCY,
    MIN_LIBRARY_SHARE,
    MIN_TRANSFER_SHARE,
    NARROW_LINK,
    UNEXPLAINED,
    diagnose,
    least_efficiency,
)
from warpmeter.reports.format import capitalised, number, percent, quantity
from warpmeter.reports.specs.peaks import GpuSpec

MIN_SHARE_OF_OTHER_DIRECTION = 0.85  # a copy that is slower than this gets a warning


def _pick_result(rivals: Rows) -> Row:
    """Pick the result to check among those of one label, which is normally the fastest.

    Use a rate-limited instruction only if it is the only one, or misses its own ceiling.
    """
    rate_limited = rivals.keep(lambda row: row.result.bound.reach < 1)
    full_rate = rivals.keep(lambda row: row.result.bound.reach == 1)
    below_ceiling = rate_limited.keep(lambda row: row.of_ceiling.value < MIN_EFFICIENCY)
    return leading(below_ceiling or full_rate or rate_limited)


def _required_label_counts(spec: GpuSpec) -> dict[str, int]:
    """The checks that a GPU with this hardware must have, each with how many labels it takes."""
    required = {"fp32": 1, "fp64": 1, "dram": 1}
    if spec.rates.get("tensor_fp16"):
        required["tensor"] = 1
    if spec.memory != "integrated":
        required["pcie"] = 2  # a link has two directions
    return required


def _hardware_lacks(spec: GpuSpec, result: Result) -> bool:
    """Whether the GPU lacks what this result's check is about. Where that is unknown, a skip says so."""
    if result.check == "tensor":
        rate = spec.rates.get("tensor_fp16")
        return result.status == "skipped" if rate is None else rate == 0
    return result.check == "pcie" and spec.memory == "integrated"


def _worst_row(spec: GpuSpec, rows: Rows, check_name: str, label_count: int) -> Row | None:
    """Of one check's labels, the result that does worst. None if fewer than `label_count` were measured."""
    by_label = rows.keep(lambda row: row.result.check == check_name).groups(lambda row: row.result.label)
    if len(by_label) < label_count:
        return None
    picked = [final_row(_pick_result(rivals), spec) for rivals in by_label.values()]
    return min(picked, key=lambda row: row.of_ceiling.value if row.has_peak else row.speed.value)


def rows_to_check(spec: GpuSpec, results: Sequence[Result], rows: Rows) -> dict[str, Row | None]:
    """The row that each check of this GPU goes by: its worst headline, or None if one is unmeasured."""
    required = _required_label_counts(spec)
    labels_of: dict[str, set[str]] = {name: set() for name in required}
    for result in results:
        if result.check and not _hardware_lacks(spec, result):
            labels_of.setdefault(result.check, set()).add(result.label)
    return {
        name: _worst_row(spec, rows, name, label_count=max(len(labels), required.get(name, 1)))
        for name, labels in labels_of.items()
    }


def _measured_words(row: Row) -> str:
    """Write the rate, with the direction of a copy or the kernel that drove the tensor cores."""
    if row.bound == "host_link":
        return f"{row} in a {row.result.label}"
    if row.bound.startswith("tensor"):
        return f"{row} by {row.result.params.get('kernel', row.result.name)}"
    return str(row)


def _ceiling_words(spec: GpuSpec, row: Row) -> str:
    """Name what `row.of_ceiling` is a share of."""
    if row.result.bound.reach < 1:
        return "what that instruction can give"
    if row.bound == "host_link":
        return str(spec.link or spec.best_link)
    return "the peak at its clock" if row.theory.clock else "the peak"


def _share_words(spec: GpuSpec, row: Row) -> str:
    """Write the row's shares of its datasheet and of its peak. A library gets only the first that it has."""
    shares = []
    if row.has_datasheet:
        stated = quantity(row.datasheet, row.result.unit)
        shares.append(f"{percent(row.of_datasheet.value)} of {row.whose_datasheet} {stated}")
    if row.has_peak and not (row.has_datasheet and row.result.library):
        shares.append(f"{percent(row.of_ceiling.value)} of {_ceiling_words(spec, row)}")
    return " and ".join(shares)


def _expected_words(spec: GpuSpec, row: Row, cause: str) -> str:
    """Write what a low result should have been."""
    unit = row.result.unit
    if cause == NARROW_LINK:
        return str(spec.best_link)
    if row.bound == "host_link":
        return f"{quantity(MIN_TRANSFER_SHARE * row.peak, unit)} or more"
    if row.has_datasheet:
        return f"{quantity(row.datasheet, unit)} by the datasheet"
    share = MIN_LIBRARY_SHARE if row.result.library else least_efficiency(spec, row) * row.result.bound.reach
    return f"{quantity(share * row.theory.per_mhz * row.theory.driver_clock_mhz, unit)} or more"


def _row_check(name: str, spec: GpuSpec, row: Row) -> Check:
    """Check one row against its datasheet and its theoretical peak."""
    device = row.result.device
    measured = _measured_words(row)
    if not row.has_datasheet and not row.has_peak:
        return Check(name, device, status="unknown", text=f"{measured}, with no datasheet or peak to go by.")
    status, cause, words = diagnose(spec, row)
    text = f"{measured}, {_share_words(spec, row)}."
    if words:
        text += f" {capitalised(words)}."
    if status != "low":
        return Check(name, device, status=status, text=text, cause=cause)
    if row.bound == "host_link" and spec.link:
        measured += f" on {spec.link}"
    if cause != UNEXPLAINED and row.peak_clock_mhz > 0:
        measured += f" at {number(row.peak_clock_mhz)} MHz"
    expected = _expected_words(spec, row, cause)
    return Check(name, device, status=status, text=text, cause=cause, measured=measured, expected=expected)


def _with_sustained_dram(check: Check, spec: GpuSpec, dram: Row) -> Check:
    """Add the stream through DRAM to a sustained load's check, which then fails if either of the two does."""
    if dram.invalid:
        dram_check = unmeasured(check.name, check.device, why="DRAM's rate was invalid")
    else:
        dram_check = _row_check(check.name, spec, dram)
    deciding = dram_check if dram_check.fails and not check.fails else check
    return replace(deciding, text=f"{check.text} DRAM: {dram_check.text}")


def _speed_check(name: str, spec: GpuSpec, row: Row, rows: Rows) -> Check:
    """Check a row, with what others add: a copy's other direction, and a sustained load's DRAM and power."""
    check = _row_check(name, spec, row)
    if row.bound == "host_link" and check.status != "low":
        fastest = leading(rows.keep(lambda other: other.result.check == name))
        share = row.estimate.high / fastest.estimate.low
        if share < MIN_SHARE_OF_OTHER_DIRECTION:
            text = f"{check.text} That is only {percent(share)} of the {fastest} in a {fastest.result.label}."
            return replace(check, status="warning", text=text, cause="uneven")
    if dram := final_dram_row(row, spec):
        check = _with_sustained_dram(check, spec, dram)
    power_w = final_power_w(row)
    limit_w = spec.gpu.board.power_limit_w
    if power_w and limit_w:
        text = f"{check.text} It drew {number(power_w)} W of its limit of {number(limit_w)} W."
        check = replace(check, text=text)
    return check


def is_doubted(spec: GpuSpec, row: Row) -> bool:
    """Whether an experimental kernel fell short. It may be our fault, so the verdict does without it."""
    if not row.result.experimental or not row.result.check:
        return False
    return _row_check(row.result.check, spec, row).status != "as expected"


def _why_unmeasured(
    results: Sequence[Result], rows: Rows, checked: Mapping[str, Row | None]
) -> dict[str, str]:
    """The reason for each check that lacks a result, by the check's name.

    A headline that has no check only has to be measured, by either front end. It goes by its family's name.
    """
    valid_ids = {row.result.id for row in rows}
    measured = {(row.result.family, describe(row.result)) for row in rows}
    reasons = {name: "this run left it out" for name, row in checked.items() if row is None}
    for result in reversed(results):  # so that the reason of the first is the one that stays
        if result.id in valid_ids:
            continue
        reason = result.reason or "the result was invalid"
        if result.check in reasons:
            reasons[result.check] = reason
        elif result.headline and not result.check and (result.family, describe(result)) not in measured:
            reasons[result.family] = reason
    return reasons


def speed_checks(spec: GpuSpec, results: Sequence[Result], rows: Rows) -> Iterator[Check]:
    """Check each speed of one GPU, from all its `results` and the valid `rows` among them."""
    checked = rows_to_check(spec, results, rows)
    for name, row in checked.items():
        if row is not None:
            yield _speed_check(name, spec, row, rows)
    for name, reason in _why_unmeasured(results, rows, checked).items():
        yield unmeasured(name, spec.gpu.device, why=reason)
