"""`warpmeter compare`: sampling two checkouts in turn, in fresh pairs of workers, until each is judged."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from warpmeter.errors import InputError
from warpmeter.git import root_of
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.machine import git_commit
from warpmeter.measure.sampler import sample_in_turn, sample_until
from warpmeter.measure.stopping import Count, WallTime
from warpmeter.reports.compare.finding import Outcome
from warpmeter.reports.compare.paired import PairedSamples, judge_pairs, unsettled
from warpmeter.reports.compare.settings import Settings, read_settings
from warpmeter.reports.format import commit_text
from warpmeter.runner import reaper
from warpmeter.runner.checkouts import BASE, HEAD, Checkout, Checkouts, check_out, commit_of
from warpmeter.runner.job import Chosen, own_job
from warpmeter.runner.process import timeout_s
from warpmeter.runner.side import BenchmarkEnded, Side

BUDGET_S = 80
BUDGET_EACH_S = 8  # for each benchmark, if that comes to more
PAIRS_WHATEVER_THE_BUDGET = 8
# How long one pair of workers samples one benchmark.
MIN_SAMPLING_S = 0.12
MAX_SAMPLING_S = 1.0
MIN_ROUNDS = 2
SAMPLES_ALONE = 3  # of a benchmark that runs on one side only
ALIKE_FACTOR = 4  # sides within this factor of each other get the same number of calls in a sample

_T = TypeVar("_T")


def _shuffled(items: Sequence[_T]) -> list[_T]:
    return random.sample(items, len(items))


@dataclass(frozen=True)
class Pair:
    """A worker of each side."""

    base: Side
    head: Side

    def match_benchmarks(self) -> list[PairedSamples]:
        """Give each benchmark of the head its counterpart on the base, and add those that the head lacks.

        One whose id has changed, because another of its name came or went, is still known by its origin.
        """
        on_head = self.head.collected | self.head.results
        unmatched = self.base.collected | self.base.results
        key_by_origin = {each.origin: key for key, each in self.base.collected.items() if key not in on_head}
        matched = []
        for key, result in on_head.items():
            base_key = key if key in unmatched else key_by_origin.get(result.origin, "")
            matched.append(PairedSamples(base=unmatched.pop(base_key, None), head=result))
        return [*matched, *(PairedSamples(base=result, head=None) for result in unmatched.values())]

    def keys_to_run(self, benchmark: PairedSamples) -> dict[Side, str]:
        """The sides on which a benchmark is to run, each with its key for it.

        What the head skips runs on the base, to see whether that skips it too.
        """
        base = benchmark.base
        head = benchmark.head
        keys: dict[Side, str] = {}
        if not head or head.status == "failed":
            return keys
        if base and base.status == "ok" and base.version == head.version:
            keys[self.base] = base.key
        if head.status == "ok":
            keys[self.head] = head.key
        return keys

    def _sample_both(
        self, benchmark: PairedSamples, calls: dict[Side, int], core: int, sampling_s: float
    ) -> None:
        fewest = min(calls.values())
        if max(calls.values()) <= ALIKE_FACTOR * fewest:  # a sample's first call meets the other side's cache
            calls = dict.fromkeys(calls, fewest)
        takers = [partial(side.sample, calls[side], core) for side in (self.base, self.head)]
        benchmark.add(sample_in_turn(takers, WallTime(sampling_s, min_samples=MIN_ROUNDS)))

    def _measure(self, benchmark: PairedSamples, sides: Sequence[Side], core: int, sampling_s: float) -> None:
        """Set a benchmark up on these sides, sample it, and keep each side's result."""
        calls = {}
        for side in sides:
            if count := side.prepare():
                calls[side] = count
        with suppress(BenchmarkEnded):
            if len(calls) == 2:
                self._sample_both(benchmark, calls, core, sampling_s)
            else:
                for side, count in calls.items():
                    sample_until(partial(side.sample, count, core), Count(SAMPLES_ALONE))
        for side in sides:
            if side is self.base:
                benchmark.base = side.finish()
            else:
                benchmark.head = side.finish()

    def measure(self, benchmarks: Sequence[PairedSamples], sampling_s: float) -> list[PairedSamples]:
        """Measure the benchmarks until a worker ends, and give those that this pair got to."""
        all_keys = [self.keys_to_run(benchmark) for benchmark in benchmarks]
        for side in (self.base, self.head):
            side.choose([keys[side] for keys in all_keys if side in keys])
        core = random.choice(describe_cpu().cores)
        done = []
        for benchmark, keys in zip(benchmarks, all_keys, strict=True):
            if not all(side.is_at(key) for side, key in keys.items()):
                break
            self._measure(benchmark, _shuffled(list(keys)), core, sampling_s)
            done.append(benchmark)
        return done


