"""`warpmeter compare`: sampling two checkouts in turn, in fresh pairs of workers, until each is judged."""

import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rich.console import Console

from warpmeter.errors import InputError
from warpmeter.git import root_of
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.machine import git_commit, others_at_work
from warpmeter.reports.compare.bisect_command import bisect_command
from warpmeter.reports.compare.finding import Outcome, State
from warpmeter.reports.compare.paired.judge import judge_pairs, unsettled
from warpmeter.reports.compare.paired.samples import PairedSamples, Rerun
from warpmeter.reports.compare.paired.verdict import BothSettings
from warpmeter.reports.compare.settings import read_settings
from warpmeter.reports.views.findings import compared_with_base
from warpmeter.runner import reaper
from warpmeter.runner.checkouts import BASE, HEAD, Checkout, Checkouts, check_out, commit_of
from warpmeter.runner.compiled import forgotten_build, ignored_binaries
from warpmeter.runner.diff_command import changed_kernels
from warpmeter.runner.job import Chosen, own_job
from warpmeter.runner.pair import Pair
from warpmeter.runner.process import timeout_s
from warpmeter.runner.reruns import plan_reruns, restoring
from warpmeter.runner.side import CannotLoad, Side

BUDGET_S = 80
BUDGET_EACH_S = 8  # for each benchmark, if that comes to more
PAIRS_WHATEVER_THE_BUDGET = 8
# How long one pair of workers samples one benchmark.
MIN_SAMPLING_S = 0.12
MAX_SAMPLING_S = 1.0
LOADED = (
    "The host was loaded with other work. That widens the intervals and lengthens the times, and a change's "
    "size may be off."
)


def _restored_for(samples: PairedSamples) -> frozenset[str]:
    return samples.restored if isinstance(samples, Rerun) else frozenset()


@dataclass(kw_only=True)
class PairedSession:
    """Starts pair after pair, for as long as a verdict is open and the budget lasts."""

    checkouts: Checkouts
    chosen: Sequence[Chosen]
    keyword: str
    settings: BothSettings
    budget_s: float | None
    scratch: reaper.Scratch
    is_wanted: Callable[[PairedSamples], bool] = lambda _: True
    _never_run: set[PairedSamples] = field(default_factory=set)
    _loads: list[bool] = field(default_factory=list)  # whether the host was loaded, after each step

    @property
    def was_loaded(self) -> bool:
        return sum(self._loads) > len(self._loads) / 2

    def _start(self, checkout: Checkout, check_imports: bool, is_rerun: bool) -> Side:
        moved = [Chosen(checkout.moved(path), test) for path, test in self.chosen]
        present = [each for each in moved if each.path.exists()]
        job = replace(
            own_job(present, self.keyword, roots=[checkout.root, checkout.original]),
            paired=True,
            may_lack_tests=checkout.name == BASE or is_rerun,
            finds_code_use=check_imports or is_rerun,
            import_rules=self.checkouts.import_rules[checkout] if check_imports else None,
        )
        return Side(checkout, job, self.scratch)

    @contextmanager
    def _pair(self, check_imports: bool, restored: frozenset[str] = frozenset()) -> Iterator[Pair]:
        """Start a worker of each side, in random order, and wait until both have found their benchmarks."""
        with restoring(restored, self.checkouts), ExitStack() as stack:
            sides = {}
            for checkout in random.sample([self.checkouts.base, self.checkouts.head], 2):
                side = self._start(checkout, check_imports, is_rerun=bool(restored))
                stack.callback(side.stop)
                sides[side.name] = side
            sides[HEAD].collect()
            sides[BASE].collect()
            yield Pair(sides[BASE], sides[HEAD])

    def _require_paths(self) -> None:
        for path, _ in self.chosen:
            if not self.checkouts.head.moved(path).exists():
                raise InputError(f"git ignores {path}; add it to git")
        if not any(self.checkouts.base.moved(path).exists() for path, _ in self.chosen):
            raise InputError("the base has none of these paths, so nothing can be compared yet")

    def _measure(self, pair: Pair, wanted: Sequence[PairedSamples], start_s: float) -> None:
        """Measure with a pair that took `start_s` to start, which is worth about as much time in samples."""
        share_s = start_s / max(len(wanted), 1)
        done = pair.measure(wanted, sampling_s=min(max(share_s, MIN_SAMPLING_S), MAX_SAMPLING_S))
        if wanted and not done:
            raise InputError(f"{wanted[0].named.key} is not collected every time; give it a stable id")
        self._never_run.difference_update(done)

    def _take_first_pair(self) -> list[PairedSamples]:
        """Find every benchmark that either side has, measure each once, and plan the reruns."""
        began = time.monotonic()
        with self._pair(check_imports=True) as pair:
            benchmarks = list(filter(self.is_wanted, pair.match_benchmarks()))
            if not benchmarks:
                raise InputError("nothing to measure: no chosen test uses `measure` or `benchmark`")
            wanted = [each for each in benchmarks if pair.keys_to_run(each)]
            self._never_run.update(wanted)
            self._measure(pair, wanted, time.monotonic() - began)
        chosen = [self.checkouts.base.moved(path) for path, _ in self.chosen]
        plan_reruns(pair.files_on_base(benchmarks), chosen, self.checkouts)
        self._never_run.update(rerun for each in benchmarks for rerun in each.reruns)
        return benchmarks

    def _take_pair(self, wanted: Sequence[PairedSamples], restored: frozenset[str]) -> None:
        """Measure these with one more pair. The head has the base's `restored` files meanwhile."""
        began = time.monotonic()
        try:
            with self._pair(not self._never_run.isdisjoint(wanted), restored) as pair:
                if restored:
                    for rerun in wanted:
                        assert isinstance(rerun, Rerun)
                        rerun.head = rerun.head or pair.find_on_head(rerun)
                    absent = {each for each in wanted if not each.has_status("ok")}
                    self._never_run -= absent
                    wanted = [each for each in wanted if each not in absent]
                self._measure(pair, wanted, time.monotonic() - began)
        except CannotLoad as error:
            if not restored:
                raise
            for rerun in wanted:
                rerun.head = replace(rerun.named, status="failed", reason=error.cause)
            self._never_run.difference_update(wanted)

    def _wanted(self, benchmarks: Sequence[PairedSamples], has_time: bool) -> list[PairedSamples]:
        """What has not run, or has an open verdict. Without time, of the latter only those with few pairs."""
        open_verdicts = unsettled(benchmarks, self.settings)
        if not has_time:
            open_verdicts = [each for each in open_verdicts if each.pairs < PAIRS_WHATEVER_THE_BUDGET]
        again = self._never_run.union(open_verdicts)
        return [each for samples in benchmarks for each in (samples, *samples.reruns) if each in again]

    def run(self, show_progress: Callable[[str], None]) -> list[PairedSamples]:
        """Measure, and give every benchmark that either side has."""
        self._require_paths()
        began = time.monotonic()
        benchmarks = self._take_first_pair()
        budget_s = self.budget_s or max(BUDGET_S, BUDGET_EACH_S * len(benchmarks))
        step_began = began
        while True:
            self._loads.append(bool(others_at_work(describe_cpu(), gpus=[])))  # no worker is alive now
            now = time.monotonic()
            wanted = self._wanted(benchmarks, has_time=budget_s - (now - began) > now - step_began)
            if not wanted:
                return benchmarks
            show_progress(f"{len(wanted)} still open")
            step_began = now
            for restored in dict.fromkeys(map(_restored_for, wanted)):
                self._take_pair([each for each in wanted if _restored_for(each) == restored], restored)


