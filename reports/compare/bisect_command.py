"""The `warpmeter bisect` command that follows up a failed gate."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from warpmeter.git import GitError, working_files
from warpmeter.privacy import masked
from warpmeter.reports.compare.history.since import MOST_SENTENCES, by_first_step
from warpmeter.reports.compare.history.timeline import Step

MOST_NAMES = 5  # of functions and of files; a few are enough to find the commit


def bisect_command(
    paths: Sequence[str], *, good: str, bad: str = "", keyword: str = "", build: str = ""
) -> str:
    """Write the command for a POSIX shell. It is posted in public, so secrets and the home are masked."""
    words = ["warpmeter", "bisect", *(f"./{path}" if path.startswith("-") else path for path in paths)]
    for option, value in {"--good": good, "--bad": bad, "-k": keyword, "--build": masked(build)}.items():
        if value:
            words += [option, value]
    return shlex.join(words)


def _repository_files() -> list[str]:
    """The Python files of the repository that we are in, relative to the current folder."""
    try:
        return working_files(Path(), ":/*.py")
    except GitError:
        return []


def _for_one_range(steps: Sequence[Step], files: Sequence[str]) -> str:
    """The command for the first steps of some regressions. It is empty where bisecting could find nothing."""
    good = steps[0].last_good.run.commit.id
    bad = steps[0].first_bad.run.commit.id
    benchmarks = [step.first_bad.benchmark for step in steps if step.first_bad.benchmark.file]
    if not good or not bad or good == bad or not benchmarks:
        return ""
    sources = list(dict.fromkeys((benchmark.file, benchmark.function) for benchmark in benchmarks))[
        :MOST_NAMES
    ]
    paths = []
    for end in dict.fromkeys(file for file, _ in sources):  # a run stores only the end of a path
        paths += [file for file in files if f"/{file}".endswith(f"/{end}")] or [end]
    keyword = " or ".join(dict.fromkeys(function for _, function in sources))
    return bisect_command(paths, good=good, bad=bad, keyword=keyword)


def commands_for(regressions: Sequence[Sequence[Step]]) -> list[str]:
    """Give a command for each range of commits in which some of these regressions began."""
    groups = by_first_step(regressions)[:MOST_SENTENCES]
    files = _repository_files() if groups else []
    commands = [_for_one_range([steps[0] for steps in group], files) for group in groups]
    return list(filter(None, commands))
