"""Reading the user's own datasheets: a small CSV, as editors and spreadsheets save it."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError, refuse_special_file
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json

MAX_FILE_BYTES = 256 << 10
VENDOR_PREFIXES = ("nvidia", "geforce", "tesla", "amd", "ati", "radeon", "intel")
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .xls files begin


class ColumnRange(NamedTuple):
    """What a column may hold. The range catches a wrong unit, and tells 1,980 MHz from 1,980 TFLOP/s."""

    kind: type[int] | type[float]
    low: float
    high: float
    unit: str


RANGES = {
    "sms": ColumnRange(int, 1, 4096, "SMs"),
    "bus_bits": ColumnRange(int, 16, 65536, "bits"),
    "boost_mhz": ColumnRange(float, 50, 20000, "MHz"),
    "fp32_tflops": ColumnRange(float, 0.01, 999, "TFLOP/s"),
    "fp64_tflops": ColumnRange(float, 0.001, 999, "TFLOP/s"),
    "tensor_tflops": ColumnRange(float, 5, 20000, "TFLOP/s"),
    "tensor_fp8_tflops": ColumnRange(float, 10, 40000, "TFLOP/s"),
    "tensor_fp4_tflops": ColumnRange(float, 50, 80000, "TFLOP/s"),
    "tensor_fp64_tflops": ColumnRange(float, 0.1, 999, "TFLOP/s"),
    "memory_gbps": ColumnRange(float, 10, 50000, "GB/s"),
    "power_w": ColumnRange(float, 5, 5000, "W"),
}
COLUMNS = ("name", "cc", *RANGES)
# Remarks, and the other columns of our own table, so that a row copied from it is read.
IGNORED_COLUMNS = re.compile(
    r"(note|comment|remark|source)s?|variant|also|words|memory_gb|nvlinks|pcie_generation|pcie_width"
    r"|unconfirmed|derived|third_party"
)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A model's name without letter case, punctuation or the vendor's prefixes."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())
    while len(words) > 1 and words[0] in VENDOR_PREFIXES:
        del words[0]
    return " ".join(words)


def parse_cc(text: str) -> str:
    """Read a compute capability as "9.0", also from a spreadsheet's "9" or "9,00", and from "sm_90"."""
    cleaned = text.strip().lower()
    if re.fullmatch(r"1?\d", cleaned):
        return f"{int(cleaned)}.0"
    for form in (r"(\d{1,2})[.,](\d)0*", r"(?:sm_?)?(\d{1,2})(\d)"):
        if match := re.fullmatch(form, cleaned):
            return f"{int(match[1])}.{int(match[2])}"
    raise ValueError(f"{text[:40]!r} is not a compute capability; write one such as 8.6")


def _read_number(text: str, decimal_mark: str, group_mark: str) -> float | None:
    """Read a number that is written with these marks, or return None. Spaces and apostrophes also group."""
    separator = rf"[{group_mark} '\u2019]"
    grouped_digits = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    pattern = rf"\+?(?=.?\d)(?:{grouped_digits}|\d*)(?:[{decimal_mark}]\d*)?(?:[eE][-+]?\d+)?"
    if not re.fullmatch(pattern, text):
        return None
    return float(re.sub(separator, "", text).replace(decimal_mark, "."))


def _parse_figure(column: str, text: str) -> float:
    """Read a cell with a decimal point or a decimal comma, whichever gives a value that the column allows."""
    kind, low, high, unit = RANGES[column]
    with_point = _read_number(text, decimal_mark=".", group_mark=",")
    with_comma = _read_number(text, decimal_mark=",", group_mark=".")
    readings = {value for value in (with_point, with_comma) if value is not None}
    allowed = sorted(value for value in readings if low <= value <= high and value == kind(value))
    if len(allowed) > 1:
        raise ValueError(f"{column} {text!r} may be {allowed[0]:g} or {allowed[1]:g}; write one of those")
    if not allowed:
        number = "whole number" if kind is int else "number"
        raise ValueError(f"{column} is {text[:40]!r}; write a plain {number} of {unit}, {low:g} to {high:g}")
    return kind(allowed[0])


def _filled_lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is neither empty nor a comment."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0].startswith("#"):
            yield reader.line_num, cells


def _split_at_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Find the header, which may stand under a title. Return it with the lines below it."""
    for delimiter in ",;\t|":
        lines = _filled_lines(text, delimiter)
        for _, cells in lines:
            header = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
            if "name" in header:
                return header, lines
    raise ValueError("no header with a `name` column; start the file with a line such as name,fp32_tflops")


def _check_header(header: list[str]) -> None:
    for column in filter(None, header):
        if column not in COLUMNS and not IGNORED_COLUMNS.fullmatch(column):
            raise ValueError(f"unknown column {column[:40]!r}; use {', '.join(COLUMNS)} or note")
        if header.count(column) > 1:
            raise ValueError(f"the column {column} is there twice; keep one")


def _parse_row(header: list[str], cells: list[str]) -> UserDatasheet:
    if any(header[len(cells) :]):
        raise ValueError(f"cut short at {len(cells)} of {len(header)} cells; leave an unknown figure empty")
    if any(cell and not column for column, cell in zip_longest(header, cells)):
        raise ValueError("a cell under no column; name its column, and write decimals with a point")
    given = {column: cell for column, cell in zip(header, cells, strict=False) if cell and column in COLUMNS}
    name = " ".join(given.pop("name", "").split())
    if not plain_name(name):
        raise ValueError("no name; give the name that the driver reports")
    if "\ufffd" in name:
        raise ValueError("the name is not UTF-8 text; save the file as UTF-8")
    if not given.keys() & RANGES.keys():
        raise ValueError(f"{name[:80]!r} has no figure; give one of {', '.join(RANGES)}")
    values: Json = {}
    for column, cell in given.items():
        values[column] = parse_cc(cell) if column == "cc" else _parse_figure(column, cell)
    return UserDatasheet(name=name, **values)


def _parse_rows(text: str) -> tuple[UserDatasheet, ...]:
    """Parse the whole text. Raises `ValueError` with the cause, and with the line where there is one."""
    header, lines = _split_at_header(text)
    _check_header(header)
    rows = []
    line_of_card: dict[tuple[object, ...], int] = {}
    for line, cells in lines:
        try:
            row = _parse_row(header, cells)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        card = (plain_name(row.name), row.sms, row.bus_bits)
        if card in line_of_card:
            raise ValueError(
                f"line {line} repeats the card of line {line_of_card[card]}; keep one, or give their bus_bits"
            )
        line_of_card[card] = line
        rows.append(row)
    if not rows:
        raise ValueError("no datasheet under the header; add a row for each card")
    return tuple(rows)


def read_user_datasheets(path: Path) -> tuple[UserDatasheet, ...]:
    """Read the rows of a `--sheet` file. Raises `InputError` with the file's name and the remedy."""
    refuse_special_file(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"larger than the limit of {MAX_FILE_BYTES >> 10} KiB for a datasheet file")
        if data.startswith(WORKBOOK_SIGNATURES):
            raise ValueError("a workbook, not text; save it as CSV")
        text = data.decode(json.detect_encoding(data), errors="replace")
        return _parse_rows(unicodedata.normalize("NFKC", text))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a CSV file of datasheets") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error}); save it as CSV") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
