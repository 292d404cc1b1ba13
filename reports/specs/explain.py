"""A device's theoretical peaks from its name and attributes, with the arithmetic: `warpmeter spec NAME`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.format import capitalised
from warpmeter.reports.specs.catalog import (
    UNITS,
    Architecture,
    Datasheet,
    datasheets_named,
    dram_gbps,
    find_architecture,
    read_table,
)
from warpmeter.reports.specs.lookup import complete_name, unknown_name_error, why_no_datasheet
from warpmeter.reports.specs.matching import find_datasheet
from warpmeter.reports.specs.peaks import assumed_clock_mhz, gflops
from warpmeter.reports.specs.user_csv import plain_name

WARP_LANES = 32
JSON_COLUMNS = ("name", "sms", "boost_mhz", "fp32_tflops", "fp64_tflops", "tensor_tflops", "memory_gbps")
OTHER_TENSOR_UNITS = ("tensor_fp8", "tensor_fp4", "tensor_fp64")
LabelledLine = tuple[str, str]


class SpecParagraph(NamedTuple):
    """A heading over labelled lines, or a sentence alone."""

    heading: str
    lines: Sequence[LabelledLine] = ()


@dataclass(frozen=True, kw_only=True)
class DeviceExplanation:
    """One device's theoretical peaks and its datasheet, with the text that derives them. None is unknown."""

    name: str
    fp32_tflops: float | None = None
    fp64_tflops: float | None = None
    memory_gbps: float | None = None
    datasheet: Datasheet | None
    architecture: Architecture | None = None
    paragraphs: Sequence[SpecParagraph]

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "fp32_tflops": self.fp32_tflops,
            "fp64_tflops": self.fp64_tflops,
            "memory_gbps": self.memory_gbps,
            "sheet": _datasheet_as_json(self.datasheet, self.architecture) if self.datasheet else None,
        }


def _datasheet_as_json(datasheet: Datasheet, architecture: Architecture | None) -> Json:
    figures = {column: getattr(datasheet, column) for column in JSON_COLUMNS}
    provenances = {column: kind for column, kind in datasheet.provenance.items() if column in JSON_COLUMNS}
    for unit in OTHER_TENSOR_UNITS:
        tflops, provenance = datasheet.tflops(unit, architecture)
        figures[f"{unit}_tflops"] = None if math.isnan(tflops) else round(tflops, 6)
        if provenance:
            provenances[f"{unit}_tflops"] = provenance
    return figures | {"provenance": provenances}


def _find_machine_of_2009(name: str) -> dict[str, str] | None:
    """The row of the machine that has this name, as its own or as one of its others."""
    for row in read_table("machines_2009"):
        names = [row["name"], *row.get("also", "").split("|")]
        if any(plain_name(name) == plain_name(known) for known in names if known):
            return row
    return None


def _explain_machine_of_2009(row: dict[str, str], given: Json) -> DeviceExplanation:
    if given.keys() - {"clock_mhz"}:
        raise InputError(f"{row['name']} is known only by its published arithmetic; give at most --clock-mhz")
    operations_per_clock = math.prod(int(term.split()[0]) for term in row["terms"].split(" x "))
    published_mhz = float(row["clock_mhz"])
    flop_share = Fraction(row["flop_share"])
    clock_mhz = given.get("clock_mhz", published_mhz)
    total_gops = operations_per_clock * clock_mhz / 1e3
    product = f"{row['terms']} x {clock_mhz:g} MHz = {total_gops:.1f}"
    if flop_share == 1:
        unit = "GFLOP/s"
        lines = [("fp32", f"{product} {unit}")]
    else:
        unit = "GOP/s"
        lines = [
            ("operations", f"{product} {unit}"),
            ("fp32", f"{flop_share} of them = {total_gops * flop_share:.1f} GFLOP/s"),
        ]
    lines += [
        ("achievable", f"{row['achievable_gops']} {unit} at {published_mhz:g} MHz, as quoted"),
        ("fp64", f"{row['fp64_slower_by']} times slower, as quoted"),
        ("die", row["die"]),
    ]
    datasheet = Datasheet(
        name=row["name"],
        boost_mhz=published_mhz,
        fp32_tflops=operations_per_clock * flop_share * published_mhz / 1e6,
        provenance={"fp32_tflops": "derived"},
    )
    return DeviceExplanation(
        name=row["name"],
        fp32_tflops=round(total_gops * flop_share / 1e3, 6),
        datasheet=datasheet,
        paragraphs=[
            SpecParagraph(f"{row['name']}, 2009: published figures, not measured", lines),
            SpecParagraph(row["note"]),
        ],
    )


