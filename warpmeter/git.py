"""Running git. It needs only the standard library, since the action uses it before anything is installed."""

import os
import subprocess
from pathlib import Path

# Asking must leave the user's index as it is, and an index of ours must hold every file.
_OPTIONS = ("--no-optional-locks", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")


class GitError(OSError):
    """git is missing, or it refused a command. The message is one line."""


def git(
    folder: Path, *arguments: str, timeout_s: float | None = None, variables: dict[str, str] | None = None
) -> str:
    """Run git in `folder` with more environment `variables`, and give its output without the last newline."""
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, *arguments],
            cwd=folder,
            env=os.environ | (variables or {}),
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
