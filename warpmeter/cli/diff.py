"""`warpmeter diff`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.cli.compare import BaseOption
from warpmeter.cli.gate import JsonOption, show_outcome
from warpmeter.cli.junit import JunitOption, errors_into
from warpmeter.cli.out import clear_diff, out_option
from warpmeter.errors import InputError


def diff(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[OLD NEW]", help="Two built files, folders or wheels.")
    ] = None,
    base: BaseOption = "",
    build: Annotated[str, typer.Option(metavar="CMD", help="A shell command that builds each side.")] = "",
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, out_option(clear_diff, "Where to write diff.md, diff.json and a diff of each kernel.")
    ] = None,
    junit: JunitOption = None,
) -> None:
    """Compare the machine code of your CUDA kernels with that of a git revision. Needs no GPU.

    Exit status: 0 no kernel regressed; 1 a kernel spills, has gained fp64 arithmetic or has lost its
    tensor-core instructions; 2 bad input, or a side has no machine code to read.
    """
    from warpmeter.reports.compare.finding import Outcome
    from warpmeter.runner.compare_command import judge_into
    from warpmeter.runner.diff_command import diff_paths, diff_with_base

    def judge() -> Outcome:
        if base and build and not paths:
            return diff_with_base(base, build, out)
        if paths and len(paths) == 2 and not base and not build:
            return diff_paths(paths[0], paths[1], out)
        raise InputError("give either --base REV and --build CMD, or two built files or folders, OLD and NEW")

    with errors_into(junit):
        status = judge_into(out, "diff", judge, show=partial(show_outcome, as_json=as_json, junit=junit))
    raise typer.Exit(status)
