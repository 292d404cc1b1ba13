"""Datasheets and per-architecture rates, and which of them apply to a device."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files

from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.specs.user_csv import RANGES, plain_name

# Drivers count an HBM bus with or without its spare channels. Two cards of one name differ by far more.
BUS_TOLERANCE = 0.07
# Words that are never left out of a name.
OTHER_MODEL = {"ti", "super", "d", "v2", "sff", "oem", "max", "agx", "144gb"}
LAPTOP = re.compile(
    r"\b(laptop|mobile|notebook|mx ?\d{3}|\d{3,4}mx?"
    r"|rtx 2050|gtx 1650 ti|quadro (rtx 3000|t1000|t2000)|t(500|550|1200|2000))\b"
)
# Desktop cards whose names laptops report too. Those report a lower clock, and no desktop card does.
ALSO_IN_LAPTOPS = re.compile(r"gtx 1650|gtx 1660 ti|rtx 20[678]0|rtx 20[78]0 super|quadro rtx [45]000")
LAPTOP_CLOCK = 0.97


@dataclass(frozen=True, kw_only=True)
class Datasheet(UserDatasheet):
    """What was published for one model. None is a value that was not."""

    variant: str = ""  # what tells it from other cards of its name; the name alone means the one without
    memory_gb: float | None = None
    also: str = ""  # another name under which drivers report it
    words: str = ""  # that people add to its name, as "SXM"
    nvlinks: int = 0  # that are up on a whole board of such modules
    # For each field that is not the vendor's own: "unconfirmed", "derived", "third-party" or "yours".
    provenance: dict[str, str] = field(default_factory=dict)
    note: str = ""
    source: str = ""

    @property
    def names(self) -> set[str]:
        return {plain_name(name) for name in (self.name, self.also) if name}

    @property
    def label(self) -> str:
        """What a user types to get this card and no other."""
        return f"{self.name} {self.variant}".strip()

    def tflops(self, unit: str, architecture: "Architecture | None") -> tuple[float, str]:
        """Its rate for one of `UNITS`, or NaN, and the provenance. A tensor rate may follow from another."""
        column = "tensor_tflops" if unit == "tensor_fp16" else f"{unit}_tflops"
        if stated := getattr(self, column, None):
            return stated, self.provenance.get(column, "")
        base = "fp64" if unit == "tensor_fp64" else "tensor_fp16"
        if unit.startswith("tensor") and unit != base and architecture:
            value, provenance = self.tflops(base, architecture)
            value *= (architecture.rates.get(unit) or math.nan) / (architecture.rates.get(base) or math.nan)
            if not math.isnan(value):
                return value, "unconfirmed" if unit in architecture.unconfirmed else provenance or "derived"
        return math.nan, ""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What one SM of a model can do."""

    cc: str
    name: str
    memory: str  # "hbm", "gddr" or "integrated"
    threads_per_sm: int
    nvlink_gbps: float  # each way on one link; NaN if it has none
    rates: dict[str, int]  # FMAs a clock for each of `UNITS`: 0 without the unit, absent if unknown
    unconfirmed: frozenset[str]


def dram_gbps(memory_clock_mhz: float, bus_bits: float) -> float:
    """The limit of a bus that moves data on both edges of the clock. Wrong for an integrated GPU."""
    return 2 * memory_clock_mhz * bus_bits / 8 / 1e3


