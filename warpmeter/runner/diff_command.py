"""What `warpmeter diff` does: read the kernels of two sides, judge them, and write diffs of their SASS."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.git import root_of
from warpmeter.hardware.machine import git_commit
from warpmeter.machine_code.files import files_at, kernels_in, ptx_kernels_in
from warpmeter.machine_code.kernels import BuiltKernel, OpcodeSamples
from warpmeter.machine_code.listing import listings_of, mnemonics_of
from warpmeter.machine_code.tools import has_tools, require_tools
from warpmeter.privacy import scrub
from warpmeter.reports.compare.finding import Finding, Outcome
from warpmeter.reports.compare.machine_code.judge import Comparison, outcome_of
from warpmeter.reports.compare.machine_code.matching import match_kernels
from warpmeter.reports.compare.settings import Settings, read_settings
from warpmeter.reports.views.findings import compared_with_base
from warpmeter.reports.views.sass_diff import sass_diff
from warpmeter.runner import reaper
from warpmeter.runner.checkouts import Checkouts, check_out, commit_of

SASS_FOLDER = "sass"
MOST_NAME_CHARACTERS = 100  # of a diff's file
WHAT_COUNTS = "PTX does not count, so compile for a real architecture, as with -arch=sm_90"


def _compare(sides: Mapping[str, Mapping[str, Path]], scratch: Path, advice: str = "") -> Comparison:
    """Compare the base's files with the head's. `sides` has those by the words for their side."""
    samples = OpcodeSamples()
    kernels = []
    for words, files in sides.items():
        kernels.append(kernels_in(files, scratch, samples))
        if not kernels[-1]:
            raise InputError(f"{words} has no CUDA machine code; {WHAT_COUNTS}{advice}")
    pairs = match_kernels(*kernels)
    differing = [kernel for pair in pairs if pair.differs for kernel in pair.kernels]
    gone = {pair.named.name for pair in pairs if not pair.head} - {kernel.name for kernel in kernels[-1]}
    _, head_files = sides.values()
    return Comparison(
        pairs=pairs,
        listings=listings_of(differing),
        mnemonics=mnemonics_of(samples, scratch),
        only_ptx=gone & ptx_kernels_in(head_files, scratch) if gone else (),
    )


def _compare_builds(checkouts: Checkouts, scratch: Path) -> Comparison:
    sides = {
        f"the {side.name}'s build": checkouts.products(side) for side in (checkouts.base, checkouts.head)
    }
    return _compare(sides, scratch, ", and have --build leave what it makes inside the repository's folder")


def _file_name(kernel: BuiltKernel, taken: Collection[str]) -> str:
    """A name for a kernel's diff, which in lower case is none of those that are `taken`."""
    stem = "-".join(re.findall(r"\w+", kernel.name, re.ASCII))[:MOST_NAME_CHARACTERS]
    name = f"{stem}.{kernel.arch}.diff"
    return f"{stem}.{kernel.arch}.{len(taken)}.diff" if name.lower() in taken else name


def _write_diffs(comparison: Comparison, findings: Sequence[Finding], folder: Path) -> list[Finding]:
    """Write a file for each kernel that changed, and give the findings with their files' names."""
    named = []
    taken: set[str] = set()
    for pair, finding in zip(comparison.pairs, findings, strict=True):
        listings = [comparison.listings[kernel] for kernel in pair.kernels if kernel in comparison.listings]
        if finding.verdict == "identical" or len(listings) < 2:
            named.append(finding)
            continue
        name = _file_name(pair.named, taken)
        taken.add(name.lower())
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(sass_diff(finding.name, finding.note, *listings), encoding="utf-8")
        named.append(replace(finding, details=finding.details | {"diff": f"{SASS_FOLDER}/{name}"}))
    return named


def _judge(
    comparison: Comparison, subject: str, settings: Settings, base_settings: Settings, out: Path | None
) -> Outcome:
    findings = [comparison.finding(pair, settings, base_settings) for pair in comparison.pairs]
    if out:
        findings = _write_diffs(comparison, findings, out / SASS_FOLDER)
    return outcome_of(findings, subject)


def diff_paths(old: Path, new: Path, out: Path | None) -> Outcome:
    """Judge the kernels of a file, folder or wheel against those of another."""
    require_tools()
    settings = read_settings(Path.cwd())
    sides = {f"the old side, {old},": files_at(old), f"the new side, {new},": files_at(new)}
    with reaper.scratch() as scratch:
        comparison = _compare(sides, scratch.folder)
    subject = scrub(f"{new} is compared with {old}.")
    return _judge(comparison, subject, settings, settings, out)


def diff_with_base(revision: str, build: str, out: Path | None) -> Outcome:
    """Build the working tree and a git revision, and judge the kernels of the one against the other's."""
    require_tools()
    settings = read_settings(Path.cwd())
    root = root_of(Path.cwd())
    base_commit = commit_of(root, revision, "in a shallow clone, fetch it first")
    head = git_commit(root)
    with reaper.scratch() as scratch:
        checkouts = check_out(root, base_commit, build, scratch)
        comparison = _compare_builds(checkouts, scratch.folder)
        base_settings = checkouts.base.settings()
    subject = compared_with_base(head, base_commit)
    return _judge(comparison, subject, settings, base_settings, out)


def changed_kernels(checkouts: Checkouts, scratch: Path) -> list[Finding] | None:
    """The kernels that are not identical on the two sides of `compare`. None if there are none to read."""
    if not has_tools():
        return None
    try:
        comparison = _compare_builds(checkouts, scratch)
    except (InputError, OSError):  # which must not cost the measured verdict
        return None
    findings = _judge(comparison, "", Settings(), Settings(), out=None).findings
    return [finding for finding in findings if finding.verdict != "identical"]
