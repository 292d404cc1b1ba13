"""Collect what the suite declares. `python -m tests.support.collect_suite` writes it to `suite.jsonl`."""

import json
from dataclasses import fields, is_dataclass, replace
from itertools import groupby

from tests.support.suite import CPU, GPU, LISTING
from warpmeter.runner.choices import MEMORY, SUSTAIN, families
from warpmeter.runner.job import suite_job
from warpmeter.runner.protocol import Collected
from warpmeter.runner.supervisor import supervise

ALL_FAMILIES = sorted([*families(), MEMORY, SUSTAIN])


def collect(chosen, **fields):
    """Return the rows that a job of these families plans. `fields` are the job's, such as its devices."""
    planned = []

    def keep_planned(message):
        if isinstance(message, Collected):
            planned.extend(message.benchmarks)

    job = suite_job(chosen)
    supervise([replace(job, arguments=[*job.arguments, "--collect-only"], **fields)], keep_planned)
    return planned


def collected_rows():
    """Return every row of the suite as a result without samples.

    An H100's sustained load depends on whether cuBLAS is installed, so the listing has in its place the load
    of a GPU without tensor cores.
    """
    peer = replace(GPU, device="gpu1", uuid="GPU-1")
    on_node = collect(ALL_FAMILIES, cpu=CPU, gpu=GPU, peers=(peer,))
    fp32_load = collect([SUSTAIN], gpu=replace(GPU, cc="6.1"))
    return [row for row in on_node if (row.family, row.name) != ("sustain", "load")] + fp32_load


def _without_defaults(record):
    """Turn a dataclass into a dict of the fields that differ from their defaults."""
    changed = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if value != field.default:
            changed[field.name] = _without_defaults(value) if is_dataclass(value) else value
    return changed


def _shared_by_line(row):
    """Return what a row has in common with the others on its line of the listing."""
    shared = _without_defaults(row)
    del shared["frontend"], shared["evidence"]
    shared["params"] = list(row.params)
    return shared


def write_listing():
    lines = []
    for shared, rows in groupby(collected_rows(), key=_shared_by_line):
        cases = [[row.frontend, *row.params.values()] for row in rows]
        lines.append(json.dumps(shared | {"rows": cases}, separators=(",", ":")) + "\n")
    LISTING.write_text("".join(lines), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write_listing()
