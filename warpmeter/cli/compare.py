"""`warpmeter compare`."""

import json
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
from warpmeter.reports.format import commit_text, listed

if TYPE_CHECKING:
    from warpmeter.reports.gate.pairs import Outcome
    from warpmeter.reports.views.comment import Comment

MARKDOWN_FILE, JSON_FILE = "compare.md", "compare.json"


def _compare(
    paths: Sequence[str], keyword: str, base: str, build: str, budget_s: float | None, require_gpu: bool
) -> tuple["Outcome", "Comment"]:
    from rich.console import Console

    from warpmeter.hardware.machine import git_commit
    from warpmeter.paired import trees
    from warpmeter.paired.session import Session
    from warpmeter.reports.gate.pairs import as_benchmark
    from warpmeter.reports.gate.settings import matches, read_settings
    from warpmeter.reports.views.pairs_text import comment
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
            outcome = Session(sides, chosen, keyword, strays, variable).run(settings, budget_s, status.update)
    notes = ["The two sides have the same files."] * (not strays["head"].changed)
    named = [as_benchmark(finding.contest.named) for finding in outcome.findings]
    if idle := [name for name in settings.tables if not any(matches(name, each) for each in named)]:
        notes.append(f"In [tool.warpmeter.gate], no benchmark matches {listed(map(repr, idle))}.")
    ours, outcome = commit_text(head.id, head.dirty), replace(outcome, require_gpu=require_gpu)
    return outcome, comment(outcome, f"{ours} against its base {commit_text(base_commit)}.", notes)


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
    from warpmeter.reports.views import comment

    def write(said: comment.Comment, findings: str) -> None:
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / MARKDOWN_FILE).write_text(comment.markdown(said), encoding="utf-8")
            (out / JSON_FILE).write_text(f"{findings}\n", encoding="utf-8")

    def undecided(cause: str) -> None:
        write(
            comment.Comment("Gate UNDECIDED: nothing was compared.", "", [], [], [f"The cause: {cause}."]),
            "[]",
        )

    undecided("the job did not finish")  # so that no earlier verdict stays, however this one ends
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome, said = _compare(paths, keyword, base, build, budget, require_gpu)
    except KeyboardInterrupt:
        raise InputError("interrupted, so nothing was judged") from None
    except (InputError, OSError) as error:
        undecided(scrub(str(error)))
        raise
    findings = json.dumps([finding.as_json() for finding in outcome.findings], indent=1)
    if as_json:
        print(findings)
    print(comment.terminal(said), file=sys.stderr if as_json else sys.stdout)
    write(said, findings)
    raise typer.Exit(outcome.status)
