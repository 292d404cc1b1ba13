"""What the suite declares for a node of two H100s and a CPU of two cores, read from `suite.jsonl`.

Collecting the benchmarks takes seconds, so the fixtures read this listing instead. After a change to a
benchmark's name, sweep or marks, make it again with `python -m tests.support.collect_suite`.

A line holds consecutive rows that declare the same: the fields that differ from `Result`'s defaults, the
names of the parameters, and for each row its front end and the values of those parameters.
"""

import json
from functools import cache
from pathlib import Path

from warpmeter.hardware.devices import Board, Cpu, Gpu
from warpmeter.record import Bound, Result

LISTING = Path(__file__).with_name("suite.jsonl")
KIB = 1 << 10
MIB = 1 << 20

GPU = Gpu(
    device="gpu0",
    name="NVIDIA H100 80GB HBM3",
    uuid="GPU-0",
    pci_bus_id="0000:01:00.0",
    cc="9.0",
    sms=132,
    clock_mhz=1980.0,
    memory_clock_mhz=2619.0,
    bus_bits=5120,
    memory_bytes=85_017_493_504,
    l2_bytes=50 * MIB,
    max_threads_per_sm=2048,
    registers_per_sm=65536,
    shared_bytes_per_sm=228 * KIB,
    shared_bytes_per_block=227 * KIB,
    ecc=True,
    board=Board(
        power_limit_w=700.0,
        default_power_limit_w=700.0,
        pcie_max_generation=5,
        pcie_max_width=16,
        mig=False,
        ecc_uncorrected=0,
        utilisation_percent=0,
    ),
)
CPU = Cpu(
    model="Synthetic CPU",
    arch="x86_64",
    cores=(0, 1),
    hardware_threads=(0, 1),
    widths=("scalar", "sse", "avx2", "avx512"),
    features=("sse4.1", "avx", "avx2", "fma", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512bf16"),
    cache_bytes=(48 * KIB, MIB, 32 * MIB),
    last_cache_total_bytes=32 * MIB,
    memory_bytes=25_273_532_416,
    can_pin=True,
)


@cache
def listed_rows():
    """Return the rows of a default run as results without samples, in the order of their collection."""
    rows = []
    for line in LISTING.read_text(encoding="utf-8").splitlines():
        fields = json.loads(line)
        names = fields.pop("params")
        cases = fields.pop("rows")
        bound = Bound(**fields.pop("bound", {}))
        for frontend, *values in cases:
            params = dict(zip(names, values, strict=True))
            rows.append(Result(frontend=frontend, params=params, bound=bound, **fields))
    return tuple(rows)


def device_kind(device):
    return "cpu" if device == "cpu" else "gpu"


@cache
def _rows_by_benchmark():
    rows = {}
    for row in listed_rows():
        rows.setdefault((device_kind(row.device), row.family, row.name), []).append(row)
    return rows


def matching_rows(result):
    """Return the listed rows of this result's benchmark that have its parameters.

    A parameter, or a value of one, that the listing lacks is ignored. An unknown benchmark has no rows.
    """
    rows = _rows_by_benchmark().get((device_kind(result.device), result.family, result.name), [])
    for name, value in result.params.items():
        matching = [row for row in rows if row.params.get(name) == value]
        if matching:
            rows = matching
    return rows
