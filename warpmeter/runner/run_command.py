"""What `warpmeter run` does: measure, judge against any history, report, and choose the exit status."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from warpmeter.errors import InputError
from warpmeter.record import Run
from warpmeter.runner.choices import RunOptions
from warpmeter.runner.session import claim_folder, measure, remeasure
from warpmeter.runner.survey import survey

if TYPE_CHECKING:
    from warpmeter.reports.analysis import Analysis


def _acceptance_status(analysis: "Analysis") -> int:
    """Give the exit status of --expect, and name the checks that stand in the way of 0."""
    for check in analysis.verdict.checks:
        if check.fails:
            print(f"Not accepted: {check.device or 'node'} {check.name}: {check.text}")
        elif check.is_unchecked:
            print(f"{check.device or 'node'} {check.name}: {check.text}")
    return analysis.verdict.outcome.value


def _exit_status(run: Run, analysis: "Analysis", gate_status: int, require_gpu: bool) -> int:
    """Give the exit status. A failure (1) outranks what is unchecked (2)."""
    if run.expect:
        status = _acceptance_status(analysis)
    else:
        status = 1 if any(result.fails for result in run.results) else 0
    if status == 1 or not run.complete:
        return 1
    on_gpu = [result for result in run.results if result.device != "cpu"]
    if require_gpu and not any(result.status == "ok" for result in on_gpu):
        cause = on_gpu[0].reason if on_gpu else "every benchmark ran on the CPU"
        raise InputError(f"a GPU is required, and nothing was measured on it: {cause}")
    return gate_status or status


def measure_and_report(
    options: RunOptions, out: Path | None, history: Path | None, *, record: bool, junit: Path | None = None
) -> int:
    """Make a run and its report, and give the exit status. With `record`, the run joins the `history`."""
    # The reports are slow to import, so they come after each step that can refuse a mistake.
    plan = survey(options)
    if history:
        from warpmeter.runner.gate import prepare_history

        prepare_history(history, record)
    folder = claim_folder(out, datetime.fromisoformat(plan.run.started))
    run = measure(plan, folder)

    from warpmeter.reports.analysis import analyse
    from warpmeter.reports.links import find_links
    from warpmeter.reports.publish import publish
    from warpmeter.reports.render.terminal import show
    from warpmeter.reports.views import findings
    from warpmeter.reports.views.history.gate_section import section_data
    from warpmeter.reports.views.junit import run_cases, write_junit
    from warpmeter.reports.views.summary import summary
    from warpmeter.runner.gate import gate_run

    analysis = analyse(run)
    outcome = None
    try:
        if history and run.complete:
            outcome = gate_run(run, folder, history, partial(remeasure, plan, run), record)
    finally:
        gate = section_data(outcome, find_links([Path()])) if outcome else None
        show(summary(analysis, gate))
        if outcome:
            print(findings.terminal(outcome))
        publish(analysis, folder, gate)
        print(f"Report: {folder / 'report.html'}")
    if junit:
        write_junit(run_cases(run, outcome, analysis.verdict.checks), junit)
    return _exit_status(run, analysis, outcome.status if outcome else 0, options.require_gpu)
