"""What the history gate leaves in a run's folder, so that the report can be rebuilt without the history."""

from pathlib import Path

import msgspec
from msgspec import Struct

from warpmeter.errors import InputError, refuse_special_file

SECTION_FILE = "gate-section.json"
VERDICTS_FILE = "gate.json"
_FORMAT_2_COLUMNS = ("benchmark", "verdict", "change", "detectable", "likely cause and notes")


class Strip(Struct):
    """One series over time, in the logarithm of its cost. The runs being judged stand at 0."""

    id: str
    change: str
    regressed: bool
    x: list[int]
    costs: list[float]
    levels: list[float]
    limit: float
    accepted: list[int]


class GateSection(Struct):
    """The gate's part of a report."""

    answer: list[str]
    rows: list[list[str]]
    strips: list[Strip]
    columns: tuple[str, ...] = _FORMAT_2_COLUMNS  # which did not store them

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("a row does not fit the columns")


class _Format1Verdict(Struct):
    id: str
    verdict: str
    fails: bool
    change: float | None = None
    detectable: float | None = None
    cause: str | None = None


def _from_format_1(verdicts: list[_Format1Verdict]) -> GateSection:
    """Make the section of a run that has only `gate.json`. That does not say whether the gate could judge."""
    answer = "The table has the gate's verdict on each benchmark."
    failing = [verdict.id for verdict in verdicts if verdict.fails]
    if failing:
        answer = f"Failed, first of all on {failing[0]}. {answer}"
    rows = []
    for each in verdicts:
        shares = ["" if share is None else f"{share:.1%}" for share in (each.change, each.detectable)]
        rows.append([each.id, each.verdict, *shares, each.cause or ""])
    return GateSection(answer=[answer], rows=rows, strips=[])


def write_gate_section(section: GateSection, folder: Path) -> None:
    (folder / SECTION_FILE).write_bytes(msgspec.json.encode(section))


def read_gate_section(folder: Path) -> GateSection | None:
    """Read what the gate left in a run's folder. None if no gate judged that run."""
    refuse_special_file(folder / SECTION_FILE)
    refuse_special_file(folder / VERDICTS_FILE)
    file = folder / SECTION_FILE
    try:
        if file.exists():
            return msgspec.json.decode(file.read_bytes(), type=GateSection)
        file = folder / VERDICTS_FILE
        if file.exists():
            return _from_format_1(msgspec.json.decode(file.read_bytes(), type=list[_Format1Verdict]))
    except (OSError, msgspec.DecodeError) as error:
        remedy = "remove it to rebuild the report without the gate's section"
        raise InputError(f"{file}: {error}; {remedy}") from None
    return None
