"""Whether a machine delivers what was paid for. `docs/verdicts.md` describes each check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from warpmeter.record import Result, Run
from warpmeter.reports.analysis.links import COLLECTIVE, PEER_LINK
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.analysis.verdict.check import Check, Verdict, missing
from warpmeter.reports.analysis.verdict.counters import counter_checks
from warpmeter.reports.analysis.verdict.failures import MEMORY_TEST, error_checks, memory_checks
from warpmeter.reports.analysis.verdict.health import health_checks
from warpmeter.reports.analysis.verdict.identical import beside_identical
from warpmeter.reports.analysis.verdict.links import link_checks
from warpmeter.reports.analysis.verdict.order import Order, order_checks, parse_expectation, refuse_ambiguous
from warpmeter.reports.analysis.verdict.speed import is_doubted, rows_to_check, speed_checks
from warpmeter.reports.analysis.verdict.summary import summarise
from warpmeter.reports.analysis.verdict.waivers import check_waivers, is_waived
from warpmeter.reports.format import listed, printable
from warpmeter.reports.specs.peaks import GpuSpec

__all__ = ["Check", "Verdict", "assess", "check_waivers", "parse_expectation", "refuse_ambiguous"]


def _results_and_rows(rows: Rows, spec: GpuSpec, with_experimental: bool) -> tuple[list[Result], Rows]:
    """One GPU's results, and its valid rows.

    An experimental kernel is among them only `with_experimental`, and only if it did not fall short.
    """

    def counts(row: Row) -> bool:
        return not row.result.experimental or (with_experimental and not is_doubted(spec, row))

    valid = rows.where(device=spec.gpu.device).keep(counts)
    valid_ids = {row.result.id for row in valid}
    results = [result for result in rows.run.results if result.device == spec.gpu.device]
    return [result for result in results if not result.experimental or result.id in valid_ids], valid


def _expectation_checks(run: Run, orders: Sequence[Order]) -> Iterator[Check]:
    """Check that the node has the GPUs that `--expect` names, and that the run came to its end."""
    yield from order_checks(orders, run.gpus)
    if not run.complete:
        yield missing(
            "complete", "", text="The run was cut short.", measured="a part", expected="a whole run"
        )


def _user_datasheet_checks(rows: Rows) -> Iterator[Check]:
    """Point out a `--sheet` file that fits none of the GPUs."""
    if not rows.specs or not rows.run.sheets:
        return
    datasheets = [spec.datasheet for spec in rows.specs.values() if spec.datasheet]
    if not any("yours" in datasheet.provenance.values() for datasheet in datasheets):
        names = listed(dict.fromkeys(gpu.name for gpu in rows.run.gpus))
        text = f"No row of your datasheet file fits {names}, so it was not used."
        yield Check("sheet", "", status="unknown", text=text)


def _gpu_checks(rows: Rows, spec: GpuSpec, orders: Sequence[Order]) -> Iterator[Check]:
    """Check one GPU's speeds, its health, its counters and its memory."""
    run = rows.run
    gpu = spec.gpu
    results, valid = _results_and_rows(rows, spec, with_experimental=True)
    yield from speed_checks(spec, results, valid)

    all_results = [result for result in run.results if result.device == gpu.device]
    slice_ordered = " MIG " in gpu.name and any(order.covers(gpu.name) for order in orders)
    yield from health_checks(spec, all_results, slice_ordered)

    same_model = [other.device for other in run.gpus if other.model == gpu.model]
    identical = [run.health[device] for device in same_model if device in run.health]
    yield from counter_checks(spec, run.health.get(gpu.device), identical)
    yield from memory_checks(run, gpu.device)


def _all_checks(rows: Rows) -> list[Check]:
    run = rows.run
    orders = parse_expectation(run.expect) if run.expect else ()
    checks: list[Check] = []
    if orders:
        checks += _expectation_checks(run, orders)
    checks += _user_datasheet_checks(rows)

    # Identical GPUs are compared in proven kernels alone: an experimental one may have failed on some.
    proven_rows = {}
    for spec in rows.specs.values():
        results, valid = _results_and_rows(rows, spec, with_experimental=False)
        proven_rows[spec.gpu] = rows_to_check(spec, results, valid)
    for spec in rows.specs.values():
        checks += _gpu_checks(rows, spec, orders)
        checks += beside_identical(spec.gpu, proven_rows, partial(is_waived, run))

    checks += link_checks(rows)
    checks += error_checks(run, checks, judged_bounds=(PEER_LINK, COLLECTIVE, MEMORY_TEST))
    return checks


def assess(rows: Rows) -> Verdict:
    """Check every GPU of a run, and the node against `run.expect`. Checks in `run.waived` fail nothing."""
    checks = [
        replace(
            check,
            text=printable(check.text),
            measured=printable(check.measured),
            waived=check.fails and is_waived(rows.run, check.device, check.name),
        )
        for check in _all_checks(rows)
    ]
    return Verdict(tuple(checks), summarise(checks, rows.run))
