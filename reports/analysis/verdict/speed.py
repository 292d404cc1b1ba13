"""The checks that hold a GPU's speed to its peaks: which result each goes by, and what it says."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from warpmeter.record import Result
from warpmeter.reports.analysis.headlines import leading
from warpmeter.reports.analysis.rows import Row, Rows, describe
from warpmeter.reports.analysis.sustained import final_dram_row, final_power_w, final_row
from warpmeter.reports.analysis.verdict.check import (
    NO_NVML,
    RUN_AGAIN,
    Check,
    failed,
    remark,
    severity,
    unchecked,
)
from warpmeter.reports.analysis.verdict.diagnosis import (
    MIN_EFFICIENCY,
    UNEXPLAINED,
    diagnose,
)
from warpmeter.reports.analysis.verdict.failures import failure_check
from warpmeter.reports.format import capitalised, number, percent, quantity
from warpmeter.reports.specs.peaks import GpuSpec

MIN_SHARE_OF_OTHER_DIRECTION = 0.85  # a copy that is slower than this gets a warning
ORDERED_LABELS = {  # that --expect requires too, each with the name of its check
    "DRAM triad": "dram",
    **dict.fromkeys(("no divergence", "32-way divergence"), "divergence"),
    **dict.fromkeys(("launch", "launch and wait"), "launch"),
    **{f"{level} latency": "latency" for level in ("shared", "L1", "L2", "DRAM")},
}


def _pick_result(rivals: Rows) -> Row:
    """Pick the result to check among those of one label, which is normally the fastest.

    Use a rate-limited instruction only if it is the only one, or misses its own ceiling.
    """
    rate_limited = rivals.keep(lambda row: row.result.bound.reach < 1)
    full_rate = rivals.keep(lambda row: row.result.bound.reach == 1)
    below_ceiling = rate_limited.keep(lambda row: row.of_ceiling.value < MIN_EFFICIENCY)
    return leading(below_ceiling or full_rate or rate_limited)


def required_labels(spec: GpuSpec, is_ordered: bool) -> dict[str, str]:
    """The headline results that a GPU with this hardware must have, each with the name of its check."""
    required = {"fp32": "fp32", "fp64": "fp64", "DRAM read": "dram"}
    if spec.rates.get("tensor_fp16"):
        required["tensor fp16"] = "tensor"
    if spec.memory != "integrated":
        required |= {"copy to device": "pcie", "copy to host": "pcie"}
    if is_ordered:
        required |= ORDERED_LABELS
        if spec.rates.get("tensor_fp8"):
            required["tensor fp8"] = "tensor"
    return required


def _label(result: Result) -> str:
    return result.label or describe(result)


def _hardware_lacks(spec: GpuSpec, result: Result) -> bool:
    """Whether the GPU lacks what this result is about. Where that is unknown, a skip says so."""
    if result.check == "tensor":
        rate = spec.rates.get(result.bound.name)
        return result.status == "skipped" if rate is None else rate == 0
    return result.check == "pcie" and spec.memory == "integrated"


def _measured_words(row: Row) -> str:
    """Write the rate, with what tells it from the other results of its check."""
    if row.bound == "host_link":
        return f"{row} in a {row.result.label}"
    if row.bound.startswith("tensor"):
        dtype = "" if row.bound == "tensor_fp16" else f" in {row.bound.removeprefix('tensor_')}"
        return f"{row}{dtype} by {row.result.params.get('kernel', row.result.name)}"
    return f"{row} in the triad" if row.result.params.get("op") == "triad" else str(row)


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


def row_check(name: str, spec: GpuSpec, row: Row) -> Check:
    """Check one row against its datasheet and its theoretical peak."""
    device = row.result.device
    measured = _measured_words(row)
    if row.bound == "host_link" and not spec.has_pcie:
        return remark(name, device, text=f"{measured}, over a link that has no pass mark.")
    if not row.has_datasheet and not row.has_peak:
        remedy = NO_NVML if row.bound == "host_link" else "Give its datasheet with --sheet."
        return unchecked(name, device, why=f"{measured}, with no datasheet or peak to go by", remedy=remedy)
    status, cause, words, pass_mark = diagnose(spec, row)
    text = f"{measured}, {_share_words(spec, row)}."
    if words:
        text += f" {capitalised(words)}."
    if status != "low":
        return Check(name, device, status=status, text=text, cause=cause)
    if row.bound == "host_link" and spec.link:
        measured += f" on {spec.link}"
    if cause != UNEXPLAINED and row.theory.clock and row.peak_clock_mhz > 0:
        measured += f" at {number(row.peak_clock_mhz)} MHz"
    if row.has_datasheet:
        pass_mark += f" (datasheet: {quantity(row.datasheet, row.result.unit)})"
    return failed(name, device, text=text, cause=cause, measured=measured, expected=pass_mark)


def _with_sustained_dram(check: Check, spec: GpuSpec, dram: Row) -> Check:
    """Add the stream through DRAM to a sustained load's check, which then fails if either of the two does."""
    if dram.invalid:
        dram_check = unchecked(check.name, check.device, why="DRAM's rate was invalid")
    else:
        dram_check = row_check(check.name, spec, dram)
    deciding = max(check, dram_check, key=severity)
    return replace(deciding, text=f"{check.text} DRAM: {dram_check.text}")


