"""Running git. It needs only the standard library, since the action uses it before anything is installed."""

import os
import subprocess
from pathlib import Path

SUBMODULE_MODE = "160000"
# Asking must leave the user's index as it is, and an index of ours must hold every file.
_OPTIONS = ("--no-optional-locks", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
# git gives these to a hook. They would send every command to the hook's repository, whatever its folder.
_REPOSITORY_VARIABLES = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}


class GitError(OSError):
    """git is missing, or it refused a command. The message is one line."""


def environment_outside_git() -> dict[str, str]:
    """Our environment, without what ties it to one repository."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def git(
    folder: Path, *arguments: str, timeout_s: float | None = None, variables: dict[str, str] | None = None
) -> str:
    """Run git in `folder` with more environment `variables`, and give its output without the last newline."""
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, *arguments],
            cwd=folder,
            env=environment_outside_git() | (variables or {}),
            capture_output=True,
            timeout=timeout_s,
        )
    except FileNotFoundError:
        raise GitError("git is not installed, and this command needs it") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} gave no answer within {timeout_s} s") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]} failed in {folder}: {said}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def root_of(folder: Path) -> Path:
    """The root of the working tree that holds a folder."""
    return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()


def submodules(root: Path) -> list[Path]:
    """The folders of the submodules that a working tree has checked out, without those inside them."""
    entries = git(root, "ls-files", "-z", "--stage").split("\0")
    folders = [root / entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]
    return [folder for folder in folders if (folder / ".git").exists()]


def working_files(folder: Path, *patterns: str) -> list[str]:
    """The files that git tracks or would add, relative to a folder. With patterns, only those that match."""
    names = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns)
    return names.split("\0")[:-1]
