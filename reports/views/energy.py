"""Watts, and the work that a joule buys."""

import math

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.energy import idle_power_w
from warpmeter.reports.analysis.headlines import ARITHMETIC, MEMORY
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.format import listed, number, quantity
from warpmeter.reports.render.document import Section, text_table

LABELS_IN_WORDS = (ARITHMETIC, "tensor fp16", MEMORY)
OPEN_ROWS = 16


def per_joule(row: Row) -> str:
    """The work that a joule buys, with its unit: `150 GFLOP/J`."""
    return quantity(row.per_joule, row.result.unit.replace("/s", "/J"))


def _metered(analysis: Analysis, gpu: Rows) -> dict[str, Row]:
    """A GPU's headline results that have a power reading, by label."""
    return {label: row for label, row in analysis.reliable_headlines(gpu.device).items() if row.power_w > 0}


def _idle_power(gpu: Rows) -> str:
    """What a GPU draws when idle, as `70 W`, or nothing if that is unknown."""
    power_w = idle_power_w(gpu.gpu)
    return "" if math.isnan(power_w) else f"{number(power_w)} W"


def in_words(analysis: Analysis) -> list[str]:
    """A paragraph for each model of GPU whose power was read."""
    paragraphs = []
    for gpu in analysis.gpus:
        rows = _metered(analysis, gpu)
        if not rows:
            continue
        labels = [label for label in LABELS_IN_WORDS if label in rows] or list(rows)
        draws = listed(f"{number(rows[label].power_w)} W in {label}" for label in labels)
        paragraph = f"{gpu.who.replace('GPU', 'The GPU')} draws {draws}."
        if idle := _idle_power(gpu):
            paragraph += f" Idle, it draws {idle}."
        paragraphs.append(paragraph)
    return paragraphs


def energy_section(analysis: Analysis) -> list[Section]:
    """The section on power and work per joule, if any headline result has a power reading."""
    records = []
    for gpu in analysis.gpus:
        for label, row in _metered(analysis, gpu).items():
            records.append(
                {
                    "Result": f"{gpu.who} {label}",
                    "Rate": quantity(row["energy"]["rate"], row.result.unit),
                    "Power": f"{number(row.power_w)} W",
                    "Work per joule": per_joule(row),
                    "Idle": _idle_power(gpu),
                }
            )
    if not records:
        return []
    section = Section(
        name="energy",
        question="How much work does a joule buy?",
        answer=in_words(analysis),
        note="The power is the whole board's, idle included. Work per joule is the same as rate per watt.",
        table=text_table(records),
        open_rows=OPEN_ROWS,
    )
    return [section]