def _speed_check(name: str, spec: GpuSpec, row: Row, rows: Rows) -> Check:
    """Check a row, with what others add: a copy's other direction, and a sustained load's DRAM and power."""
    check = row_check(name, spec, row)
    if row.bound == "host_link" and check.status == "as expected":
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
    return row_check(row.result.check, spec, row).status != "as expected"


def verified_keys(spec: GpuSpec, rows: Rows) -> set[tuple[str, str]]:
    """One GPU's model, with the key of each experimental result whose output was right."""
    return {(spec.gpu.model, row.result.key) for row in rows if row.result.experimental}


def passing_keys(spec: GpuSpec, rows: Rows) -> set[tuple[str, str]]:
    """Those of `verified_keys` that were fast enough too."""
    return verified_keys(spec, rows.keep(lambda row: not is_doubted(spec, row)))


def compared_rows(spec: GpuSpec, rows: Rows) -> dict[Hashable, Row]:
    """One GPU's rows to set beside identical GPUs': each headline that the device timed, by its benchmark."""

    def is_compared(row: Row) -> bool:
        result = row.result
        return bool(result.headline or result.check) and result.timer != "host" and not result.own

    def benchmark(row: Row) -> Hashable:
        return row.result.family, describe(row.result), row.result.version, row.has_burst

    rivals = rows.keep(is_compared).groups(benchmark)
    return {name: final_row(leading(frontends), spec) for name, frontends in rivals.items()}


def _not_measured(name: str, device: str, label: str, results: Sequence[Result]) -> Check:
    """The check of a headline that has no valid row, from the `results` that should have given it."""
    for result in results:
        if result.fails:
            return failure_check(name, result)
    if not results:
        return unchecked(name, device, why=f"this run has no {label}", remedy=RUN_AGAIN)
    result = max(results, key=lambda each: each.status != "skipped")
    if result.experimental and result.status != "skipped":
        why = f"our experimental kernel for {label} did not pass on any GPU, and no other kernel measures it"
        return unchecked(name, device, why=why, remedy="That may be our bug.")
    return unchecked(name, device, why=f"{label}: {result.reason or 'the result was invalid'}")


def _slow_rivals(spec: GpuSpec, rivals: Rows) -> Iterator[Check]:
    """Warn of each way to a result that is low. Where another way is not, the hardware is not at fault."""
    for row in rivals:
        check = row_check(row.result.check, spec, row)
        if check.fails and not _hardware_lacks(spec, row.result):
            text = (
                f"{row.result.key} is slow, but another kernel does better on this GPU, so the hardware is "
                f"not at fault: {check.text}"
            )
            yield Check(check.name, check.device, status="warning", text=text, cause="software")


def _worst_first(row: Row) -> float:
    return row.of_ceiling.value if row.has_peak else row.speed.value


def speed_checks(spec: GpuSpec, results: Sequence[Result], rows: Rows) -> Iterator[Check]:
    """Check each headline of one GPU, from all its `results` and the `rows` that count among them.

    A headline that has no check only has to be measured, by either front end. It goes by its family's name.
    """
    names = required_labels(spec, is_ordered=bool(rows.run.expect))
    for result in results:
        is_wanted = (result.check or result.headline) and not _hardware_lacks(spec, result)
        if is_wanted and (not result.experimental or result.label in names):
            names[_label(result)] = result.check_name
    by_label = rows.groups(lambda row: _label(row.result))
    checked = [rivals.keep(lambda row: row.result.check) for rivals in by_label.values()]
    picked = [final_row(_pick_result(rivals), spec) for rivals in checked if rivals]
    for row in sorted(picked, key=_worst_first):
        if not _hardware_lacks(spec, row.result):
            yield _speed_check(row.result.check, spec, row, rows)
    for rivals in checked:
        if len(rivals) > 1:
            yield from _slow_rivals(spec, rivals)
    for label, name in names.items():
        wanted = [each for each in results if _label(each) == label and (each.check or each.headline)]
        if not any(row.result in wanted for row in by_label.get(label, ())):
            yield _not_measured(name, spec.gpu.device, label, wanted)
