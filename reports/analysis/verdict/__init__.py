"""Whether a machine delivers what was paid for. `docs/verdicts.md` describes each check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from warpmeter.record import Run
from warpmeter.record.model import SHARED_CHECKS
from warpmeter.reports.analysis.links import COLLECTIVE, PEER_LINK
from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.analysis.verdict.check import Check, Outcome, Verdict, failed, remark, severity
from warpmeter.reports.analysis.verdict.counters import counter_checks
from warpmeter.reports.analysis.verdict.experimental import convictions
from warpmeter.reports.analysis.verdict.failures import error_checks
from warpmeter.reports.analysis.verdict.fleet import NO_OTHER_NODES, OtherNodes
from warpmeter.reports.analysis.verdict.health import health_checks
from warpmeter.reports.analysis.verdict.host_link import link_check
from warpmeter.reports.analysis.verdict.identical import beside_identical
from warpmeter.reports.analysis.verdict.links import link_checks
from warpmeter.reports.analysis.verdict.memory import MEMORY_TEST, memory_test_checks, size_checks
from warpmeter.reports.analysis.verdict.network import network_checks
from warpmeter.reports.analysis.verdict.order import Order, order_checks, parse_expectation, refuse_ambiguous
from warpmeter.reports.analysis.verdict.speed import compared_rows, is_doubted, speed_checks
from warpmeter.reports.analysis.verdict.summary import summarise
from warpmeter.reports.analysis.verdict.waivers import ALL_UNCHECKED, check_waivers, is_waived
from warpmeter.reports.format import listed, printable
from warpmeter.reports.specs.peaks import GpuSpec

__all__ = ["Check", "Outcome", "Verdict", "assess", "check_waivers", "parse_expectation", "refuse_ambiguous"]


def _expectation_checks(run: Run, orders: Sequence[Order]) -> Iterator[Check]:
    """Check that the node has the GPUs that `--expect` names, and that the run came to its end."""
    yield from order_checks(orders, run.gpus, run.no_gpu)
    if not run.complete:
        text = "The run was cut short."
        yield failed("complete", "", text=text, cause="cut short", measured="a part", expected="a whole run")


def _user_datasheet_checks(rows: Rows) -> Iterator[Check]:
    """Point out a `--sheet` file that fits none of the GPUs."""
    if not rows.specs or not rows.run.sheets:
        return
    datasheets = [spec.datasheet for spec in rows.specs.values() if spec.datasheet]
    if not any("yours" in datasheet.provenance.values() for datasheet in datasheets):
        names = listed(dict.fromkeys(gpu.name for gpu in rows.run.gpus))
        yield remark("sheet", "", text=f"No row of your datasheet file fits {names}, so it was not used.")


def _host_link_checks(rows: Rows, spec: GpuSpec, other_nodes: OtherNodes) -> Iterator[Check]:
    """Check the PCIe link, if a copy has loaded it. An idle link slows down."""
    if not rows.where(device=spec.gpu.device).keep(lambda row: row.result.check == "pcie"):
        return
    widths = [rows.specs[other.device].lanes for other in rows.run.identical_to(spec.gpu)]
    if check := link_check(spec, max([other_nodes.usual_width(spec.gpu), *widths])):
        yield check


def _gpu_checks(
    rows: Rows, spec: GpuSpec, orders: Sequence[Order], other_nodes: OtherNodes
) -> Iterator[Check]:
    """Check one GPU's speeds, its health, its counters and its memory."""
    run = rows.run
    gpu = spec.gpu
    results = [result for result in run.results if result.device == gpu.device]
    yield from _host_link_checks(rows, spec, other_nodes)
    yield from speed_checks(
        spec, results, rows.where(device=gpu.device).keep(lambda row: not is_doubted(spec, row))
    )
    slice_ordered = " MIG " in gpu.name and any(order.covers(gpu) for order in orders)
    yield from health_checks(spec, results, slice_ordered)
    yield from counter_checks(spec, run)
    if orders:
        yield from size_checks(spec)
    yield from memory_test_checks(run, gpu)


def _worst_of_each(checks: Iterable[Check]) -> list[Check]:
    """Keep the worst check of each name on each device, and of equally bad ones the first."""
    worst: dict[tuple[str, str], Check] = {}
    for check in checks:
        key = check.device, check.name
        worst[key] = max(worst.get(key, check), check, key=severity)
    return list(worst.values())


def _in_order(checks: Sequence[Check], run: Run) -> list[Check]:
    """Sort the checks: the order's, each GPU's with its speeds first, and then the rest of the node's."""
    devices = [gpu.device for gpu in run.gpus]

    def place(check: Check) -> tuple[int, int]:
        if not check.device:
            return (-1 if check.name in ("count", "model", "complete", "sheet") else len(devices)), 0
        name_place = SHARED_CHECKS.index(check.name) if check.name in SHARED_CHECKS else len(SHARED_CHECKS)
        return devices.index(check.device), name_place

    return sorted(checks, key=place)


def _all_checks(rows: Rows, other_nodes: OtherNodes, convicting: Sequence[Check]) -> list[Check]:
    run = rows.run
    orders = parse_expectation(run.expect) if run.expect else ()
    checks = [*convicting, *_user_datasheet_checks(rows)]
    if orders:
        checks += _expectation_checks(run, orders)
    compared = {
        spec.gpu: compared_rows(spec, rows.where(device=device)) for device, spec in rows.specs.items()
    }
    for spec in rows.specs.values():
        checks += _gpu_checks(rows, spec, orders, other_nodes)
        checks += beside_identical(spec.gpu, compared, other_nodes, partial(is_waived, run))
    checks += link_checks(rows)
    checks += network_checks(run.network, other_nodes.networks)
    checks = _worst_of_each(checks)
    checks += error_checks(run, checks, judged_bounds=(PEER_LINK, COLLECTIVE, MEMORY_TEST))
    return _in_order(checks, run)


def _as_stated(check: Check, run: Run) -> Check:
    """The check as a verdict has it: printable, with any waiver, or else the one that it would take."""
    names = [check.name, ALL_UNCHECKED] if check.is_unchecked else [check.name]
    waived = (check.fails or check.is_unchecked) and any(is_waived(run, check.device, name) for name in names)
    text = check.text
    if check.is_unchecked and run.expect and not waived:
        text += f" To accept the node without this check, pass `--waive {check.name}`."
    return replace(check, text=printable(text), measured=printable(check.measured), waived=waived)


def assess(rows: Rows, other_nodes: OtherNodes = NO_OTHER_NODES) -> Verdict:
    """Check every GPU of a run, and the node against `run.expect`. Checks in `run.waived` fail nothing."""
    convicted = {result.id: check for result, check in convictions(rows, other_nodes)}
    checks = [
        _as_stated(check, rows.run) for check in _all_checks(rows, other_nodes, list(convicted.values()))
    ]
    return Verdict(tuple(checks), summarise(checks, rows.run), convicting=frozenset(convicted))
