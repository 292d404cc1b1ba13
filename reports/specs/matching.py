"""Finding the datasheet that applies to a device, by its name and its attributes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.specs.catalog import Datasheet, datasheets_named, dram_gbps
from warpmeter.reports.specs.user_csv import plain_name

# Drivers count an HBM bus with or without its spare channels. Two cards of one name differ by far more.
BUS_TOLERANCE = 0.07
# Of the desktop card's boost clock. A laptop's GPU of the same name reports less, and no desktop card does.
LAPTOP_CLOCK_SHARE = 0.97


def _agrees(datasheet: UserDatasheet, gpu: Json, *columns: str) -> bool:
    """Whether the two agree in each column that both state. A driver reports 0 for what it does not know."""
    for column in columns:
        stated = getattr(datasheet, column)
        reported = gpu.get(column)
        if not stated or not reported:
            continue
        if column == "bus_bits":
            if not math.isclose(stated, reported, rel_tol=BUS_TOLERANCE):
                return False
        elif stated != reported:
            return False
    return True


def _is_laptop_under_desktop_name(datasheet: Datasheet, gpu: Json) -> bool:
    clock_mhz = gpu.get("clock_mhz") or 0
    least_desktop_mhz = LAPTOP_CLOCK_SHARE * (datasheet.boost_mhz or 0)
    return datasheet.shares_name_with_laptops and 0 < clock_mhz < least_desktop_mhz


def _difference(reported: float, stated: float | None) -> float:
    """How far apart two figures are, or 0 if either is unknown."""
    return abs(reported - stated) if reported and stated else 0


def _nearest(datasheets: Sequence[Datasheet], gpu: Json) -> Datasheet | None:
    """Pick among cards of one name: by the memory's size, then by its speed, then the one that is no variant.

    Neither has to match, since error correction takes some of the size and a board may have more. A tie
    gives None.
    """
    size_gb = gpu.get("memory_gb") or gpu.get("memory_bytes", 0) / 2**30

    def distance(datasheet: Datasheet) -> tuple[float, float, bool]:
        gbps = gpu.get("memory_gbps") or dram_gbps(gpu.get("memory_clock_mhz", 0), datasheet.bus_bits or 0)
        return (
            _difference(size_gb, datasheet.memory_gb),
            _difference(gbps, datasheet.memory_gbps),
            bool(datasheet.variant),
        )

    least = min(map(distance, datasheets), default=None)
    nearest = [datasheet for datasheet in datasheets if distance(datasheet) == least]
    return nearest[0] if len(nearest) == 1 else None


def _our_datasheet(gpu: Json) -> Datasheet | None:
    named = datasheets_named(gpu["name"])
    agreeing = [datasheet for datasheet in named if _agrees(datasheet, gpu, "cc", "sms", "bus_bits")]
    nearest = _nearest(agreeing, gpu)
    if nearest and _is_laptop_under_desktop_name(nearest, gpu):
        return None
    return nearest


def _users_row(gpu: Json, names: set[str], user_datasheets: Sequence[UserDatasheet]) -> UserDatasheet | None:
    """The user's one row for this device. The SM count only chooses between rows."""
    named = [row for row in user_datasheets if plain_name(row.name) in names]
    agreeing = [row for row in named if _agrees(row, gpu, "cc", "bus_bits")]
    rows = [row for row in agreeing if _agrees(row, gpu, "sms")] or agreeing
    return rows[0] if len(rows) == 1 else None


def find_datasheet(gpu: Json, user_datasheets: Sequence[UserDatasheet] = ()) -> Datasheet | None:
    """Find the datasheet of exactly this name that the device's attributes confirm.

    The user's own figures replace ours. A user's row applies even at another SM count, which then shows as a
    factor of the gap.
    """
    ours = _our_datasheet(gpu)
    names = ours.names if ours else {plain_name(gpu["name"])}
    row = _users_row(gpu, names, user_datasheets)
    if row is None:
        return ours
    users_figures = {column: value for column, value in vars(row).items() if value and column != "name"}
    base = ours or Datasheet(name=row.name)
    return replace(base, **users_figures, provenance=base.provenance | dict.fromkeys(users_figures, "yours"))
