"""A command's verdict as JUnit XML, for the test tabs of GitLab and Jenkins.

A file has a failure or an error exactly where the command's exit status is not 0.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from warpmeter.atomic import write_atomically
from warpmeter.record import Result, Run
from warpmeter.reports.compare.finding import Finding, Outcome, State
from warpmeter.reports.format import HOW_TO_BISECT, capitalised, printable, quantity
from warpmeter.reports.views import findings as view

if TYPE_CHECKING:  # a gate gives its verdict without importing the analysis
    from warpmeter.reports.analysis.verdict.check import Check

SUITE = "warpmeter"
WHOLE_JOB = "the job"  # the name of the case for what is wrong with no one benchmark
Problem = type[Failure | Error | Skipped]
_PROBLEMS: dict[State | None, Problem] = {
    State.FAILED: Failure,
    State.UNCHECKED: Error,
    State.WAIVED: Skipped,
    None: Skipped,
}


def case(name: str, problem: Problem | None, message: str, more: Sequence[str] = ()) -> TestCase:
    """Make a test case. GitLab shows a problem's text and Jenkins its message, so both have it."""
    made = TestCase(printable(name), classname=SUITE)
    if problem:
        result = problem(printable(message))
        result.text = "\n".join(map(printable, [message, *more]))
        made.result = [result]
    else:
        made.system_out = printable(message)
    return made


def _of_finding(finding: Finding, outcome: Outcome) -> TestCase:
    problem = _PROBLEMS.get(finding.state)
    if finding.state is None and finding.verdict in ("unchanged", "improved"):
        problem = None
    more = []
    if finding.fails:
        more = list(outcome.notes)
        if outcome.bisect_commands:
            more += [HOW_TO_BISECT, *outcome.bisect_commands]
    return case(finding.id, problem, view.in_one_line(finding), more)


def gate_cases(outcome: Outcome) -> Iterator[TestCase]:
    """A case for each of a gate's findings, and one for any obstacle."""
    for finding in outcome.findings:
        yield _of_finding(finding, outcome)
    if outcome.obstacle:
        yield case(WHOLE_JOB, Error, f"{capitalised(outcome.obstacle)}.")


def _of_result(result: Result, run: Run) -> TestCase:
    """A benchmark's case. With --expect a check answers for its failure, and that may be waived."""
    if result.status == "ok":
        return case(result.id, None, quantity(result.value, result.unit))
    return case(
        result.id,
        Failure if result.fails and not run.expect else Skipped,
        f"{result.status}: {result.reason}",
    )


def run_cases(run: Run, outcome: Outcome | None, checks: Sequence["Check"]) -> Iterator[TestCase]:
    """A case for each benchmark of a run, by the gate's verdict if any, and for each check of --expect."""
    judged = set()
    if outcome:
        judged = {finding.id for finding in outcome.findings}
        yield from gate_cases(outcome)
    yield from (_of_result(result, run) for result in run.results if result.id not in judged)
    for check in checks if run.expect else ():
        yield case(f"{check.device or 'node'} {check.name}", _PROBLEMS.get(check.state), check.text)
    if not run.complete:
        yield case(WHOLE_JOB, Error, "The run was cut short.")


def write_junit(cases: Iterable[TestCase], file: Path) -> None:
    suite = TestSuite(SUITE)
    suite.add_testcases(list(cases))
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    content = io.BytesIO()
    document.write(content)
    write_atomically(file, content.getvalue(), sync=False)


def write_error(message: str, file: Path) -> None:
    """Write the file of a job that gave no verdict."""
    write_junit([case(WHOLE_JOB, Error, message)], file)
