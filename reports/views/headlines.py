"""The answer in a few lines, and the table of headline results: what every first screen leads with."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import pandas as pd

from warpmeter.record import TIMES, Run
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.headlines import ARITHMETIC, leading
from warpmeter.reports.analysis.reference import known_results
from warpmeter.reports.analysis.rows import Row, Rows, describe, on_cores, share_in_words, source_name
from warpmeter.reports.format import (
    as_fast,
    counted,
    exactly,
    listed,
    number,
    percent,
    quantity,
    scale,
    times,
)
from warpmeter.reports.render.document import text_table
from warpmeter.reports.views.families.fma import scalar_core

REFERENCE = "Reference"  # the column with our own results for the same model
OTHER_METHOD_MARK = "~"  # on a reference result from another benchmark, or another version of it
OF_PEAK_MARK = "*"  # on a share of the theoretical peak, where there is no datasheet
MOST_OWN_ROWS = 40  # of a user's benchmarks, in a summary
SLOWEST_FIRST = "The slowest come first."


def title(run: Run) -> str:
    """The hardware that was measured."""
    models = Counter(gpu.name for gpu in run.gpus)
    if not models:
        return run.cpu.model
    return listed(name if count == 1 else f"{count}x {name}" for name, count in models.items())


def subtitle(run: Run) -> str:
    """The run's label, host, mode and time, and for a user's own benchmarks their commit."""
    parts = []
    if run.label:
        parts.append(run.label)
    cores = counted(len(run.cpu.cores), "core")
    parts.append(f"{run.cpu.model}, {cores}" if run.gpus else cores)
    parts.append(f"{run.mode} run")
    parts.append(f"{datetime.fromisoformat(run.started).astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    if run.commit.id and any(result.own for result in run.results):
        commit = f"commit {run.commit.id[:7]}"
        parts.append(f"{commit} with changes" if run.commit.dirty else commit)
    return " | ".join(parts)


def on_identical_gpus(analysis: Analysis, gpu: Rows, label: str) -> list[Row]:
    """One headline result of every GPU of this one's model that has it, the slowest first."""
    identical = [analysis.headlines[each.device] for each in analysis.run.identical_to(gpu.gpu)]
    rows = [by_label[label] for by_label in identical if label in by_label]
    return sorted(rows, key=lambda row: row.speed.value)


def value_range(rows: Sequence[Row]) -> str:
    """The least and the greatest of some results, as `65.1 to 66.4 TFLOP/s`."""
    ranked = sorted(rows, key=lambda row: row.result.value)
    least = ranked[0]
    if str(least) == str(ranked[-1]):
        return str(least)
    divisor, _ = scale(ranked[-1].result.value, least.result.unit)
    return f"{least.estimate / divisor} to {ranked[-1]}"


def _node_lead(analysis: Analysis, gpu: Rows, rows: Sequence[Row]) -> str:
    """The arithmetic of several identical GPUs, which are given with the slowest first."""
    has_other_models = any(other.model != gpu.gpu.model for other in analysis.run.gpus)
    gpus = f"{len(rows)} {gpu.gpu.name}" if has_other_models else f"{len(rows)} GPUs"
    slowest = _gpu_lead(analysis, rows[0], opening=f"The slowest, {rows[0].result.device}, reaches")
    return f"In {ARITHMETIC} the {gpus} each reach {value_range(rows)}. {slowest}"


def _gpu_lead(analysis: Analysis, row: Row, opening: str = f"In {ARITHMETIC} it reaches") -> str:
    """A GPU's arithmetic, against its datasheet and against the CPU."""
    paragraph = f"{opening} {row}"
    if row.has_datasheet:
        divisor, _ = scale(row.result.value, row.result.unit)
        stated = number(row.datasheet / divisor)
        paragraph += f", {percent(row.of_datasheet)} of {row.whose_datasheet} {stated}"
    elif row.has_peak:
        paragraph += f", {percent(row.of_peak)} of its theoretical peak"
    paragraph += "."
    on_cpu = analysis.on_cpu(row)
    if on_cpu and not on_cpu.doubt:
        paragraph += f" That is {as_fast(row.estimate, on_cpu.estimate)} this machine's CPU."
    return paragraph


