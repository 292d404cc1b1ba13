"""The option `--out`, which removes an earlier verdict that a failed command would seem to have given."""

from collections.abc import Callable
from pathlib import Path

import typer

_PAGES = ("report.md", "report.html")


def out_option(clear: Callable[[Path | None], Path | None], help_text: str) -> object:
    """Make the option. It is eager, so it clears before any other argument can be refused."""
    return typer.Option(metavar="DIR", callback=clear, is_eager=True, help=help_text)


def _remove(out: Path, *names: str) -> None:
    for name in names:
        (out / name).unlink(missing_ok=True)


def clear_comparison(out: Path | None) -> Path | None:
    """Remove the verdict of `warpmeter compare`."""
    if out and out.is_dir():
        _remove(out, "compare.json", "compare.md")
    return out


def clear_diff(out: Path | None) -> Path | None:
    """Remove the verdict of `warpmeter diff`, with the diffs of its kernels."""
    if out and out.is_dir():
        _remove(out, "diff.json", "diff.md")
        for file in out.glob("sass/*.sm_*.diff"):
            file.unlink()
    return out


def clear_report(out: Path | None) -> Path | None:
    """Remove a report's verdict, with the pages that state it. A run's own folder keeps all that it has."""
    if not out or not out.is_dir() or (out / "run.json").exists():
        return out
    if (out / "verdict.json").exists():
        _remove(out, "verdict.json", *_PAGES)
    if (out / "gate.json").exists() or (out / "history.csv").exists():
        _remove(out, "report.html")
    _remove(out, "gate.json", "gate.md", "gate-section.json")
    return out
