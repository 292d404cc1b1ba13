"""A history that is kept on a branch of its own."""

import os
import shutil
import time
from pathlib import Path

from tools.action import job
from tools.action.job import CHECKOUT, Refusal, annotate
from warpmeter.git import GitError, git

ATTEMPTS = 5
PAGE = "report.html"
INDEX = "index.html"  # which GitHub Pages serves
_BOT = {"NAME": "github-actions[bot]", "EMAIL": "41898282+github-actions[bot]@users.noreply.github.com"}


def _tip(branch: str, index: str) -> str:
    """Fetch the branch into that index file. A remote that cannot be reached is no empty history."""
    if not git(CHECKOUT, "ls-remote", "origin", f"refs/heads/{branch}"):
        return ""
    job.fetch(f"refs/heads/{branch}")
    git(CHECKOUT, "read-tree", "FETCH_HEAD", variables={"GIT_INDEX_FILE": index})
    return git(CHECKOUT, "rev-parse", "FETCH_HEAD")


def fetch(branch: str, folder: Path) -> str:
    """Write the branch's files into `folder`, beside any others there. Give its tip, if it has one."""
    folder.mkdir(exist_ok=True)
    index = f"{folder}.index"
    tip = _tip(branch, index)
    if tip:
        prefix = f"--prefix={folder.as_posix()}/"
        git(CHECKOUT, "checkout-index", "--all", "--force", prefix, variables={"GIT_INDEX_FILE": index})
    return tip


def _renew_page(folder: Path) -> None:
    """Put the history's page beside its entries. It is the index too, unless the branch has another."""
    out = folder.with_name("page")
    if job.warpmeter("report", str(folder), f"--out={out}") or not (out / PAGE).exists():
        annotate("warning", "The history's page could not be made, so the earlier one stays.")
        return
    index = folder / INDEX
    page = folder / PAGE
    if not index.exists() or (page.exists() and index.read_bytes() == page.read_bytes()):
        shutil.copy(out / PAGE, index)
    shutil.copy(out / PAGE, page)
    (folder / ".nojekyll").touch()  # so that Pages serves the files as they are


def keep(branch: str, folder: Path) -> None:
    """Push the entries in `folder` and their page. None is removed, so after a race ours go on the tip."""
    variables = {f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in _BOT.items()}
    variables["GIT_INDEX_FILE"] = f"{folder}.index"
    for attempt in range(ATTEMPTS):
        time.sleep(attempt)
        tip = fetch(branch, folder)
        _renew_page(folder)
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
