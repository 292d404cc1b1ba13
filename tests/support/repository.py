"""A user's git repository, for the tests of `compare` and of the action."""

import os
import subprocess
import textwrap

_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_WHO = "-c", "user.name=test", "-c", "user.email=", "-c", "protocol.file.allow=always"


def git(folder, *arguments):
    done = subprocess.run(
        ["git", *_WHO, *arguments], cwd=folder, env=os.environ | _ALONE, capture_output=True
    )
    assert not done.returncode, done.stderr
    return done.stdout.decode().strip()


def write(folder, files):
    """None deletes a file."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


def commit(folder, files):
    write(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", "A change")
    return git(folder, "rev-parse", "HEAD")


def every_file(folder):
    """The content and time of every file of a repository, those in `.git` too."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}
