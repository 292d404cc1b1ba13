"""The option `--junit`, which the commands with a verdict share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError, refuse_special_file
from warpmeter.privacy import scrub

_STARTS = (b"<?xml", b"<testsuite")


def _clear(file: Path | None) -> Path | None:
    """Remove an earlier verdict, before any other argument can be refused.

    If FILE was forgotten, the next argument has taken its place: a run or a benchmark, which must stay.
    """
    if not file:
        return None
    refuse_special_file(file)
    if file.is_dir():
        raise InputError(f"--junit {file}: a folder; give a file's name, such as junit.xml")
    if file.exists():
        with file.open("rb") as opened:
            start = opened.read(max(map(len, _STARTS)))
        if start and not start.startswith(_STARTS) and file.suffix != ".xml":
            raise InputError(
                f"--junit {file}: this file is not XML, and would be overwritten; give another name"
            )
        file.unlink()
    return file


JunitOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_clear, is_eager=True, help="Also write the verdict as JUnit XML."),
]


@contextmanager
def errors_into(file: Path | None) -> Iterator[None]:
    """See to it that the file shows an error, unless the block writes its verdict there."""
    if not file:
        yield
        return
    from warpmeter.reports.views.junit import write_error

    write_error("The job did not finish.", file)
    try:
        yield
    except (InputError, OSError) as error:
        write_error(scrub(str(error)), file)
        raise
