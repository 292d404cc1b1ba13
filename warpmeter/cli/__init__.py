"""The commands. Each module imports what it needs only when its command runs, so `--help` is quick."""

import io
import sys
import traceback

import typer

from warpmeter.cli import audit, bisect, compare, diff, gate, report, run, spec, warps
from warpmeter.errors import InputError
from warpmeter.reports.format import printable

app = typer.Typer(
    help="What your GPU really delivers, how far that is from its datasheet, and why.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_ON_CODE = run.run, compare.compare, diff.diff, bisect.bisect
for command in (*_ON_CODE, report.report, gate.check, gate.accept, spec.spec, warps.warps, audit.audit):
    app.command(cls=spec.SpecCommand if command is spec.spec else None)(command)


def main() -> None:
    """Run the command line. A user's mistake, or a full disk, ends in one line and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold every name
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="warpmeter")
    except (InputError, OSError) as error:
        print(f"warpmeter: {printable(error)}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status would be 1, which says that a regression or a bad node was found
        traceback.print_exc()
        sys.exit(2)