def _peak_tflops(architecture: Architecture, unit: str, device: Json) -> float | None:
    """The theoretical peak of one unit, or None if its rate, the SMs or the clock are unknown."""
    if unit not in architecture.rates or not device["sms"] or not device["clock_mhz"]:
        return None
    return round(gflops(architecture.rates[unit], device["sms"], device["clock_mhz"]) / 1e3, 6)


def _arithmetic_lines(
    architecture: Architecture, sms: int | None, clock_mhz: float | None
) -> Iterator[LabelledLine]:
    """Show how the SMs and the clock give the lanes, the threads and the peak of each unit."""
    if not sms or not clock_mhz:
        yield "arithmetic", "unknown without --sms and --clock-mhz"
        return

    def mark(column: str) -> str:
        return " (unconfirmed)" if column in architecture.unconfirmed else ""

    threads = architecture.threads_per_sm
    lanes = sms * architecture.rates["fp32"]
    yield "lanes", f"{sms} SMs x {architecture.rates['fp32']} = {lanes:,}"
    yield "warps issuing", f"{lanes:,} lanes / {WARP_LANES} = {lanes // WARP_LANES:,} a clock"
    yield "resident threads", f"{sms} SMs x {threads:,} = {sms * threads:,}{mark('threads_per_sm')}"
    for unit in UNITS:
        rate = architecture.rates.get(unit)
        if not rate:
            continue
        tflops = gflops(rate, sms, clock_mhz) / 1e3
        decimals = 3 if tflops < 100 else 1
        per_second = "TOP/s" if "int" in unit else "TFLOP/s"
        product = f"{sms} SMs x {rate:,} x 2 x {clock_mhz:g} MHz"
        yield unit.replace("_", " "), f"{product} = {tflops:,.{decimals}f} {per_second}{mark(unit)}"


def _memory_peak(
    architecture: Architecture, device: Json, datasheet: Datasheet | None
) -> tuple[float | None, str]:
    """The memory's peak in GB/s, or None, and the text that derives it or says why it is unknown."""
    if "memory_clock_mhz" not in device and datasheet and datasheet.memory_gbps:
        return datasheet.memory_gbps, f"{datasheet.memory_gbps:g} GB/s by the datasheet"
    if architecture.memory == "integrated":
        return None, "unknown: on an integrated GPU, it does not follow from the clock and the bus width"
    clock_mhz = device.get("memory_clock_mhz")
    bus_bits = device.get("bus_bits")
    if not clock_mhz or not bus_bits:
        return None, "unknown without --memory-clock-mhz and --bus-bits"
    gbps = dram_gbps(clock_mhz, bus_bits)
    return round(gbps, 6), f"2 x {clock_mhz:g} MHz x {bus_bits} bits / 8 = {gbps:,.1f} GB/s"


def _with_provenance(text: str, provenance: str | None) -> str:
    return f"{text} ({provenance})" if provenance else text


def _published_rate(datasheet: Datasheet, architecture: Architecture | None, unit: str) -> str:
    """Write the datasheet's rate of one unit, with the clock that it assumes. Empty if it has none."""
    tflops, provenance = datasheet.tflops(unit, architecture)
    if math.isnan(tflops):
        return ""
    text = f"{tflops:.5g} TFLOP/s"
    if unit.startswith("tensor"):
        text += " dense"
    rate = architecture.rates.get(unit) if architecture else None
    if rate and datasheet.sms and datasheet.boost_mhz:
        per_mhz = gflops(rate, datasheet.sms, clock_mhz=1)
        clock_mhz = assumed_clock_mhz(tflops * 1e3, per_mhz, datasheet.boost_mhz)
        if clock_mhz == datasheet.boost_mhz:
            text += " at the boost clock"
        else:
            text += f", which takes {clock_mhz:g} MHz"
    return _with_provenance(text, provenance)


