"""A history that is kept on a branch of its own."""

import os
import time
from pathlib import Path

from tools.action import job
from tools.action.job import CHECKOUT, Refusal
from warpmeter.git import GitError, git

ATTEMPTS = 5
_BOT = {"NAME": "github-actions[bot]", "EMAIL": "41898282+github-actions[bot]@users.noreply.github.com"}


def _tip(branch: str, index: str) -> str:
    """Fetch the branch into that index file. A remote that cannot be reached is no empty history."""
    if not git(CHECKOUT, "ls-remote", "origin", f"refs/heads/{branch}"):
        return ""
    job.fetch(f"refs/heads/{branch}")
    git(CHECKOUT, "read-tree", "FETCH_HEAD", variables={"GIT_INDEX_FILE": index})
    return git(CHECKOUT, "rev-parse", "FETCH_HEAD")


def fetch(branch: str, folder: Path) -> None:
    """Make `folder`, with the entries that the branch has."""
    folder.mkdir()
    index = f"{folder}.index"
    if _tip(branch, index):
        git(
            CHECKOUT,
            "checkout-index",
            "--all",
            f"--prefix={folder.as_posix()}/",
            variables={"GIT_INDEX_FILE": index},
        )


def keep(branch: str, folder: Path) -> None:
    """Push the entries in `folder`. None is ever removed, so after a lost race ours go on the new tip."""
    variables = {f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in _BOT.items()}
    variables["GIT_INDEX_FILE"] = index = f"{folder}.index"
    for attempt in range(ATTEMPTS):
        time.sleep(attempt)
        tip = _tip(branch, index)
        parent = ["-p", tip] if tip else []
        git(
            CHECKOUT,
            f"--work-tree={folder}",
            "add",
            "--force",  # the runner's git may ignore *.json
            "--ignore-removal",
            "--",
            ".",
            ":!*.part",
            variables=variables,
        )
        message = f"Measure {os.environ['GITHUB_SHA']}"
        tree = git(CHECKOUT, "write-tree", variables=variables)
        commit = git(CHECKOUT, "commit-tree", *parent, "-m", message, tree, variables=variables)
        try:
            git(CHECKOUT, "push", "origin", f"{commit}:refs/heads/{branch}")
            return
        except GitError as error:
            last = error
    raise Refusal(f"the history was not kept, which takes `contents: write`: {last}")
