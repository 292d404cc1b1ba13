"""Clearing `--out` of an earlier verdict, which a command that fails would seem to have given.

These are eager callbacks of that option, so they run before any other argument can be refused.
"""

from pathlib import Path

_PAGES = ("report.md", "report.html")


def _remove(out: Path, *names: str) -> None:
    for name in names:
        (out / name).unlink(missing_ok=True)


def clear_comparison(out: Path | None) -> Path | None:
    """Remove the verdict of `warpmeter compare`."""
    if out and out.is_dir():
        _remove(out, "compare.json", "compare.md")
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
