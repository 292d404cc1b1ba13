"""The tables that come with warpmeter: datasheets, and the rates of each architecture."""

import csv
import math
import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.specs.user_csv import RANGES, plain_name

LAPTOP = re.compile(
    r"\b(laptop|mobile|notebook|mx ?\d{3}|\d{3,4}mx?"
    r"|rtx 2050|gtx 1650 ti|quadro (rtx 3000|t1000|t2000)|t(500|550|1200|2000))\b"
)
ALSO_IN_LAPTOPS = re.compile(r"gtx 1650|gtx 1660 ti|rtx 20[678]0|rtx 20[78]0 super|quadro rtx [45]000")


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


@dataclass(frozen=True, kw_only=True)
class Datasheet(UserDatasheet):
    """What was published for one model. None is a value that was not."""

    variant: str = ""  # what tells it from other cards of its name; the name alone means the one without
    memory_gb: float | None = None
    also: str = ""  # another name under which drivers report it
    words: str = ""  # that people add to its name, as "SXM"
    nvlinks: int = 0  # that are up on a whole board of such modules
    pcie_generation: int = 0  # these two are from TechPowerUp's database, and 0 where it has no clear entry
    pcie_width: int = 0
    # For each field that is not the vendor's own: "unconfirmed", "derived", "third-party" or "yours".
    provenance: dict[str, str] = field(default_factory=dict)
    note: str = ""
    source: str = ""

    @property
    def names(self) -> set[str]:
        """The names under which drivers report it, each as `plain_name` gives it."""
        return {plain_name(name) for name in (self.name, self.also) if name}

    @property
    def label(self) -> str:
        """What a user types to get this card and no other."""
        return f"{self.name} {self.variant}".strip()

    @property
    def shares_name_with_laptops(self) -> bool:
        """Whether it is a desktop card whose name the GPUs of laptops report too."""
        return bool(ALSO_IN_LAPTOPS.fullmatch(plain_name(self.name)))

    def tflops(self, unit: str, architecture: Architecture | None) -> tuple[float, str]:
        """Its rate for one of `UNITS`, or NaN, and the provenance.

        A rate of the tensor cores that is not stated follows from another, by the architecture's ratio.
        """
        column = "tensor_tflops" if unit == "tensor_fp16" else f"{unit}_tflops"
        if stated := getattr(self, column, None):
            return stated, self.provenance.get(column, "")
        base_unit = "fp64" if unit == "tensor_fp64" else "tensor_fp16"
        if not unit.startswith("tensor") or unit == base_unit or not architecture:
            return math.nan, ""
        base_tflops, base_provenance = self.tflops(base_unit, architecture)
        rate = architecture.rates.get(unit)
        base_rate = architecture.rates.get(base_unit)
        if math.isnan(base_tflops) or not rate or not base_rate:
            return math.nan, ""
        tflops = base_tflops * (rate / base_rate)
        if unit in architecture.unconfirmed:
            return tflops, "unconfirmed"
        return tflops, base_provenance or "derived"


def dram_gbps(memory_clock_mhz: float, bus_bits: float) -> float:
    """The theoretical peak of a bus that moves data on both clock edges. Wrong for an integrated GPU."""
    return 2 * memory_clock_mhz * bus_bits / 8 / 1e3


@cache
def read_table(name: str) -> tuple[dict[str, str], ...]:
    """Read the rows of one of our own tables, without their empty cells."""
    text = (files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8")
    rows = []
    for row in csv.DictReader(text.splitlines()):
        rows.append({column: cell for column, cell in row.items() if cell})
    return tuple(rows)


_TENSOR_UNITS = [column for column in read_table("architectures")[0] if column.startswith("tensor_")]
UNITS = ("fp32", "fp64", "fp16", "bf16", "int32", *_TENSOR_UNITS)


def _parse_datasheet(row: dict[str, str]) -> Datasheet:
    """Convert a row of our table, which has a column for each provenance that lists the figures of it."""
    cells: Json = dict(row)
    provenance = {}
    for kind in ("third_party", "derived", "unconfirmed"):
        for column in cells.pop(kind, "").split():
            provenance[column] = kind.replace("_", "-")
    for column in RANGES.keys() & cells.keys():
        cells[column] = RANGES[column].kind(cells[column])
    for column in ("nvlinks", "pcie_generation", "pcie_width"):
        cells[column] = int(cells.get(column, 0))
    cells["memory_gb"] = float(cells["memory_gb"])
    return Datasheet(**cells, provenance=provenance)


@cache
def all_datasheets() -> tuple[Datasheet, ...]:
    """The datasheets that come with warpmeter."""
    return tuple(_parse_datasheet(row) for row in read_table("datasheets"))


def datasheets_named(name: str) -> list[Datasheet]:
    """Our datasheets of exactly this name, ignoring letter case and the vendor's prefixes."""
    plain = plain_name(name)
    return [datasheet for datasheet in all_datasheets() if plain in datasheet.names]


def find_architecture(cc: str, name: str = "") -> Architecture | None:
    """The rates of a compute capability, lowered where the model called `name` has reduced rates."""
    row = next((row for row in read_table("architectures") if row["cc"] == cc), None)
    if row is None:
        return None
    unconfirmed = row.get("unconfirmed", "").split()
    for reduced in read_table("reduced_rates"):
        if reduced["cc"] == cc and re.search(rf"\b({reduced['models']})\b", name, re.IGNORECASE):
            row = row | reduced
            unconfirmed += reduced.get("unconfirmed", "").split()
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
