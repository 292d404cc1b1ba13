"""`warpmeter bisect`: finding the first slow commit between two, by paired comparisons."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.git import GitError, git
from warpmeter.hardware.machine import git_commit
from warpmeter.reports.compare.bisection import Bisection, Findings, Search, explains
from warpmeter.reports.compare.settings import Setting, Settings, read_settings
from warpmeter.reports.format import commit_text, counted, listed, printable
from warpmeter.reports.views.findings import tally
from warpmeter.runner import reaper
from warpmeter.runner.checkouts import commit_of, hide_from_repository
from warpmeter.runner.commit_pairs import CommitPairs
from warpmeter.runner.job import Chosen
from warpmeter.runner.paired import LOADED, repository_of
from warpmeter.runner.process import timeout_s

STEP_BUDGET_S = 15  # for one commit of the search, which needs only to be placed on one side
MOST_SHOWN = 3  # benchmarks in a line of progress
FETCH = "in a shallow clone, fetch it first"


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _merge_base(root: Path, one: str, other: str) -> str | None:
    try:
        return git(root, "merge-base", one, other)
    except GitError:
        return None


def _parents(root: Path, commit: str) -> list[str]:
    return git(root, "rev-parse", f"{commit}^@").split()


def line_between(root: Path, good: str, bad: str) -> list[str]:
    """List the commits from `good` to its descendant `bad`, along first parents where that can be."""
    rows = git(root, "rev-list", "--parents", "--ancestry-path", bad, f"^{good}", "--").splitlines()
    parents = {commit: own for commit, *own in map(str.split, rows)}
    line = [bad]
    while line[-1] != good:
        line.append(next(parent for parent in parents[line[-1]] if parent == good or parent in parents))
    return line[::-1]


def _explains_merge(inside: Bisection, merge: Bisection) -> bool:
    """Whether a commit of a branch accounts for the worst slowdown of the merge."""
    worst = merge.findings[0]
    of_the_same = [finding for finding in inside.findings if finding.id == worst.id]
    return any(explains(finding, worst) for finding in of_the_same or inside.findings)  # or it was renamed


@dataclass
class _Job:
    """The searches of one command: along the main line, and into the branch that a slow merge brought."""

    root: Path
    pairs: CommitPairs
    settings: Settings
    budget_s: float | None
    _left_out: set[str] = field(default_factory=set)  # the keys of the benchmarks that did not regress

    def _compare(self, base: str, head: str, thresholds: Mapping[str, float]) -> Findings:
        """Compare two commits, by the user's settings unless there are `thresholds`, and show how it went."""
        settings = self.settings
        budget_s = self.budget_s
        if thresholds:
            settings = Settings({key: Setting(100 * (ratio - 1)) for key, ratio in thresholds.items()})
            budget_s = STEP_BUDGET_S
        which = f"{commit_text(head)} against {commit_text(base)}"
        try:
            findings = self.pairs.compare(base, head, settings, left_out=self._left_out, budget_s=budget_s)
        except InputError as error:
            _say(f"{which}: {error}")
            raise
        shown = [f"{each.name} is {each.change or each.verdict}" for each in findings.values()]
        _say(f"{which}: {listed(shown, MOST_SHOWN)}")
        return findings

    def _along_line(self, good: str, bad: str) -> Bisection:
        line = line_between(self.root, good, bad)
        _say(f"Comparing the two ends of {counted(len(line) - 1, 'commit')}.")
        try:
            ends = self._compare(good, bad, {})
        except InputError as error:
            return Bisection(obstacle=f"the two ends cannot be compared: {error}")
        regressed = {key: finding for key, finding in ends.items() if finding.verdict == "regressed"}
        followed = {key: finding for key, finding in regressed.items() if finding.gates} or regressed
        if not followed:
            findings = list(ends.values())
            obstacle = f"{commit_text(bad)} was not found slower than {commit_text(good)} ({tally(findings)})"
            return Bisection(findings=findings, obstacle=obstacle)
        self._left_out.update(ends.keys() - followed.keys())
        steps = counted((len(line) - 2).bit_length() + 1, "more comparison")
        _say(f"Following {counted(len(followed), 'benchmark')}, which takes about {steps}.")
        found = Search(line, followed, self._compare).run()
        others = {each.name for each in followed.values()} - {each.name for each in found.findings}
        if found.first_bad and len(found.findings) < len(followed):
            note = (
                f"This commit does not explain the whole slowdown of {listed(sorted(others), MOST_SHOWN)}. "
                "Bisect again, and select what is left with -k."
            )
            return replace(found, notes=[note])
        return found

    def find(self, good: str, bad: str) -> Bisection:
        found = self._along_line(good, bad)
        if not found.first_bad or not found.range:
            return found
        parent, merge = found.range
        for tip in _parents(self.root, merge):
            fork = _merge_base(self.root, parent, tip)
            if not fork or fork == tip:
                continue
            _say(f"{commit_text(merge)} is a merge, so its branch is next.")
            inside = self.find(fork, tip)
            if inside.first_bad and _explains_merge(inside, found):
                notes = [*inside.notes, f"The merge {commit_text(merge)} brought it in.", *found.notes]
                return replace(inside, notes=notes, skipped={**found.skipped, **inside.skipped})
            note = (
                "It is a merge, and no single commit on its branch was found to be the cause: "
                f"{inside.obstacle}."
            )
            if inside.first_bad:
                part = f"{commit_text(inside.first_bad)} is only {inside.findings[0].change}"
                note = f"It is a merge. On its branch {part}, so the rest comes from merging."
            found = replace(found, notes=[*found.notes, note])
        return found


def _start_of_search(root: Path, good: str, bad: str) -> str:
    """The commit to search from: `good`, or where the line of `bad` left it."""
    start = _merge_base(root, good, bad)
    if good == bad:
        raise InputError(
            f"--good and --bad are both {commit_text(good)}; give --good an earlier, fast commit"
        )
    if start == bad:
        raise InputError("--good is newer than --bad; give the earlier, fast commit as --good")
    if not start:
        raise InputError("--good and --bad share no history; in a shallow clone, run `git fetch --unshallow`")
    return start


def bisect(
    chosen: Sequence[Chosen], good: str, bad: str, *, keyword: str, build: str, budget_s: float | None
) -> tuple[Bisection, str]:
    """Find the first slow commit after the revision `good`, up to `bad`. Also give that commit's subject."""
    timeout_s()  # a wrong one is refused before any work
    settings = read_settings(Path.cwd())
    root = repository_of(chosen)
    good = commit_of(root, good, FETCH)
    bad = commit_of(root, bad, FETCH)
    start = _start_of_search(root, good, bad)
    notes = []
    if start != good:
        notes.append(
            "--good is not an ancestor of --bad, so the search began at their merge base: "
            f"{commit_text(start)}."
        )
    if git_commit(root).dirty:
        notes.append(
            "Each commit is measured with its own version of its files, without your uncommitted "
            "changes to them."
        )
    with reaper.scratch() as scratch:
        hide_from_repository(scratch, root)
        pairs = CommitPairs(root, chosen, keyword, build, scratch)
        found = _Job(root, pairs, settings, budget_s).find(start, bad)
    if pairs.was_loaded:
        notes.append(LOADED)
    subject = git(root, "log", "-1", "--no-show-signature", "--format=%s", found.first_bad or bad, "--")
    return replace(found, notes=[*found.notes, *notes]), subject
