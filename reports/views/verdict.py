"""The verdict check by check, and every GPU of a machine beside the others."""

from matplotlib.figure import Figure

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.headlines import ARITHMETIC, MEMORY
from warpmeter.reports.analysis.rows import device_name, each
from warpmeter.reports.analysis.verdict import Check
from warpmeter.reports.format import counted, scale
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, bar_plot
from warpmeter.reports.render.document import Section, text_table

MOST_IN_WORDS = 8
FAULTS_AT_TOP = 3  # of a page; the verdict's own section has them all
WARNINGS_AT_TOP = 2
TABLED_LABELS = (ARITHMETIC, MEMORY, "tensor fp16", "copy to device")  # those that fit one line for each GPU
PLOTTED_LABELS = (ARITHMETIC, MEMORY)


def _check_name(analysis: Analysis, check: Check) -> str:
    """The check's name, after its GPU if it has one: `gpu1 dram`."""
    if not check.device:
        return check.name
    return f"{device_name(analysis.run, check.device)} {check.name}"


def _in_words(analysis: Analysis, check: Check) -> str:
    return f"{_check_name(analysis, check)}: {check.text}"


def faults(analysis: Analysis) -> list[str]:
    """All that is wrong with the machine, in words."""
    return [_in_words(analysis, check) for check in analysis.verdict.checks if check.fails]


def _unchecked(analysis: Analysis) -> list[str]:
    """What keeps the machine from being accepted though nothing failed. Only --expect asks for it."""
    if not analysis.run.expect:
        return []
    return [_in_words(analysis, check) for check in analysis.verdict.checks if check.is_unchecked]


def _faults_at_top(analysis: Analysis) -> list[str]:
    """The faults that open a page, and then how many others there are."""
    found = faults(analysis)
    if len(found) <= FAULTS_AT_TOP:
        return found
    return [*found[:FAULTS_AT_TOP], f"And {len(found) - FAULTS_AT_TOP} more, in verdict.json."]


def _warnings(analysis: Analysis) -> list[str]:
    return [_in_words(analysis, check) for check in analysis.verdict.checks if check.status == "warning"]


def first_warnings(analysis: Analysis) -> list[str]:
    """The warnings that a summary spells out. The verdict's one line names the others."""
    return _warnings(analysis)[:WARNINGS_AT_TOP]


def tone(analysis: Analysis) -> str:
    """The verdict's `Page.tone`."""
    if faults(analysis):
        return "bad"
    checks = [check for check in analysis.verdict.checks if check.name != "unread"]
    if all(check.status == "as expected" or check.waived for check in checks):
        return "good"
    return "open"


def is_judged(analysis: Analysis) -> bool:
    """Whether a report of this run states a verdict.

    Users' own benchmarks do not try the GPU's health, so only a fault that they meet is worth a word.
    """
    run = analysis.run
    if not analysis.verdict.checks:
        return False
    if run.expect or not run.results:
        return True
    return not all(result.own for result in run.results)


def _is_it_healthy(analysis: Analysis) -> str:
    """The verdict in one short sentence."""
    checks = analysis.verdict.checks
    subject = "GPU" if len(analysis.run.gpus) == 1 else "node"
    if tone(analysis) == "bad":
        return f"Something is wrong with this {subject}."
    if _unchecked(analysis):
        return "No check failed, but some checks could not be made."
    if any(check.waived for check in checks):
        return "No check failed, except those that were waived."
    if tone(analysis) == "good":
        return f"This {subject} is healthy in all that was checked."
    if any(check.status == "warning" for check in checks):
        return "No check failed, but there is a warning."
    return "No check failed, but some checks could not be made."


def health(analysis: Analysis) -> list[str]:
    """Whether the machine is healthy, and then why."""
    if is_judged(analysis):
        reasons = _faults_at_top(analysis) or _unchecked(analysis)[:FAULTS_AT_TOP] or first_warnings(analysis)
        return [_is_it_healthy(analysis), analysis.verdict.summary, *reasons]
    if found := faults(analysis):
        return ["The GPU showed a fault.", *found]
    return []


def verdict_section(analysis: Analysis) -> list[Section]:
    """Every check, if the run is judged. `report.md` gets it when the top of the page lacks some faults."""
    if not is_judged(analysis):
        return []
    checks = analysis.verdict.checks
    records = [
        {
            "Check": _check_name(analysis, check),
            "Verdict": f"{check.status} (waived)" if check.waived else check.status,
            "Likely cause": check.cause,
            "Evidence": check.text,
        }
        for check in checks
    ]
    as_expected = [check for check in checks if check.status == "as expected"]
    answer = [f"As expected in {len(as_expected)} of {counted(len(checks), 'check')}."]
    answer += faults(analysis)
    answer += _unchecked(analysis)[:MOST_IN_WORDS]
    answer += _warnings(analysis)[:MOST_IN_WORDS]
    section = Section(
        name="verdict",
        question="Is it what was paid for?",
        answer=answer,
        table=text_table(records),
        in_markdown=len(faults(analysis)) > FAULTS_AT_TOP,
    )
    return [section]


def _gpus_table(analysis: Analysis) -> list[dict[str, str]]:
    """A record for each GPU, with its main results."""
    records = []
    for gpu in analysis.run.gpus:
        rows = analysis.headlines[gpu.device]
        cells = {label: rows[label].cell for label in TABLED_LABELS if label in rows}
        records.append({"GPU": gpu.device} | cells)
    return records


def _plot_gpu_by_gpu(analysis: Analysis, label: str) -> Figure:
    """One headline result, with a bar for each GPU that has it."""
    headlines = [analysis.headlines[gpu.device] for gpu in analysis.run.gpus]
    rows = [by_label[label] for by_label in headlines if label in by_label]
    divisor, unit = max((scale(row.result.value, row.result.unit) for row in rows), default=(1, ""))
    bars = [
        Bar(
            category=row.result.device,
            series="",
            colour=style.colour(row.result.device),
            estimate=row.estimate / divisor,
            text=str(row.estimate / divisor),
            limit=row.datasheet / divisor,
        )
        for row in rows
    ]
    caption = "Identical GPUs should have bars of the same length."
    return bar_plot(f"{label}, GPU by GPU", unit, bars, limit_name="the datasheet", caption=caption)


def every_gpu(analysis: Analysis) -> list[Section]:
    """The section that sets a machine's GPUs side by side, if it has several."""
    gpus = analysis.run.gpus
    if len(gpus) < 2:
        return []
    against_identical = [check for check in analysis.verdict.checks if check.name == "twins"]
    if against_identical:
        question = "Does any GPU lag identical ones?"
        lagging = [f"{check.device}: {check.text}" for check in against_identical if check.status == "low"]
        answer = lagging or ["None does."]
    else:
        question = "How do the GPUs compare?"
        answer = ["No GPU was compared with an identical one."]
    records = [
        cells | {"Model": gpu.name, "UUID": gpu.uuid, "PCI address": gpu.pci_bus_id}
        for gpu, cells in zip(gpus, _gpus_table(analysis), strict=True)
    ]
    section = Section(
        name="gpus",
        question=question,
        answer=answer,
        note="Other sections show one GPU of each model. results.csv has every result of every GPU.",
        figures=each(lambda label: _plot_gpu_by_gpu(analysis, label), PLOTTED_LABELS),
        table=text_table(records),
        open_rows=len(records),
    )
    return [section]
