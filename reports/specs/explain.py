"""A device's limits from its name and attributes, with the arithmetic: what `warpmeter spec` prints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.format import printable
from warpmeter.reports.specs.catalog import (
    ALSO_IN_LAPTOPS,
    UNITS,
    Architecture,
    Datasheet,
    datasheets_named,
    dram_gbps,
    find_architecture,
    find_datasheet,
    read_table,
)
from warpmeter.reports.specs.lookup import complete, refusal, why_no_datasheet
from warpmeter.reports.specs.peaks import assumed_clock_mhz, gflops
from warpmeter.reports.specs.user_csv import plain_name

WARP = 32
SHEET_KEYS = ("name", "sms", "boost_mhz", "fp32_tflops", "fp64_tflops", "tensor_tflops", "memory_gbps")
NEWER_TENSORS = ("tensor_fp8", "tensor_fp4", "tensor_fp64")
Line = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Spec:
    """None is unknown."""

    name: str
    fp32_tflops: float | None
    fp64_tflops: float | None = None
    memory_gbps: float | None = None
    sheet: Datasheet | None
    architecture: Architecture | None = None
    paragraphs: tuple[tuple[str, Sequence[Line]], ...]  # each a heading over labelled lines

    def as_json(self) -> Json:
        ours = {key: getattr(self, key) for key in ("name", "fp32_tflops", "fp64_tflops", "memory_gbps")}
        if self.sheet is None:
            return ours | {"sheet": None}
        provenance = {key: kind for key, kind in self.sheet.provenance.items() if key in SHEET_KEYS}
        sheet = {key: getattr(self.sheet, key) for key in SHEET_KEYS}
        for unit in NEWER_TENSORS:
            tflops, kind = self.sheet.tflops(unit, self.architecture)
            sheet[f"{unit}_tflops"] = None if math.isnan(tflops) else round(tflops, 6)
            provenance |= {f"{unit}_tflops": kind} if kind else {}
        return ours | {"sheet": sheet | {"provenance": provenance}}

    def __str__(self) -> str:
        return "\n\n".join(
            "\n".join([printable(heading), *(f"  {label:<18}{text}" for label, text in lines)])
            for heading, lines in self.paragraphs
        )


def _machine_of_2009(row: dict[str, str], given: Json) -> Spec:
    if given.keys() - {"clock_mhz"}:
        raise InputError(f"{row['name']} is known only by its published arithmetic; give at most --clock-mhz")
    operations = math.prod(int(term.split()[0]) for term in row["terms"].split(" x "))
    published_mhz, flop_share = float(row["clock_mhz"]), Fraction(row["flop_share"])
    clock_mhz = given.get("clock_mhz", published_mhz)
    total = operations * clock_mhz / 1e3
    product = f"{row['terms']} x {clock_mhz:g} MHz = {total:.1f}"
    lines = [("fp32", f"{product} GFLOP/s")]
    if flop_share != 1:
        lines = [
            ("operations", f"{product} GOP/s"),
            ("fp32", f"{flop_share} of them = {total * flop_share:.1f} GFLOP/s"),
        ]
    lines += [
        ("achievable", f"{row['achievable_gflops']} GFLOP/s at {published_mhz:g} MHz, as quoted"),
        ("fp64", f"{row['fp64_slower_by']} times slower, as quoted"),
        ("die", row["die"]),
    ]
    sheet = Datasheet(
        name=row["name"],
        boost_mhz=published_mhz,
        fp32_tflops=operations * published_mhz / 1e6,
        provenance={"fp32_tflops": "derived"},
    )
    return Spec(
        name=row["name"],
        fp32_tflops=round(total * flop_share / 1e3, 6),
        sheet=sheet,
        paragraphs=((f"{row['name']}, 2009: published figures, not measured", lines), (row["note"], [])),
    )


def _arithmetic(architecture: Architecture, sms: int, clock_mhz: float) -> Iterator[Line]:
    def mark(unit: str) -> str:
        return " (unconfirmed)" if unit in architecture.unconfirmed else ""

    rates, threads = architecture.rates, architecture.threads_per_sm
    lanes = sms * rates["fp32"]
    yield "lanes", f"{sms} SMs x {rates['fp32']} = {lanes:,}"
    yield "warps issuing", f"{lanes:,} lanes / {WARP} = {lanes // WARP:,} a clock"
    yield "resident threads", f"{sms} SMs x {threads:,} = {sms * threads:,}{mark('threads_per_sm')}"
    for unit in filter(rates.get, UNITS):
        tera = gflops(rates[unit], sms, clock_mhz) / 1e3
        product = f"{sms} SMs x {rates[unit]:,} x 2 x {clock_mhz:g} MHz"
        per_second = "TOP/s" if "int" in unit else "TFLOP/s"
        yield (
            unit.replace("_", " "),
            f"{product} = {tera:,.{3 if tera < 100 else 1}f} {per_second}{mark(unit)}",
        )


def _memory(architecture: Architecture, device: Json, sheet: Datasheet | None) -> tuple[float | None, str]:
    if "memory_clock_mhz" not in device and sheet and sheet.memory_gbps:
        return sheet.memory_gbps, f"{sheet.memory_gbps:g} GB/s by the datasheet"
    if architecture.memory == "integrated":
        return None, "unknown: clock x bus does not hold on an integrated GPU"
    clock_mhz, bus_bits = device.get("memory_clock_mhz"), device.get("bus_bits")
    if not (clock_mhz and bus_bits):
        return None, "unknown without --memory-clock-mhz and --bus-bits"
    gbps = dram_gbps(clock_mhz, bus_bits)
    return round(gbps, 6), f"2 x {clock_mhz:g} MHz x {bus_bits} bits / 8 = {gbps:,.1f} GB/s"


def _published(sheet: Datasheet, architecture: Architecture | None) -> Iterator[Line]:
    def line(label: str, column: str, unit: str) -> Iterator[Line]:
        if value := getattr(sheet, column):
            provenance = sheet.provenance.get(column)
            yield label, f"{value:g}{unit}" + (f" ({provenance})" if provenance else "")

    yield from line("SMs", "sms", "")
    yield from line("boost clock", "boost_mhz", " MHz")
    for unit in ("fp32", "fp64", "tensor_fp16", *NEWER_TENSORS):
        tflops, provenance = sheet.tflops(unit, architecture)
        rate = architecture.rates.get(unit) if architecture else None
        if math.isnan(tflops):
            continue
        text = f"{tflops:.5g} TFLOP/s" + " dense" * unit.startswith("tensor")
        if rate and sheet.sms and sheet.boost_mhz:
            clock_mhz = assumed_clock_mhz(tflops * 1e3, gflops(rate, sheet.sms, 1), sheet.boost_mhz)
            text += (
                " at the boost clock" if clock_mhz == sheet.boost_mhz else f", which takes {clock_mhz:g} MHz"
            )
        yield unit.replace("_", " "), text + f" ({provenance})" * bool(provenance)
    yield from line("memory size", "memory_gb", " GB")
    yield from line("memory", "memory_gbps", " GB/s")
    yield from line("rated power", "power_w", " W")
    if sheet.provenance.get("name"):
        yield "name", "not confirmed to be the one that the driver reports"


def _remarks(sheet: Datasheet) -> Iterator[str]:
    if sheet.note:
        yield sheet.note
    for other in datasheets_named(sheet.name):
        if other.variant != sheet.variant:
            memory = f"{other.memory_gb:g} GB at {other.memory_gbps:g} GB/s"
            yield f"The driver gives this name also to a card with {memory}: {other.label}."
    if ALSO_IN_LAPTOPS.fullmatch(plain_name(sheet.name)):
        yield "This is the desktop card. A laptop GPU of this name has no one datasheet."


def describe(name: str, given: Json, user_sheets: Sequence[UserDatasheet] = ()) -> Spec:
    """`given` may have `cc`, `sms`, `clock_mhz`, `memory_clock_mhz` and `bus_bits`; a datasheet fills in."""
    described = given.keys() >= {"cc", "sms", "clock_mhz"}
    card = complete(name, user_sheets, loosely=not described)
    sheet = find_datasheet(card | given, user_sheets)
    for row in read_table("machines_2009"):
        names = map(plain_name, filter(None, [row["name"], *row.get("also", "").split("|")]))
        if plain_name(name) in names and not sheet and "cc" not in given:
            return _machine_of_2009(row, given)
    namesake = sheet or find_datasheet(card, user_sheets)
    if not namesake and not described:
        raise refusal(name, user_sheets)
    device: Json = {"bus_bits": sheet.bus_bits} if sheet else {}
    if namesake:
        name = namesake.name if sheet else name
        device |= {"cc": namesake.cc, "sms": namesake.sms, "clock_mhz": namesake.boost_mhz}
    device |= given
    architecture = find_architecture(device["cc"] or "", namesake.name if namesake else name)
    tflops: dict[str, float] = {}
    lines: list[Line] = []
    memory_gbps = None
    if architecture is None:
        unlisted = f"compute capability {device['cc']} is not listed" if device["cc"] else "--cc is not given"
        heading = f"{name}: {unlisted}, so its limits are unknown."
    else:
        heading = (
            f"{sheet.label if sheet else name}: {architecture.name}, compute capability {architecture.cc}"
        )
        if (sms := device["sms"]) and (clock_mhz := device["clock_mhz"]):
            tflops = {
                unit: round(gflops(rate, sms, clock_mhz) / 1e3, 6)
                for unit, rate in architecture.rates.items()
            }
            lines += _arithmetic(architecture, sms, clock_mhz)
        else:
            lines.append(("arithmetic", "unknown without --sms and --clock-mhz"))
        memory_gbps, text = _memory(architecture, device, sheet)
        lines.append(("memory", text))
    paragraphs = [(heading, lines)]
    if sheet:
        paragraphs.append(
            ("The datasheet: published figures, not measured", list(_published(sheet, architecture)))
        )
        paragraphs += [(remark, []) for remark in _remarks(sheet)]
    elif namesake or datasheets_named(name):
        paragraphs.append(
            ("No datasheet applies: these attributes do not confirm a datasheet of this name.", [])
        )
    else:
        why = why_no_datasheet(name)
        paragraphs.append((f"{why[0].upper()}{why[1:]}." if why else "No datasheet has this name.", []))
    return Spec(
        name=name,
        fp32_tflops=tflops.get("fp32"),
        fp64_tflops=tflops.get("fp64"),
        memory_gbps=memory_gbps,
        sheet=sheet,
        architecture=architecture,
        paragraphs=tuple(paragraphs),
    )