def _cpu_lead(analysis: Analysis, row: Row) -> str:
    """The CPU's arithmetic, against one core without SIMD."""
    paragraph = f"In {ARITHMETIC} it reaches {row}{on_cores(row)}."
    for scalar in scalar_core(analysis.rows):
        paragraph += f" That is {as_fast(row.estimate, scalar.estimate)} one core without SIMD."
    return paragraph


def _gpu_name(gpu: Rows) -> str:
    """Name a GPU, with its model where a machine has several models."""
    models = {other.name for other in gpu.run.gpus}
    return f"{gpu.who} ({gpu.gpu.name})" if len(models) > 1 else gpu.who


def lead(analysis: Analysis) -> list[str]:
    """The opening: a paragraph for each model of GPU, or else for the CPU, or else a count of results."""
    rows = analysis.judged
    if not rows:
        return ["Nothing valid was measured."]
    paragraphs = []
    for gpu in rows.where(label=ARITHMETIC).on("gpu").one_of_each_model().devices():
        identical = [row for row in on_identical_gpus(analysis, gpu, ARITHMETIC) if not row.doubt]
        if len(identical) > 1:
            paragraphs.append(_node_lead(analysis, gpu, identical))
        elif identical:
            paragraph = _gpu_lead(analysis, identical[0])
            name = _gpu_name(rows.where(device=identical[0].result.device))
            paragraphs.append(f"{name}: {paragraph}" if len(analysis.run.gpus) > 1 else paragraph)
    if paragraphs:
        return paragraphs
    on_cpu = analysis.reliable_headlines("cpu").get(ARITHMETIC)
    if on_cpu and on_cpu.result.label:
        paragraph = _cpu_lead(analysis, on_cpu)
        return [f"CPU: {paragraph}" if analysis.run.gpus else paragraph]
    families = rows.groups(lambda row: row.result.family)
    return [f"{counted(len(rows), 'result')}, of {', '.join(families)}."]


def _labelled(analysis: Analysis, device: str) -> dict[str, Row]:
    """A device's headline results that have a label, by that label."""
    return {label: row for label, row in analysis.headlines[device].items() if row.result.label}


def _reference_cell(analysis: Analysis, row: Row) -> str:
    """Our own result for this model and label, or nothing."""
    known = known_results(analysis.run, row.result.device).get(row.result.label)
    if not known:
        return ""
    return f"{known}{OTHER_METHOD_MARK}" if known.predates(row) else str(known)


def _share_cell(row: Row) -> str:
    """A result's share of the datasheet or else of the peak, if it is meant to come near one."""
    if row.doubt:
        return ""
    if row.saturates and row.has_datasheet:
        return percent(row.of_datasheet)
    if row.saturates and row.has_peak:
        return f"{percent(row.of_peak)}{OF_PEAK_MARK}"
    return ""


def _cpu_cells(analysis: Analysis, row: Row) -> dict[str, str]:
    """The CPU's counterpart of a GPU's result, and their ratio."""
    on_cpu = analysis.on_cpu(row)
    if not on_cpu:
        return {}
    value = on_cpu.cell
    if on_cpu.result.label != row.result.label:
        value += f" ({on_cpu['level']})"
    ratio = analysis.over_cpu(row)
    return {"CPU": value, "GPU/CPU": times(ratio) if ratio else ""}


def _gpu_table(analysis: Analysis, gpu: Rows) -> pd.DataFrame:
    """One GPU's labelled results, with a column for each front end."""
    records = []
    frontend_columns = set()
    for label, row in _labelled(analysis, gpu.device).items():
        by_frontend = gpu.where(label=label).groups(lambda other: other.result.frontend)
        values = {f"{gpu.who} {frontend}": leading(rows).cell for frontend, rows in by_frontend.items()}
        frontend_columns |= set(values)
        record = {"Result": label, "Of spec": _share_cell(row), REFERENCE: _reference_cell(analysis, row)}
        records.append(record | values | _cpu_cells(analysis, row))
    table = text_table(records)
    order = ["Result", *sorted(frontend_columns), "Of spec", REFERENCE, "CPU", "GPU/CPU"]
    return table[[column for column in order if column in table]]