@cache
def read_table(name: str) -> tuple[dict[str, str], ...]:
    """The rows of one of our own tables, without their empty cells."""
    text = (files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8")
    return tuple(
        {key: cell for key, cell in row.items() if cell} for row in csv.DictReader(text.splitlines())
    )


_TENSOR_UNITS = (column for column in read_table("architectures")[0] if column.startswith("tensor_"))
UNITS = ("fp32", "fp64", "fp16", "bf16", "int32", *_TENSOR_UNITS)


@cache
def all_datasheets() -> tuple[Datasheet, ...]:
    """The datasheets that come with warpmeter."""
    sheets = []
    for row in read_table("datasheets"):
        cells: Json = dict(row)
        provenance = {
            column: kind.replace("_", "-")
            for kind in ("third_party", "derived", "unconfirmed")
            for column in cells.pop(kind, "").split()
        }
        cells |= {column: RANGES[column].kind(cells[column]) for column in RANGES.keys() & cells.keys()}
        cells |= {"nvlinks": int(cells.get("nvlinks", 0)), "memory_gb": float(cells["memory_gb"])}
        sheets.append(Datasheet(**cells, provenance=provenance))
    return tuple(sheets)


def find_architecture(cc: str, name: str = "") -> Architecture | None:
    """The rates of a compute capability, lowered where the model called `name` has reduced rates."""
    row = next((row for row in read_table("architectures") if row["cc"] == cc), None)
    if row is None:
        return None
    unconfirmed = row.get("unconfirmed", "").split()
    for cut in read_table("reduced_rates"):
        if cut["cc"] == cc and re.search(rf"\b({cut['models']})\b", name, re.IGNORECASE):
            row = row | cut
            unconfirmed += cut.get("unconfirmed", "").split()
    return Architecture(
        cc=cc,
        name=row["name"],
        memory=row["memory"],
        threads_per_sm=int(row["threads_per_sm"]),
        nvlink_gbps=float(row.get("nvlink_gbps", "nan")),
        rates={unit: int(row[unit]) for unit in UNITS if unit in row},
        unconfirmed=frozenset(unconfirmed),
    )


def is_laptop(name: str) -> bool:
    """Whether this is the name of a laptop's GPU. Some Turing laptops report a desktop card's name."""
    plain = plain_name(name)
    max_q = "max q" in plain and "6000" not in plain  # the RTX PRO 6000 Max-Q is a workstation's card
    # Drivers write "SUPER" for the desktop cards, and only the letter case tells these two from them.
    return bool(max_q or LAPTOP.search(plain) or re.search(r"GeForce RTX 20[78]0 Super$", name))


def datasheets_named(name: str) -> list[Datasheet]:
    """Our datasheets of exactly this name, but for letter case and the vendor's prefixes."""
    plain = plain_name(name)
    return [sheet for sheet in all_datasheets() if plain in sheet.names]


def name_words(text: str) -> set[str]:
    """The words of a name, however it is spaced: "RTX4060Ti 16 GB" has those of "RTX 4060 Ti 16GB"."""
    spaced = re.sub(r"(?<=\b[gr]tx)(?=\d)|(?<=\d{4})(?=ti|super|d\b)", " ", plain_name(text))
    return set(re.sub(r"\b(\d+) ?gb?\b", r"\1gb", spaced).split())


def sheet_words(sheet: Datasheet) -> set[str]:
    """All that people may call it by."""
    return name_words(f"{sheet.label} {sheet.words}" + (f" {sheet.memory_gb:g}GB" if sheet.memory_gb else ""))


def cards_meant(text: str) -> list[Datasheet]:
    """Those of exactly this name, or else all that have each of its words, as "4060 Ti 16GB"."""
    said = name_words(text)

    def fits(sheet: Datasheet) -> bool:
        words = sheet_words(sheet)
        return bool(said) and said <= words and OTHER_MODEL.isdisjoint(words - said)

    return datasheets_named(text) or list(filter(fits, all_datasheets()))


def datasheets_meant(text: str) -> list[Datasheet]:
    """`cards_meant`, for a caller that goes by a device's name: no name proves an "RTX 4060 Ti 16GB"."""
    cards = cards_meant(text)
    names = {card.name for card in cards}
    return [] if len(names) == 1 and cards != datasheets_named(*names) else cards


def _agrees(sheet: UserDatasheet, gpu: Json, *columns: str) -> bool:
    """Whether nothing that both state tells them apart. A driver reports 0 for what it does not know."""
    stated = vars(sheet)
    return all(
        math.isclose(stated[column], gpu[column], rel_tol=BUS_TOLERANCE)
        if column == "bus_bits"
        else stated[column] == gpu[column]
        for column in columns
        if stated.get(column) and gpu.get(column)
    )


def _in_a_laptop(sheet: Datasheet, gpu: Json) -> bool:
    slow = 0 < (gpu.get("clock_mhz") or 0) < LAPTOP_CLOCK * (sheet.boost_mhz or 0)
    return slow and bool(ALSO_IN_LAPTOPS.fullmatch(plain_name(sheet.name)))


def _nearest(sheets: Sequence[Datasheet], gpu: Json) -> Datasheet | None:
    """Among cards of one name: by the memory's size, then by its speed, then the one that is no variant.

    Neither has to match, since error correction takes some of the size and a board may have more.
    """
    size_gb = gpu.get("memory_gb") or gpu.get("memory_bytes", 0) / 2**30

    def distance(sheet: Datasheet) -> tuple[float, ...]:
        gbps = gpu.get("memory_gbps") or dram_gbps(gpu.get("memory_clock_mhz", 0), sheet.bus_bits or 0)
        pairs = (size_gb, sheet.memory_gb), (gbps, sheet.memory_gbps)
        return *(abs(seen - stated) if seen and stated else 0 for seen, stated in pairs), bool(sheet.variant)

    best = [sheet for sheet in sheets if distance(sheet) == min(map(distance, sheets))]
    return best[0] if len(best) == 1 else None


def find_datasheet(gpu: Json, user_sheets: Sequence[UserDatasheet] = ()) -> Datasheet | None:
    """The datasheet of exactly this name that the device's attributes confirm, under the user's own figures.

    A user's row applies even at another SM count, which then shows as a factor of the gap.
    """
    ours = [s for s in datasheets_named(gpu["name"]) if _agrees(s, gpu, "cc", "sms", "bus_bits")]
    sheet = _nearest(ours, gpu)
    sheet = None if sheet and _in_a_laptop(sheet, gpu) else sheet
    names = sheet.names if sheet else {plain_name(gpu["name"])}
    rows = [r for r in user_sheets if plain_name(r.name) in names and _agrees(r, gpu, "cc", "bus_bits")]
    rows = [row for row in rows if _agrees(row, gpu, "sms")] or rows
    if len(rows) != 1:
        return sheet
    yours = {column: value for column, value in vars(rows[0]).items() if value and column != "name"}
    sheet = sheet or Datasheet(name=rows[0].name)
    return replace(sheet, **yours, provenance=sheet.provenance | dict.fromkeys(yours, "yours"))
