"""The end of a report: what was skipped or flagged, the audit's evidence, and the set-up."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Json, Result, Run
from warpmeter.record.model import FLAGS
from warpmeter.reports.analysis.notices import first_line, throttle_words
from warpmeter.reports.analysis.rows import Row, Rows, describe, device_name, place_name, source_name
from warpmeter.reports.format import binary, counted, listed, number
from warpmeter.reports.render.document import Section, text_table

OPEN_ROWS = 12  # of what was skipped or flagged; a failure is shown however many there are
REASON_CHARACTERS = 400
HASH_CHARACTERS = 12


def _name_benchmarks(results: Sequence[Result]) -> str:
    """Name each benchmark once, with the parameters that all of its results here share."""
    benchmarks: dict[tuple[str, str], Result] = {}
    for result in results:
        key = (result.family, result.name)
        so_far = benchmarks.get(key, result).params
        shared = {name: value for name, value in so_far.items() if result.params.get(name) == value}
        benchmarks[key] = replace(result, params=shared)
    return listed((f"{result.family} {describe(result)}" for result in benchmarks.values()), most=8)


def _flag_reason(row: Row, flag: str) -> str:
    if flag == "throttled" and throttle_words(row):
        return f"NVML named {throttle_words(row)}"
    return FLAGS.get(flag, "")


def _group_by_reason(run: Run, rows: Sequence[Row]) -> dict[tuple[str, str], list[Result]]:
    """Group results by status or flag, and by reason: the failed, then the skipped, then the flagged."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for status in ("failed", "skipped"):
        for result in run.results:
            if result.status == status:
                reason = first_line(result.reason, REASON_CHARACTERS)
                groups.setdefault((status, reason), []).append(result)
    for row in rows:
        for flag in row.flags:
            groups.setdefault((flag, _flag_reason(row, flag)), []).append(row.result)
    return groups


def skipped_and_flagged(run: Run, rows: Sequence[Row]) -> Section:
    """The section on what failed, was skipped or was flagged, with a row for each reason."""
    records = []
    for (what, why), results in _group_by_reason(run, rows).items():
        sources = dict.fromkeys(source_name(run, result) for result in results)
        records.append(
            {
                "What": what,
                "Rows": str(len(results)),
                "On": listed(sources, most=4),
                "Benchmarks": _name_benchmarks(results),
                "Why": why,
            }
        )
    statuses = [result.status for result in run.results]
    counts = {
        "failed": statuses.count("failed"),
        "skipped": statuses.count("skipped"),
        "flagged": len([row for row in rows if row.flags]),
    }
    tally = listed(f"{count} {what}" for what, count in counts.items() if count)
    answer = f"This run has {counted(len(run.results), 'benchmark')}, with {tally}." if tally else "Nothing."
    failures = [record for record in records if record["What"] == "failed"]
    return Section(
        name="skipped",
        question="What was skipped or flagged, and why?",
        answer=[answer],
        table=text_table(records),
        open_rows=max(OPEN_ROWS, len(failures)),
        in_markdown=counts["failed"] + counts["skipped"] > 0,
    )


def _launch_configuration(evidence: Json) -> str:
    """A result's launch configuration in words, with how many were tried. It may have none."""
    settings = ", ".join(f"{name} {value}" for name, value in evidence.get("shape", {}).items())
    tried = evidence.get("shapes_tried", 1)
    return f"{settings} (best of {tried})" if settings and tried > 1 else settings


def _audit_record(run: Run, results: Sequence[Result]) -> dict[str, str]:
    """One row of the audit's table, for results whose machine code shows the same."""
    configurations = dict.fromkeys(_launch_configuration(result.evidence) for result in results)
    hashes = dict.fromkeys(str(result.evidence.get("code_hash", ""))[:HASH_CHARACTERS] for result in results)
    return {
        "Benchmark": _name_benchmarks(results),
        "On": source_name(run, results[0]),
        "The machine code shows": "; ".join(results[0].evidence["audit"]),
        "Launch configuration": listed((text for text in configurations if text), most=2),
        "Code hash": listed(hashes, most=2),
    }


def audit(rows: Rows) -> Section:
    """The section on what the audit found in each benchmark's machine code, and what it left out."""
    audited = rows.keep(lambda row: row.result.evidence.get("audit"))
    groups = audited.one_of_each_model().groups(
        lambda row: (source_name(rows.run, row.result), row.result.family, row.result.name, *row["audit"])
    )
    records = []
    for group in groups.values():
        records.append(_audit_record(rows.run, [row.result for row in group]))
    answer = f"The machine code behind {len(audited)} of {counted(len(rows), 'valid result')} was audited."
    not_audited = [row.result for row in rows if not row.result.evidence.get("audit")]
    if not_audited:
        names = dict.fromkeys(f"{result.family} {result.name}" for result in not_audited)
        answer += f" That leaves out {listed(names, most=8)}."
    return Section(
        name="audit",
        question="Does the machine code do the counted work?",
        answer=[answer],
        table=text_table(records),
        in_markdown=False,
    )


def _gpu_info(gpu: Gpu) -> dict[str, str]:
    """A GPU's attributes as text, with those of its board that NVML gave."""
    info = {
        "model": gpu.name,
        "UUID": gpu.uuid,
        "PCI address": gpu.pci_bus_id,
        "compute capability": gpu.cc,
        "SMs": number(gpu.sms),
        "driver's clock": f"{number(gpu.clock_mhz)} MHz",
        "memory": binary(gpu.memory_bytes),
        "memory bus": f"{gpu.bus_bits} bits at {number(gpu.memory_clock_mhz)} MHz",
        "L2": binary(gpu.l2_bytes),
        "ECC": "on" if gpu.ecc else "off",
    }
    if gpu.board.vbios:
        info["VBIOS"] = gpu.board.vbios
    if gpu.board.serial:
        info["serial"] = gpu.board.serial
    if gpu.board.power_limit_w:
        info["power limit"] = f"{number(gpu.board.power_limit_w)} W"
    return info


def device_info(run: Run, name_of: Callable[[Run, str], str] = place_name) -> dict[str, str]:
    """The machine and its software, as text. `name_of` names a GPU, to go before each of its attributes."""
    info = {}
    for gpu in run.gpus:
        for attribute, value in _gpu_info(gpu).items():
            info[f"{name_of(run, gpu.device)} {attribute}"] = value
    info |= {
        "CPU model": run.cpu.model,
        "CPU cores": str(len(run.cpu.cores)),
        "CPU vector widths": ", ".join(run.cpu.widths),
        "CPU caches": ", ".join(map(binary, run.cpu.cache_bytes)),
        "system": run.system,
        "mode": run.mode,
    }
    return info | run.versions


def setup(run: Run) -> Section:
    """The section that lists the hardware and every version."""
    ran_on = f"It ran on {run.system or 'an unknown system'}"
    if "driver" in run.versions:
        ran_on += f", with driver {run.versions['driver']}"
    records = [
        {"What": name, "Value": value} for name, value in device_info(run, device_name).items() if value
    ]
    return Section(
        name="setup",
        question="What was it measured with?",
        answer=[f"{ran_on}. The table has the hardware and every version."],
        table=text_table(records),
        in_markdown=False,
    )
