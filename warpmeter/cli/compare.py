"""`warpmeter compare`."""

import math
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.cli.run import KeywordOption
from warpmeter.errors import InputError, scrub

if TYPE_CHECKING:
    from warpmeter.reports.compare.finding import Outcome

MARKDOWN_FILE = "compare.md"
JSON_FILE = "compare.json"


def _write(outcome: "Outcome", out: Path | None) -> None:
    from warpmeter.reports.views import comment

    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKDOWN_FILE).write_text(comment.markdown(outcome), encoding="utf-8")
        (out / JSON_FILE).write_text(f"{outcome.as_json()}\n", encoding="utf-8")


def compare(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Folders, files or FILE::TEST.")],
    base: Annotated[str, typer.Option(metavar="REV", help="The git revision to compare with.")],
    keyword: KeywordOption = "",
    build: Annotated[str, typer.Option(metavar="CMD", help="A shell command that prepares each side.")] = "",
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For unclear results. [default: 80, or 8 for each benchmark]"),
    ] = None,
    require_gpu: Annotated[bool, typer.Option("--require-gpu", help="Exit 2 with no GPU result.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every verdict as JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"Where to write {MARKDOWN_FILE} and {JSON_FILE}.")
    ] = None,
) -> None:
    """Measure your benchmarks in the working tree against a git revision.

    Exit status: 0 no regression was found; 1 a benchmark regressed or failed; 2 bad input, or the two could
    not be judged.
    """
    from warpmeter.reports.compare.finding import Outcome
    from warpmeter.reports.views import findings
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.paired import compare_with_base

    # No earlier verdict may stay, however this job ends.
    _write(Outcome(findings=[], obstacle="the job did not finish"), out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if budget is not None and not 0 < budget < math.inf:
            raise InputError(f"--budget takes a number of seconds above 0, not {budget:g}")
        chosen = [Chosen.parse(path) for path in paths]
        outcome = compare_with_base(
            chosen, base, keyword=keyword, build=build, budget_s=budget, require_gpu=require_gpu
        )
    except KeyboardInterrupt:
        raise InputError("interrupted, so nothing was judged") from None
    except (InputError, OSError) as error:
        _write(Outcome(findings=[], obstacle=scrub(str(error))), out)
        raise
    if as_json:
        print(outcome.as_json())
    print(findings.terminal(outcome), file=sys.stderr if as_json else sys.stdout)
    _write(outcome, out)
    raise typer.Exit(outcome.status)
