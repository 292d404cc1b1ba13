"""`warpmeter bisect`."""

import sys
from typing import Annotated

import typer

from warpmeter.cli.compare import BudgetOption, PathsArgument, check_budget
from warpmeter.cli.run import KeywordOption
from warpmeter.errors import InputError


def bisect(
    paths: PathsArgument,
    good: Annotated[str, typer.Option(metavar="REV", help="A git revision that is still fast.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A later one that is slow.")] = "HEAD",
    keyword: KeywordOption = "",
    build: Annotated[
        str, typer.Option(metavar="CMD", help="A shell command that prepares each commit.")
    ] = "",
    budget: BudgetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
) -> None:
    """Find the first commit that made your benchmarks slower.

    Exit status: 0 it was found; 2 bad input, or no one commit was found.
    """
    from warpmeter.reports.views import bisection as view
    from warpmeter.runner import bisection
    from warpmeter.runner.job import Chosen

    check_budget(budget)
    chosen = [Chosen.parse(path) for path in paths]
    try:
        found, subject = bisection.bisect(chosen, good, bad, keyword=keyword, build=build, budget_s=budget)
    except KeyboardInterrupt:
        raise InputError("interrupted, so there is no answer") from None
    if as_json:
        print(view.as_json(found))
    print(view.terminal(found, subject), file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(0 if found.first_bad else 2)