def _published_lines(datasheet: Datasheet, architecture: Architecture | None) -> list[LabelledLine]:
    """A line for each figure that the datasheet has."""

    def stated(column: str, suffix: str = "") -> str:
        value = getattr(datasheet, column)
        if not value:
            return ""
        return _with_provenance(f"{value:g}{suffix}", datasheet.provenance.get(column))

    lines = [("SMs", stated("sms")), ("boost clock", stated("boost_mhz", " MHz"))]
    for unit in ("fp32", "fp64", "tensor_fp16", *OTHER_TENSOR_UNITS):
        lines.append((unit.replace("_", " "), _published_rate(datasheet, architecture, unit)))
    lines += [
        ("memory size", stated("memory_gb", " GB")),
        ("memory", stated("memory_gbps", " GB/s")),
        ("rated power", stated("power_w", " W")),
    ]
    if datasheet.provenance.get("name"):
        lines.append(("name", "not confirmed to be the one that the driver reports"))
    return [(label, text) for label, text in lines if text]


def _datasheet_paragraphs(datasheet: Datasheet, architecture: Architecture | None) -> Iterator[SpecParagraph]:
    """The datasheet's figures, its note, and which other GPUs have its name."""
    lines = _published_lines(datasheet, architecture)
    yield SpecParagraph("The datasheet: published figures, not measured", lines)
    if datasheet.note:
        yield SpecParagraph(datasheet.note)
    for other in datasheets_named(datasheet.name):
        if other.variant != datasheet.variant:
            memory = f"{other.memory_gb:g} GB at {other.memory_gbps:g} GB/s"
            yield SpecParagraph(f"The driver gives this name also to a card with {memory}: {other.label}.")
    if datasheet.shares_name_with_laptops:
        yield SpecParagraph("This is the desktop card. A laptop GPU of this name has no one datasheet.")


def _no_datasheet_paragraph(name: str, name_is_known: bool) -> SpecParagraph:
    if name_is_known:
        return SpecParagraph(
            "No datasheet applies: these attributes do not confirm a datasheet of this name."
        )
    if why := why_no_datasheet(name):
        return SpecParagraph(f"{capitalised(why)}.")
    return SpecParagraph("No datasheet has this name.")


def _unknown_architecture_paragraph(name: str, cc: str | None) -> SpecParagraph:
    why = f"compute capability {cc} is not listed" if cc else "--cc is not given"
    return SpecParagraph(f"{name}: {why}, so its limits are unknown.")


def explain(name: str, given: Json, user_datasheets: Sequence[UserDatasheet] = ()) -> DeviceExplanation:
    """Work out the peaks of the device called `name`. Raises `InputError` if too little is known of it.

    `given` may have `cc`, `sms`, `clock_mhz`, `memory_clock_mhz` and `bus_bits`. A datasheet fills in the
    rest.
    """
    fully_described = given.keys() >= {"cc", "sms", "clock_mhz"}
    card = complete_name(name, user_datasheets, allow_short=not fully_described)
    datasheet = find_datasheet(card | given, user_datasheets)
    machine_of_2009 = _find_machine_of_2009(name)
    if machine_of_2009 and not datasheet and "cc" not in given:
        return _explain_machine_of_2009(machine_of_2009, given)
    # A datasheet that the given attributes contradict does not apply, but it still fills in the others.
    defaults = datasheet or find_datasheet(card, user_datasheets)
    if not defaults and not fully_described:
        raise unknown_name_error(name, user_datasheets)

    device: Json = {}
    if defaults:
        device = {"cc": defaults.cc, "sms": defaults.sms, "clock_mhz": defaults.boost_mhz}
    if datasheet:
        name = datasheet.name
        device["bus_bits"] = datasheet.bus_bits
    device |= given
    architecture = find_architecture(device["cc"] or "", defaults.name if defaults else name)

    if datasheet:
        on_datasheet = list(_datasheet_paragraphs(datasheet, architecture))
    else:
        on_datasheet = [_no_datasheet_paragraph(name, name_is_known=bool(defaults or datasheets_named(name)))]
    if architecture is None:
        paragraphs = [_unknown_architecture_paragraph(name, device["cc"]), *on_datasheet]
        return DeviceExplanation(name=name, datasheet=datasheet, paragraphs=paragraphs)

    label = datasheet.label if datasheet else name
    heading = f"{label}: {architecture.name}, compute capability {architecture.cc}"
    memory_gbps, memory_text = _memory_peak(architecture, device, datasheet)
    lines = [*_arithmetic_lines(architecture, device["sms"], device["clock_mhz"]), ("memory", memory_text)]
    return DeviceExplanation(
        name=name,
        fp32_tflops=_peak_tflops(architecture, "fp32", device),
        fp64_tflops=_peak_tflops(architecture, "fp64", device),
        memory_gbps=memory_gbps,
        datasheet=datasheet,
        architecture=architecture,
        paragraphs=[SpecParagraph(heading, lines), *on_datasheet],
    )