@dataclass(frozen=True, kw_only=True)
class PairedSession:
    """Starts pair after pair, for as long as a verdict is open and the budget lasts."""

    checkouts: Checkouts
    chosen: Sequence[Chosen]
    keyword: str
    settings: Settings
    budget_s: float | None
    scratch: reaper.Scratch

    def _start(self, checkout: Checkout, check_imports: bool) -> Side:
        moved = [Chosen(checkout.moved(path), test) for path, test in self.chosen]
        job = replace(
            own_job(
                [each for each in moved if each.path.exists()],
                self.keyword,
                [checkout.root, checkout.original],
            ),
            paired=True,
            may_lack_tests=checkout.name == BASE,
            import_rules=self.checkouts.import_rules[checkout] if check_imports else None,
        )
        return Side(checkout, job, self.scratch)

    @contextmanager
    def _pair(self, check_imports: bool) -> Iterator[Pair]:
        """Start a worker of each side, in random order, and wait until both have found their benchmarks."""
        with ExitStack() as stack:
            sides = {}
            for checkout in _shuffled([self.checkouts.base, self.checkouts.head]):
                side = self._start(checkout, check_imports)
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

    def _worth_another_pair(
        self, benchmarks: Sequence[PairedSamples], elapsed_s: float, pair_s: float
    ) -> list[PairedSamples]:
        """The benchmarks whose verdict is open. Once the budget is spent, only those with few pairs."""
        open_verdicts = unsettled(benchmarks, self.settings)
        budget_s = self.budget_s or max(BUDGET_S, BUDGET_EACH_S * len(benchmarks))
        if budget_s - elapsed_s > pair_s:
            return open_verdicts
        return [each for each in open_verdicts if len(each.log_ratios) < PAIRS_WHATEVER_THE_BUDGET]

    def run(self, show_progress: Callable[[str], None]) -> list[PairedSamples]:
        """Measure, and give every benchmark that either side has."""
        self._require_paths()
        began = time.monotonic()
        benchmarks: list[PairedSamples] = []
        wanted: list[PairedSamples] = []  # by the next pair
        never_run: set[PairedSamples] = set()
        while True:
            pair_began = time.monotonic()
            is_first = not benchmarks
            with self._pair(check_imports=is_first or bool(never_run)) as pair:
                if is_first:
                    benchmarks = pair.match_benchmarks()
                    if not benchmarks:
                        raise InputError("nothing to measure: no chosen test uses `measure` or `benchmark`")
                    wanted = [each for each in benchmarks if pair.keys_to_run(each)]
                    never_run = set(wanted)
                # A pair's start is worth about as much time as its samples.
                share_s = (time.monotonic() - pair_began) / max(len(wanted), 1)
                done = pair.measure(wanted, sampling_s=min(max(share_s, MIN_SAMPLING_S), MAX_SAMPLING_S))
            if wanted and not done:
                raise InputError(f"{wanted[0].named.key} is not collected every time; give it a stable id")
            never_run.difference_update(done)
            now = time.monotonic()
            again = never_run.union(self._worth_another_pair(benchmarks, now - began, now - pair_began))
            wanted = [each for each in benchmarks if each in again]
            if not wanted:
                return benchmarks
            show_progress(f"{len(wanted)} of {len(benchmarks)} still open")


def _repository_of(chosen: Sequence[Chosen]) -> Path:
    root = root_of(chosen[0].folder)
    for path, _ in chosen:
        if not path.resolve().is_relative_to(root):
            raise InputError(f"{path} is outside {root}; give paths of one repository")
    return root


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
    root = _repository_of(chosen)
    base_commit = commit_of(root, revision, "in a shallow clone, fetch it first")
    head = git_commit(root)
    with reaper.scratch() as scratch:
        checkouts = check_out(root, base_commit, build, scratch)
        session = PairedSession(
            checkouts=checkouts,
            chosen=chosen,
            keyword=keyword,
            settings=settings,
            budget_s=budget_s,
            scratch=scratch,
        )
        with Console(stderr=True).status("measuring", spinner="line", refresh_per_second=1) as status:
            benchmarks = session.run(status.update)
    outcome = judge_pairs(benchmarks, settings, require_gpu)
    notes = list(outcome.notes)
    if not checkouts.changed:
        notes.append("The two sides have the same files.")
    subject = f"{commit_text(head.id, head.dirty)} is compared with its base {commit_text(base_commit)}."
    return replace(outcome, subject=subject, notes=notes)