def repository_of(chosen: Sequence[Chosen]) -> Path:
    root = root_of(chosen[0].folder)
    for path, _ in chosen:
        if not path.resolve().is_relative_to(root):
            raise InputError(f"{path} is outside {root}; give paths of one repository")
    return root


def unbuilt_obstacle(session: PairedSession, benchmarks: Sequence[PairedSamples]) -> str:
    """Say why a session with no --build shows nothing, if so."""
    root = session.checkouts.head.original
    binaries = [file.relative_to(root).as_posix() for file in ignored_binaries(root)]
    skipped = [each for each in benchmarks if each.has_status("skipped")]
    keys = [each.named.key for each in skipped if session.settings.head.of(each.names).fail is not False]
    return forgotten_build(binaries, session.checkouts.changed, keys)


def compare_with_base(
    chosen: Sequence[Chosen],
    revision: str,
    *,
    keyword: str,
    build: str,
    budget_s: float | None,
    require_gpu: bool,
) -> Outcome:
    """Measure the chosen benchmarks in the working tree and at a git revision, and judge them."""
    timeout_s()  # a wrong one is refused before any work
    settings = read_settings(Path.cwd())
    root = repository_of(chosen)
    base_commit = commit_of(root, revision, "in a shallow clone, fetch it first")
    head = git_commit(root)
    with reaper.scratch() as scratch:
        checkouts = check_out(root, base_commit, build, scratch)
        session = PairedSession(
            checkouts=checkouts,
            chosen=chosen,
            keyword=keyword,
            settings=BothSettings(head=settings, base=checkouts.base.settings()),
            budget_s=budget_s,
            scratch=scratch,
        )
        with Console(stderr=True).status("measuring", spinner="line", refresh_per_second=1) as status:
            benchmarks = session.run(status.update)
            outcome = judge_pairs(benchmarks, session.settings, require_gpu)
            has_regressed = any(each.verdict == "regressed" for each in outcome.with_state(State.FAILED))
            if has_regressed:
                status.update("comparing the machine code")
                outcome = replace(outcome, changed_kernels=changed_kernels(checkouts, scratch.folder))
    obstacle = "" if build else unbuilt_obstacle(session, benchmarks)
    notes = list(outcome.notes)
    if session.was_loaded:
        notes.insert(0, LOADED)
    if not checkouts.changed:
        notes.append("The two sides have the same files.")
    subject = compared_with_base(head, base_commit)
    commands = []
    if has_regressed and head.id != base_commit:
        paths = [os.path.relpath(path) + test for path, test in chosen]
        # With no --bad, since a merge that CI made for a pull request is in nobody's clone.
        commands.append(bisect_command(paths, good=base_commit, keyword=keyword, build=build))
    return replace(
        outcome, obstacle=obstacle or outcome.obstacle, subject=subject, notes=notes, bisect_commands=commands
    )
