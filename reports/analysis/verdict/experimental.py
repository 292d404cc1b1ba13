"""When an experimental kernel counts against a GPU: where an identical one passes it, the bug is not ours."""

from collections.abc import Iterator
from dataclasses import replace

from warpmeter.record import Result
from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.analysis.verdict.failures import failure_check
from warpmeter.reports.analysis.verdict.fleet import OtherNodes
from warpmeter.reports.analysis.verdict.speed import passing_keys, row_check, verified_keys

PASSES_ELSEWHERE = "The same kernel passes on an identical GPU."


def _problem(result: Result, rows: Rows) -> Check | None:
    """The failed check of a result that went wrong or fell short, if it did."""
    name = result.check_name
    if result.status == "failed":
        return failure_check(name, result)
    for row in rows.keep(lambda row: result.check and row.result is result):
        check = row_check(name, rows.specs[result.device], row)
        if check.fails:
            return check
    return None


def convictions(rows: Rows, other_nodes: OtherNodes) -> Iterator[tuple[Result, Check]]:
    """Each experimental result that fails its GPU, with its check."""
    verified = set(other_nodes.fleet.verified)
    passing = set(other_nodes.fleet.passing)
    for device, spec in rows.specs.items():
        verified |= verified_keys(spec, rows.where(device=device))
        passing |= passing_keys(spec, rows.where(device=device))
    for result in rows.run.results:
        gpu = rows.run.gpu(result.device)
        # A right output elsewhere tells against a wrong one, however slow our kernel was there.
        sound = verified if result.status == "failed" else passing
        if not result.experimental or not gpu or (gpu.model, result.key) not in sound:
            continue
        if check := _problem(result, rows):
            yield result, replace(check, text=f"{check.text} {PASSES_ELSEWHERE}")
