"""`warpmeter compare`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.cli.gate import JsonOption, show_outcome
from warpmeter.cli.junit import JunitOption, errors_into
from warpmeter.cli.out import clear_comparison, out_option
from warpmeter.cli.run import KeywordOption
from warpmeter.errors import InputError

PathsArgument = Annotated[list[str], typer.Argument(metavar="PATH...", help="Folders, files or FILE::TEST.")]
BaseOption = Annotated[str, typer.Option(metavar="REV", help="The git revision to compare with.")]
BudgetOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        help="How long to keep sampling while a result is unclear. [default: 80, or 8 for each "
        "benchmark if that is more]",
    ),
]


def check_budget(budget_s: float | None) -> None:
    if budget_s is not None and not 0 < budget_s < math.inf:
        raise InputError(f"--budget takes a number of seconds above 0, not {budget_s:g}")


def compare(
    paths: PathsArgument,
    base: BaseOption,
    keyword: KeywordOption = "",
    build: Annotated[
        str,
        typer.Option(
            metavar="CMD", help="A shell command that builds your project, run in each of the two checkouts."
        ),
    ] = "",
    budget: BudgetOption = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Exit with status 2 if nothing was compared on a GPU.")
    ] = False,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, out_option(clear_comparison, "Where to write compare.md and compare.json.")
    ] = None,
    junit: JunitOption = None,
) -> None:
    """Measure your benchmarks in the working tree against a git revision.

    Exit status: 0 no regression was found; 1 a benchmark regressed or failed; 2 bad input, or the two could
    not be judged.
    """
    from warpmeter.reports.compare.finding import Outcome
    from warpmeter.runner.compare_command import judge_into
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.paired import compare_with_base

    def judge() -> Outcome:
        check_budget(budget)
        chosen = [Chosen.parse(path) for path in paths]
        return compare_with_base(
            chosen, base, keyword=keyword, build=build, budget_s=budget, require_gpu=require_gpu
        )

    with errors_into(junit):
        status = judge_into(out, "compare", judge, show=partial(show_outcome, as_json=as_json, junit=junit))
    raise typer.Exit(status)
