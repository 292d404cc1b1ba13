"""The docs' commands and Python run as they are written, and their links lead somewhere.

The word after a block's language says what can be done with it. `file=NAME` is saved, or for a diff applied.
`gpu` and `manual` need a GPU, a cluster or the reader's own files, so they are only parsed. A `console` block
must print what it shows, where a line of `...` stands for any lines, and with `varies` figures may differ.
`gitlab` blocks are run by `test_gitlab_jobs.py`.
"""

import ast
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from warpmeter.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IDENTITY = {f"GIT_{who}_{what}": "reader" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def run(folder, *command, statuses=(0,)):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | IDENTITY | {"PATH": path, "COLUMNS": "80", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode in statuses, (command, done.stdout, done.stderr)
    return done.stdout


def shows(shown, printed, varies=False):
    """Where the figures vary, so may the verdict: only the names of the table's rows must be there."""
    if varies:
        return all(name in printed for name in re.findall(r"^(\S.*?)  ", shown, re.MULTILINE))
    pattern = "".join("(.*\n)*" if line == "..." else re.escape(line) + " *\n" for line in shown.splitlines())
    return bool(re.fullmatch(pattern, printed))


def test_output_that_differs_is_noticed():
    assert shows("a 1\n...\nd", "a 1\nb\nc\nd\n") and shows("a (b)  1 s", "a (b)  2 s\n", varies=True)
    assert (
        not shows("a 1\n...", "a 2\nb\n") and not shows("a", "a\nb\n") and not shows("a  1", "", varies=True)
    )


def parse(script):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"\bwarpmeter (\w+ .*)", script):
        name, *arguments = shlex.split(line, comments=True)
        commands[name].make_context(name, arguments)


def test_a_flag_that_does_not_exist_is_noticed():
    with pytest.raises(Exception, match="No such option"):
        parse("warpmeter run --quik")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the guides use a POSIX shell")
@pages
def test_a_reader_can_follow_the_page(page, tmp_path):
    (tmp_path / "reference").symlink_to(ROOT / "reference")
    run(tmp_path, "git", "init", "-q")
    (tmp_path / ".git" / "info" / "exclude").write_text("reference\n")
    for language, how, text in BLOCK.findall(text_of(page)):
        if how.startswith("file="):
            (file := tmp_path / how.removeprefix("file=")).parent.mkdir(exist_ok=True)
            if language == "diff":
                before, after = (re.sub(rf"(?m)^\{sign}.*\n|^.", "", text) for sign in "+-")
                assert before in file.read_text()
                text = file.read_text().replace(before, after)
            file.write_text(text)
        elif how == "gitlab":
            continue
        elif how in ("gpu", "manual"):
            {"python": ast.parse, "sh": parse}[language](text)
        elif language == "console":
            command, shown = text.removeprefix("$ ").split("\n", 1)
            printed = run(tmp_path, "bash", "-c", command, statuses=(0, 1) if how == "varies" else (0,))
            assert shows(shown, printed, how == "varies"), printed
        elif language in ("sh", "python"):
            run(tmp_path, *{"sh": ("bash", "-ec"), "python": (sys.executable, "-c")}[language], text)


@pages
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_family_has_a_section():
    headings = " ".join(re.findall(r"^## (.*):", text_of(ROOT / "docs" / "families.md"), re.MULTILINE))
    families = {file.stem.removeprefix("bench_") for file in (ROOT / "benchmarks").glob("bench_*.py")}
    assert {*re.findall(r"`(\w+)`", headings)} == families
