"""What GitHub tells a step, and the commands that the steps run."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path
from typing import Any

from warpmeter.git import git, submodules

CHECKOUT = Path()  # each step works in the job's workspace


class Refusal(Exception):
    """The job cannot be judged, for this reason."""


def given(name: str) -> str:
    """One of the action's inputs."""
    return os.environ.get(f"INPUT_{name}", "").strip()


def event() -> dict[str, Any]:
    return dict(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()))


def append(variable: str, text: str) -> None:
    """Add a line to the file that GitHub names in this variable."""
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def annotate(level: str, text: str) -> None:
    print(f"::{level}::{' '.join(text.split()).replace('%', '%25')}", flush=True)


def trust_workspace(config: Path) -> None:
    """Let this step's git use the workspace and its submodules, which in a container have another owner.

    Before 2.38 git takes `safe.directory` only from the system's or the user's settings. So `config` becomes
    the user's, and includes the files that it replaces.
    """
    home = Path(os.environ.get("HOME", ""))
    theirs = [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config"), home / ".gitconfig"]
    if "GIT_CONFIG_GLOBAL" in os.environ:
        theirs = [Path(os.environ["GIT_CONFIG_GLOBAL"])]
    for file in filter(Path.is_file, theirs):
        git(config.parent, "config", f"--file={config}", "--add", "include.path", str(file.resolve()))
    os.environ["GIT_CONFIG_GLOBAL"] = str(config)
    folders = [CHECKOUT.resolve()]
    while folders:
        folder = folders.pop()
        git(config.parent, "config", f"--file={config}", "--add", "safe.directory", folder.as_posix())
        folders += submodules(folder)


def fetch(revision: str) -> None:
    """Fetch one revision. A whole clone stays whole, for the steps that follow."""
    if git(CHECKOUT, "rev-parse", "--is-shallow-repository") == "true":
        git(CHECKOUT, "fetch", "--depth=1", "origin", revision)
    else:
        git(CHECKOUT, "fetch", "origin", revision)


def warpmeter(*arguments: str) -> int:
    """Run warpmeter, and give its exit status. Meanwhile no line of the log counts as a command."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        return subprocess.call(
            [sys.executable, "-P", "-m", "warpmeter", *arguments], stderr=subprocess.STDOUT
        )
    finally:
        print(f"\n::{resume}::", flush=True)
