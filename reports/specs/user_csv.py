"""Reading the user's own datasheets: a small CSV, as editors and spreadsheets save it."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json

MAX_SHEET_BYTES = 256 << 10
PREFIXES = ("nvidia", "geforce", "tesla", "amd", "ati", "radeon", "intel")


class Range(NamedTuple):
    """What a column may hold. The range catches a wrong unit, and tells 1,980 MHz from 1,980 TFLOP/s."""

    kind: type[int] | type[float]
    low: float
    high: float
    unit: str


RANGES = {
    "sms": Range(int, 1, 4096, "SMs"),
    "bus_bits": Range(int, 16, 65536, "bits"),
    "boost_mhz": Range(float, 50, 20000, "MHz"),
    "fp32_tflops": Range(float, 0.01, 999, "TFLOP/s"),
    "fp64_tflops": Range(float, 0.001, 999, "TFLOP/s"),
    "tensor_tflops": Range(float, 5, 20000, "TFLOP/s"),
    "tensor_fp8_tflops": Range(float, 10, 40000, "TFLOP/s"),
    "tensor_fp4_tflops": Range(float, 50, 80000, "TFLOP/s"),
    "tensor_fp64_tflops": Range(float, 0.1, 999, "TFLOP/s"),
    "memory_gbps": Range(float, 10, 50000, "GB/s"),
    "power_w": Range(float, 5, 5000, "W"),
}
COLUMNS = ("name", "cc", *RANGES)
# Remarks, and the other columns of our own table, so that a row copied from it is read.
IGNORED = re.compile(
    r"(note|comment|remark|source)s?|variant|also|words|memory_gb|nvlinks|unconfirmed|derived|third_party"
)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A model's name without letter case, punctuation or the vendor's prefixes."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())
    while len(words) > 1 and words[0] in PREFIXES:
        del words[0]
    return " ".join(words)


def parse_cc(text: str) -> str:
    """A compute capability as "9.0", also from a spreadsheet's "9" or "9,00", and from "sm_90"."""
    forms = r"(\d{1,2})[.,](\d)0*|(1?\d)|(?:sm_?)?(\d{1,2})(\d)"
    if not (match := re.fullmatch(forms, text.strip().lower())):
        raise ValueError(f"{text[:40]!r} is no compute capability; write one such as 8.6")
    major, minor, *_ = *filter(None, match.groups()), "0"
    return f"{int(major)}.{int(minor)}"


def _number(column: str, text: str) -> float:
    """The one reading of `text`, with a decimal point or a decimal comma, that the column allows."""
    kind, low, high, unit = RANGES[column]
    readings = set()
    for point, group in (".,", ",."):
        grouped = rf"[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+"
        if re.fullmatch(rf"\+?(?=.?\d)(?:{grouped}|\d*)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?", text):
            readings.add(float(re.sub(rf"[{group} '\u2019]", "", text).replace(point, ".")))
    allowed = sorted(value for value in readings if low <= value <= high and value == kind(value))
    if len(allowed) > 1:
        raise ValueError(f"{column} {text!r} may be {allowed[0]:g} or {allowed[1]:g}; write one of those")
    if not allowed:
        number = "whole number" if kind is int else "number"
        raise ValueError(f"{column} is {text[:40]!r}; write a plain {number} of {unit}, {low:g} to {high:g}")
    return kind(allowed[0])


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with its line's number."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0].startswith("#"):
            yield reader.line_num, cells


def _table(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, which may stand under a title, and the rows below it."""
    for delimiter in ",;\t|":
        lines = _lines(text, delimiter)
        for _, cells in lines:
            header = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
            if "name" in header:
                return header, lines
    raise ValueError("no header with a `name` column; start the file with a line such as name,fp32_tflops")


def _row(header: list[str], cells: list[str]) -> UserDatasheet:
    if len(cells) < len(header) and any(header[len(cells) :]):
        raise ValueError(f"cut short at {len(cells)} of {len(header)} cells; leave an unknown figure empty")
    if any(cell for index, cell in enumerate(cells) if index >= len(header) or not header[index]):
        raise ValueError("a cell under no column; name its column, and write decimals with a point")
    given = {column: cell for column, cell in zip(header, cells, strict=False) if cell and column in COLUMNS}
    name = " ".join(given.pop("name", "").split())
    if not plain_name(name):
        raise ValueError("no name; give the name that the driver reports")
    if "\ufffd" in name:
        raise ValueError("the name is not UTF-8 text; save the file as UTF-8")
    if not given.keys() & RANGES.keys():
        raise ValueError(f"{name[:80]!r} has no figure; give one of {', '.join(RANGES)}")
    values: Json = {key: parse_cc(cell) if key == "cc" else _number(key, cell) for key, cell in given.items()}
    return UserDatasheet(name=name, **values)


def _rows(text: str) -> Iterator[UserDatasheet]:
    header, lines = _table(text)
    for column in filter(None, header):
        if column not in COLUMNS and not IGNORED.fullmatch(column):
            raise ValueError(f"unknown column {column[:40]!r}; use {', '.join(COLUMNS)} or note")
        if header.count(column) > 1:
            raise ValueError(f"the column {column} is there twice; keep one")
    seen: dict[tuple[object, ...], int] = {}
    for line, cells in lines:
        try:
            row = _row(header, cells)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        first = seen.setdefault((plain_name(row.name), row.sms, row.bus_bits), line)
        if first != line:
            raise ValueError(
                f"line {line} repeats the card of line {first}; keep one, or give their bus_bits"
            )
        yield row
    if not seen:
        raise ValueError("no datasheet under the header; add a row for each card")


def read_user_datasheets(path: Path) -> tuple[UserDatasheet, ...]:
    """The rows of a `--sheet` file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SHEET_BYTES + 1)
        if len(data) > MAX_SHEET_BYTES:
            raise ValueError(f"larger than the limit of {MAX_SHEET_BYTES >> 10} KiB for a datasheet file")
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError("a workbook, not text; save it as CSV")
        text = data.decode(json.detect_encoding(data), errors="replace")
        return tuple(_rows(unicodedata.normalize("NFKC", text)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a CSV file of datasheets") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error}); save it as CSV") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
