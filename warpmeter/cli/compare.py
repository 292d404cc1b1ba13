"""`warpmeter compare`."""

import math
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmeter.cli.run import KeywordOption
from warpmeter.errors import InputError, scrub
from warpmeter.reports.format import commit_text

if TYPE_CHECKING:
    from warpmeter.reports.compare.finding import Outcome

MARKDOWN_FILE, JSON_FILE = "compare.md", "compare.json"


def _compare(
    paths: Sequence[str], keyword: str, base: str, build: str, budget_s: float | None, require_gpu: bool
) -> "Outcome":
    from rich.console import Console

    from warpmeter.hardware.machine import git_commit
    from warpmeter.paired import trees
    from warpmeter.paired.session import Session
    from warpmeter.reports.compare.paired import judge_pairs
    from warpmeter.reports.compare.settings import read_settings
    from warpmeter.runner import reaper
    from warpmeter.runner.job import Chosen
    from warpmeter.runner.supervisor import timeout_s

    timeout_s()
    if budget_s is not None and not 0 < budget_s < math.inf:
        raise InputError(f"--budget takes a number of seconds above 0, not {budget_s:g}")
    chosen, settings = list(map(Chosen.parse, paths)), read_settings(Path.cwd())
    root = trees.root_of(chosen[0].path)
    if outside := [path for path, _ in chosen if not path.resolve().is_relative_to(root)]:
        raise InputError(f"{outside[0]} is outside {root}; give paths of one repository")
    base_commit = trees.commit_of(root, base, "; in a shallow clone, fetch it first")
    head = git_commit(root)
    with reaper.scratch() as (folder, variable):
        sides, strays = trees.lay_out(root, base_commit, folder, build, variable)
        with Console(stderr=True).status("measuring", spinner="line", refresh_per_second=1) as status:
            job = Session(sides, chosen, keyword, strays, variable).run(settings, budget_s, status.update)
    outcome = judge_pairs(job, settings, require_gpu)
    notes = list(outcome.notes)
    if not strays["head"].changed:
        notes.append("The two sides have the same files.")
    subject = f"{commit_text(head.id, head.dirty)} is compared with its base {commit_text(base_commit)}."
    return replace(outcome, subject=subject, notes=notes)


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
    from warpmeter.reports.views import comment, findings

    def write(outcome: Outcome) -> None:
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / MARKDOWN_FILE).write_text(comment.markdown(outcome), encoding="utf-8")
            (out / JSON_FILE).write_text(f"{outcome.as_json()}\n", encoding="utf-8")

    def undecided(cause: str) -> None:
        write(Outcome(findings=[], obstacle=cause))

    undecided("the job did not finish")  # so that no earlier verdict stays, however this one ends
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome = _compare(paths, keyword, base, build, budget, require_gpu)
    except KeyboardInterrupt:
        raise InputError("interrupted, so nothing was judged") from None
    except (InputError, OSError) as error:
        undecided(scrub(str(error)))
        raise
    if as_json:
        print(outcome.as_json())
    print(findings.terminal(outcome), file=sys.stderr if as_json else sys.stdout)
    write(outcome)
    raise typer.Exit(outcome.status)
