"""Comparing one commit with another, many times over, for `warpmeter bisect`."""

import shutil
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.git import git, working_files
from warpmeter.reports.compare.bisection import Findings
from warpmeter.reports.compare.paired.judge import judge_pairs
from warpmeter.reports.compare.paired.verdict import BothSettings
from warpmeter.reports.compare.settings import Settings
from warpmeter.runner.checkouts import BASE, HEAD, Checkout, Checkouts, changed_files, export, make_ready
from warpmeter.runner.job import Chosen
from warpmeter.runner.paired import PairedSession, unbuilt_obstacle
from warpmeter.runner.reaper import Scratch


def _new_files(root: Path, chosen: Sequence[Chosen]) -> list[Path]:
    """The Python files in the chosen folders that are not committed, such as a benchmark written today."""
    names = working_files(root, "*.py")
    committed = git(root, "ls-tree", "-r", "-z", "--name-only", "HEAD").split("\0")
    folders = [path.resolve() for path, _ in chosen]
    files = [root / name for name in sorted(set(names) - set(committed))]
    return [file for file in files if file.is_file() and any(map(file.is_relative_to, folders))]


class CommitPairs:
    """Checks commits out into the scratch folder. A base is built once, however many heads it meets."""

    def __init__(
        self, root: Path, chosen: Sequence[Chosen], keyword: str, build: str, scratch: Scratch
    ) -> None:
        self._root = root
        self._chosen = chosen
        self._keyword = keyword
        self._build = build
        self._scratch = scratch
        self._new_files = _new_files(root, chosen)
        self._numbers = count()
        self._base_commit = ""
        self._bases: list[Checkout] = []  # as it was built, and as it was before that
        self.was_loaded = False

    def _export(self, side: str, commit: str) -> Checkout:
        """Write a commit into a new folder, so that no cache of another can be taken for its own.

        It gets the working tree's version of a chosen path that it lacks, and of a new file in one.
        """
        folder = self._scratch.folder / f"{next(self._numbers):04}"
        checkout = Checkout(side, root=folder / self._root.name, original=self._root)
        export(self._root, commit, checkout.root)
        for path in [*(path for path, _ in self._chosen), *self._new_files]:
            target = checkout.moved(path)
            if target.exists():
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(path, target)
        checkout.mend_links()
        return checkout

    @staticmethod
    def _remove(checkouts: Sequence[Checkout]) -> None:
        for checkout in checkouts:
            shutil.rmtree(checkout.root.parent, ignore_errors=True)

    def _make_ready(self, base_commit: str, head: Checkout) -> Checkouts:
        is_new_base = base_commit != self._base_commit
        if is_new_base:
            self._remove(self._bases)
            self._base_commit = ""
            self._bases = [self._export(BASE, base_commit), self._export(BASE, base_commit)]
        base, untouched = self._bases
        changed = changed_files(untouched.root, head.root)
        unbuilt = [base, head] if is_new_base else [head]
        checkouts = make_ready(base, head, changed, self._build, unbuilt, self._scratch)
        self._base_commit = base_commit
        return checkouts

    def compare(
        self, base: str, head: str, settings: Settings, *, left_out: Collection[str], budget_s: float | None
    ) -> Findings:
        """Judge the base's benchmarks on the head, but for the keys `left_out`. Raises `InputError`."""
        checkout = self._export(HEAD, head)
        try:
            session = PairedSession(
                checkouts=self._make_ready(base, checkout),
                chosen=self._chosen,
                keyword=self._keyword,
                settings=BothSettings(head=settings, base=settings),
                budget_s=budget_s,
                scratch=self._scratch,
                is_wanted=lambda samples: bool(samples.base and samples.base.key not in left_out),
            )
            benchmarks = session.run(show_progress=lambda _: None)
        finally:
            self._remove([checkout])
        self.was_loaded |= session.was_loaded
        if not self._build and (obstacle := unbuilt_obstacle(session, benchmarks)):
            raise InputError(obstacle)
        keys = {samples.named.id: samples.base.key for samples in benchmarks if samples.base}
        return {keys[finding.id]: finding for finding in judge_pairs(benchmarks, session.settings).findings}