def _cpu_table(analysis: Analysis, with_reference: bool) -> pd.DataFrame:
    """The CPU's labelled results."""
    records = []
    for label, row in _labelled(analysis, "cpu").items():
        record = {"Result": label, "CPU": row.cell}
        if with_reference:
            record[REFERENCE] = _reference_cell(analysis, row)
        records.append(record)
    return text_table(records)


def tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The labelled results of each model of GPU, with the CPU's and the reference run's beside them.

    The CPU's stand alone where there is no GPU, or the first one has no labelled result.
    """
    gpus = analysis.gpus
    by_name = {_gpu_name(gpu): _gpu_table(analysis, gpu) for gpu in gpus}
    if not gpus:
        by_name["CPU"] = _cpu_table(analysis, with_reference=True)
    elif not _labelled(analysis, gpus[0].device):
        by_name[_gpu_name(gpus[0])] = _cpu_table(analysis, with_reference=False)
    return {name: table for name, table in by_name.items() if not table.empty}


def _spread_table(analysis: Analysis, gpu: Rows) -> pd.DataFrame:
    """Each labelled result's range over the GPUs of one model, and the GPU that is slowest in it."""
    records = []
    for label in _labelled(analysis, gpu.device):
        rows = on_identical_gpus(analysis, gpu, label)
        if len(rows) < 2:
            continue
        doubted = [row.result.device for row in rows if row.doubt]
        reliable = [row for row in rows if not row.doubt]
        record = {"Result": label, "Range": "", "Slowest": "", "Its share of spec": ""}
        if reliable:
            record["Range"] = value_range(reliable)
            record["Slowest"] = reliable[0].result.device
            record["Its share of spec"] = _share_cell(reliable[0])
        records.append(record | {"Unreliable on": listed(doubted, most=3)})
    return text_table(records)


def spread_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """A table of ranges for each model that the run has several GPUs of, under its name in `tables`."""
    by_name = {_gpu_name(gpu): _spread_table(analysis, gpu) for gpu in analysis.gpus}
    return {name: table for name, table in by_name.items() if not table.empty}


def footnote(table: pd.DataFrame) -> str:
    """Explain the marks and the reference column of a headline table, as far as it has them."""
    notes = []
    if any(cell.endswith(OF_PEAK_MARK) for cell in table.to_numpy().flat):
        notes.append(f"{OF_PEAK_MARK} A share of the theoretical peak, since there is no datasheet figure.")
    if REFERENCE in table:
        note = f"{REFERENCE}: our run of this model"
        if any(cell.endswith(OTHER_METHOD_MARK) for cell in table[REFERENCE]):
            note += f" ({OTHER_METHOD_MARK} by another method)"
        notes.append(f"{note}.")
    return " ".join(notes)


def _call_time_cell(row: Row) -> str:
    """The time of one call. For a rate, that is the declared work over the rate."""
    if row.result.unit in TIMES:
        return str(row)
    work = row.result.evidence.get("work_per_call")
    return quantity(exactly(work) / row.estimate, "ns") if work else ""


def _call_time_ns(row: Row) -> float:
    """The median time of one call, or 0 for a rate whose work is unknown."""
    if row.result.unit in TIMES:
        return row.result.value
    return float(row.result.evidence.get("work_per_call", 0) / row.result.value)


def own_table(analysis: Analysis) -> pd.DataFrame:
    """The user's own benchmarks, as they ran. If there are more than a summary shows, the slowest first."""
    rows = list(analysis.rows.where(own=True).one_of_each_model())
    if len(rows) > MOST_OWN_ROWS:
        rows.sort(key=_call_time_ns, reverse=True)
    files = {row.result.family for row in rows}
    records = []
    for row in rows:
        name = describe(row.result)
        records.append(
            {
                "Benchmark": f"{row.result.family} {name}" if len(files) > 1 else name,
                "On": source_name(analysis.run, row.result),
                "Time": _call_time_cell(row),
                "Rate": "" if row.result.unit in TIMES else str(row),
                "Share": share_in_words(row),
            }
        )
    return text_table(records)
