"""The checks of benchmarks that went wrong."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from warpmeter.record import Result, Run
from warpmeter.record.model import WRONG_OUTPUT
from warpmeter.reports.analysis.verdict.check import Check, failed
from warpmeter.reports.format import counted


def failure_check(name: str, result: Result) -> Check:
    """The check of one benchmark that gave a wrong output, crashed or hung."""
    is_wrong = WRONG_OUTPUT in result.flags
    reason = result.reason.removeprefix("WrongOutput: ").rstrip(".")
    return failed(
        name,
        result.device,
        text=f"{result.key} {'gave a wrong output' if is_wrong else 'failed'}: {reason}.",
        cause="wrong output" if is_wrong else "failed",
        measured=reason,
        expected="the right output" if is_wrong else "a result",
    )


def _errors_check(device: str, results: Sequence[Result]) -> Check:
    """The check of several failed benchmarks, which names a wrong output before any other."""
    worst = max(results, key=lambda result: WRONG_OUTPUT in result.flags)
    check = failure_check("errors", worst)
    text = check.text
    if len(results) > 1:
        text += f" In all, {counted(len(results), 'benchmark')} failed."
    return replace(check, device=device, text=text, measured=f"{worst.key}: {check.measured}")


def error_checks(run: Run, checks: Sequence[Check], judged_bounds: Collection[str]) -> list[Check]:
    """Make a check for each device with a failed benchmark that no failure among `checks` names.

    An example is one front end's wrong output. Benchmarks with one of `judged_bounds` are left out, since
    they have checks of their own.
    """
    if not run.expect:
        return []
    failing = {(check.device, check.name) for check in checks if check.cause in ("wrong output", "failed")}
    failed_by_device: dict[str, list[Result]] = {}
    for result in run.results:
        is_named = (result.device, result.check_name) in failing
        if result.fails and not is_named and result.bound.name not in judged_bounds:
            device = "" if result.device == "cpu" else result.device  # the CPU's failures are the node's
            failed_by_device.setdefault(device, []).append(result)
    return [_errors_check(device, results) for device, results in failed_by_device.items()]
