"""The end of a report: what was skipped or flagged, the audit's evidence, and the set-up."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Json, Result, Run
from warpmeter.reports.analysis.notices import FLAGS, first_line, throttle_words
from warpmeter.reports.analysis.rows import Row, Rows, describe, device_name, place_name, source_name
from warpmeter.reports.format import binary, counted, listed, number
from warpmeter.reports.render.document import Section, text_table


def _which(results: Sequence[Result]) -> str:
    """Each benchmark once, with the parameters that all of its rows here share."""
    shared: dict[tuple[str, str], Result] = {}
    for result in results:
        seen = shared.get((result.family, result.name), result).params
        common = {name: value for name, value in seen.items() if result.params.get(name) == value}
        shared[result.family, result.name] = replace(result, params=common)
    return listed((f"{result.family} {describe(result)}" for result in shared.values()), most=8)


def _why(row: Row, flag: str) -> str:
    reasons = throttle_words(row) if flag == "throttled" else ""
    return f"NVML named {reasons}" if reasons else FLAGS.get(flag, "")


def gaps(run: Run, rows: Sequence[Row]) -> Section:
    groups: dict[tuple[str, str], list[Result]] = {}
    for status in ("failed", "skipped"):
        for result in run.results:
            if result.status == status:
                groups.setdefault((status, first_line(result.reason, 400)), []).append(result)
    for row in rows:
        for flag in row.flags:
            groups.setdefault((flag, _why(row, flag)), []).append(row.result)
    records = [
        {
            "What": what,
            "Rows": str(len(results)),
            "On": listed(dict.fromkeys(source_name(run, result) for result in results), most=4),
            "Benchmarks": _which(results),
            "Why": why,
        }
        for (what, why), results in groups.items()
    ]
    counts = {
        "failed": sum(result.status == "failed" for result in run.results),
        "skipped": sum(result.status == "skipped" for result in run.results),
        "flagged": sum(bool(row.flags) for row in rows),
    }
    said = listed(f"{count} {what}" for what, count in counts.items() if count)
    return Section(
        "skipped",
        "What was skipped or flagged, and why?",
        [f"This run has {counted(len(run.results), 'benchmark')}, with {said}." if said else "Nothing."],
        in_markdown=bool(counts["failed"] or counts["skipped"]),
        table=text_table(records),
        open_rows=12,
    )


def _shape(evidence: Json) -> str:
    text = ", ".join(f"{name} {value}" for name, value in evidence.get("shape", {}).items())
    tried = evidence.get("shapes_tried", 1)
    return f"{text} (best of {tried})" if text and tried > 1 else text


def audit(rows: Rows) -> Section:
    audited = rows.keep(lambda row: row.result.evidence.get("audit"))
    alike = audited.one_of_each_model().groups(
        lambda row: (source_name(rows.run, row.result), row.result.family, row.result.name, *row["audit"])
    )
    records = []
    for group in alike.values():
        results = [row.result for row in group]
        hashes = dict.fromkeys(str(result.evidence.get("code_hash", ""))[:12] for result in results)
        records.append(
            {
                "Benchmark": _which(results),
                "On": source_name(rows.run, results[0]),
                "The machine code shows": "; ".join(results[0].evidence["audit"]),
                "Launch configuration": listed(
                    dict.fromkeys(filter(None, (_shape(r.evidence) for r in results))), most=2
                ),
                "Code hash": listed(hashes, most=2),
            }
        )
    said = f"The machine code behind {len(audited)} of {counted(len(rows), 'valid result')} was audited."
    if rest := [row.result for row in rows if not row.result.evidence.get("audit")]:
        names = dict.fromkeys(f"{result.family} {result.name}" for result in rest)
        said += f" That leaves out {listed(names, most=8)}."
    question = "Does the machine code do the counted work?"
    return Section("audit", question, [said], table=text_table(records), in_markdown=False)


def _gpu_info(gpu: Gpu) -> dict[str, str]:
    return {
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
        **{name: text for name, text in (("VBIOS", gpu.board.vbios), ("serial", gpu.board.serial)) if text},
    } | ({"power limit": f"{number(watts)} W"} if (watts := gpu.board.power_limit_w) else {})


def device_info(run: Run, name_of: Callable[[Run, str], str] = place_name) -> dict[str, str]:
    """The machine and its software, as text."""
    gpus = {f"{name_of(run, gpu.device)} {name}": v for gpu in run.gpus for name, v in _gpu_info(gpu).items()}
    cpu = {
        "CPU model": run.cpu.model,
        "CPU cores": str(len(run.cpu.cores)),
        "CPU vector widths": ", ".join(run.cpu.widths),
        "CPU caches": ", ".join(map(binary, run.cpu.cache_bytes)),
    }
    return gpus | cpu | {"system": run.system, "mode": run.mode} | run.versions


def setup(run: Run) -> Section:
    driver = f", with driver {run.versions['driver']}" if "driver" in run.versions else ""
    return Section(
        "setup",
        "What was it measured with?",
        [
            f"It ran on {run.system or 'an unknown system'}{driver}. "
            "The table has the hardware and every version."
        ],
        in_markdown=False,
        table=text_table(
            [{"What": name, "Value": value} for name, value in device_info(run, device_name).items() if value]
        ),
    )
