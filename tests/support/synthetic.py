"""Runs for testing the reports: the rows that the suite declares, with synthetic values.

The rows come from `suite.py`, and their units, values and evidence from `synthetic_values.py`. Nothing here
was measured.
"""

import random
import re
from dataclasses import replace
from functools import cache
from itertools import permutations

from tests.support.cards import declared
from tests.support.suite import CPU, GPU, KIB, MIB, device_kind, listed_rows, matching_rows
from tests.support.synthetic_values import CPU_MHZ, CPU_RECIPES, GPU_MHZ, GPU_PEAK, GPU_RECIPES
from warpmeter.record import RATES, Result, Run, write_run

FINE_DETAIL = ("instructions", "sync", "hierarchy")  # left out of `make_run`, since their plots take time
BURST_MHZ = 1830  # the clock of the H100's datasheet for tensor cores
CODE_EVIDENCE = {"audit": ["the counted instructions"], "code_hash": "0123456789abcdef"}
QUIET_SENSORS = {
    "temperature_c": 43,
    "memory_clock_mhz": 2619,
    "pcie_generation": 5,
    "pcie_width": 16,
    "throttle": [],
    "throttled_samples": 0,
}


def gpu_of(index=0, **changes):
    """Make the H100 at this index of a node."""
    gpu = replace(
        GPU,
        device=f"gpu{index}",
        uuid=f"GPU-{index:08x}-1111-2222-3333-444455556666",
        pci_bus_id=f"0000:{0x18 + index % 200:02x}:00.0",
    )
    return replace(gpu, **changes)


def valued(row, value, clocked=True, noise=0.001):
    """Give a row nine samples whose median is exactly `value`."""
    clock_mhz = CPU_MHZ if row.device == "cpu" else GPU_MHZ
    if row.unit in RATES:
        median_s = 1 / value
    elif row.unit == "ns":
        median_s = value / 1e9
    else:
        median_s = value / (clock_mhz * 1e6)
    samples_s = tuple(median_s * (1 + noise * step / 3) for step in range(-4, 5))
    clocks_mhz = (clock_mhz,) * len(samples_s) if clocked else ()
    return replace(row, samples_s=samples_s, clocks_mhz=clocks_mhz)


def result(path, value, unit, params=None, *, noise=0.001, evidence=None, **fields):
    """Make a row of any name. `path` is device/family/name/frontend."""
    device, family, name, frontend = path.split("/")
    row = Result(
        device=device,
        family=family,
        name=name,
        frontend=frontend,
        params=params or {},
        unit=unit,
        timer="cpu" if device == "cpu" else "device",
        evidence=evidence or {},
    )
    return valued(replace(declared(row), **fields), value, noise=noise)


def _filled_in(listed, recipe, device):
    """Give a listed row its unit, timer, evidence and samples, as if it had run on this device."""
    on_cpu = device == "cpu"
    evidence = recipe.evidence(frontend=listed.frontend, **listed.params)
    value = recipe.value(frontend=listed.frontend, **listed.params, **evidence)
    evidence = CODE_EVIDENCE | evidence
    if not on_cpu:
        evidence["sensors"] = QUIET_SENSORS
    counts_integers = listed.params.get("dtype") in ("int8", "int32")
    row = replace(
        listed,
        device=device,
        unit="GOP/s" if counts_integers else recipe.unit,
        timer="cpu" if on_cpu else recipe.timer,
        evidence=evidence,
    )
    return valued(row, value, clocked=recipe.has_clock, noise=0.01 if on_cpu else 0.001)


@cache
def _device_rows(device):
    """Return one device's rows of every benchmark that has a recipe."""
    recipes = CPU_RECIPES if device == "cpu" else GPU_RECIPES
    rows = []
    for listed in listed_rows():
        recipe = recipes.get(f"{listed.family}/{listed.name}")
        if device_kind(listed.device) == device_kind(device) and recipe and recipe.only(**listed.params):
            rows.append(_filled_in(listed, recipe, device))
    return tuple(rows)


def make_run(gpus=1, cpu=True, quick=False, **fields):
    """Make a run of healthy H100s and a CPU. The functions named `with_...` add the rest of the suite."""
    gpu_devices = tuple(f"gpu{index}" for index in range(gpus))
    cpu_devices = ("cpu",) if cpu else ()
    results = []
    for device in (*gpu_devices, *cpu_devices):
        results += [row for row in _device_rows(device) if row.family not in FINE_DETAIL]
    if quick:
        results = [row for row in results if row.headline]
    run = Run(
        started="2030-01-02T03:04:05+00:00",
        cpu=CPU,
        gpus=tuple(gpu_of(index) for index in range(gpus)),
        system="Linux",
        versions={"warpmeter": "0.1.0", "driver": "580.1"},
        command="warpmeter run --quick" if quick else "warpmeter run",
        mode="quick" if quick else "default",
        devices=(*cpu_devices, *gpu_devices),
        results=tuple(results),
    )
    return replace(run, **fields)


def with_fine_detail(run):
    """Add the families `instructions`, `sync` and `hierarchy`, on the first GPU and the CPU."""
    rows = [row for row in (*_device_rows("gpu0"), *_device_rows("cpu")) if row.family in FINE_DETAIL]
    return replace(run, results=(*run.results, *rows))


def sustained(device="gpu0", peak=GPU_PEAK, sensors=True):
    """Make an fp32 load of sixty seconds, the last fifty at nine tenths of the clock under a power cap."""
    times_s = [step / 10 for step in range(600)]
    clock_shares = [1 if time_s < 10 else 0.9 for time_s in times_s]
    trace = {"time_s": times_s}
    if sensors:
        trace["power_w"] = [min(400 + 30 * time_s, 700) for time_s in times_s]
        trace["temperature_c"] = [40 + time_s // 2 for time_s in times_s]
        trace["throttle"] = [[] if share == 1 else ["power_cap"] for share in clock_shares]
    else:
        trace |= dict.fromkeys(["power_w", "temperature_c", "throttle"], [None] * len(times_s))
    if device == "cpu":
        row = result("cpu/sustain/peak/numba", peak, "GFLOP/s", {"threads": 2})
    else:
        row = result(f"{device}/sustain/load/cupy", peak, "GFLOP/s", {"kernel": "fp32"})
    return replace(
        row,
        samples_s=tuple(1 / (peak * share) for share in clock_shares),
        clocks_mhz=tuple(row.clock_mhz * share for share in clock_shares),
        evidence={"trace": trace},
    )


def metered(row, watts):
    """Give a row a reading of its own power."""
    return replace(row, evidence=row.evidence | {"energy": {"power_w": watts, "rate": row.value}})


def settled(name, dtype, per_cycle, mhz, watts=700, **fields):
    """Make a tensor row of an H100 whose clock falls from `BURST_MHZ` and settles at `mhz`.

    `per_cycle` is its share of the theoretical peak at either clock.
    """
    gflops_per_mhz = per_cycle * GPU.sms * 4.096 * (2 if dtype == "fp8" else 1)
    evidence = {
        "burst": {"samples_s": [1 / (BURST_MHZ * gflops_per_mhz)] * 6, "clocks_mhz": [float(BURST_MHZ)] * 6},
        "sensors": {"throttle": ["power_cap"] if mhz < BURST_MHZ else []},
    }
    wanted = Result(device="gpu0", family="tensor", name=name, frontend="cupy", params={"dtype": dtype})
    (listed,) = matching_rows(wanted)
    row = valued(replace(listed, unit="GFLOP/s", timer="device", evidence=evidence), mhz * gflops_per_mhz)
    row = replace(row, clocks_mhz=(mhz,) * len(row.samples_s))
    return metered(replace(row, **fields), watts)


def with_todays_tensors(run, *changed):
    """Replace the GPUs' tensor rows by those of one H100 at its power limit, with wgmma and zeros.

    Each row of `changed` then replaces the row of its id, or is added.
    """
    kept = [row for row in run.results if row.family != "tensor" or row.device == "cpu"]
    tensor = [
        settled("mma", "fp16", per_cycle=0.665, mhz=1830, watts=520),
        settled("cublas", "fp16", per_cycle=0.92, mhz=1390),
        settled("wgmma", "fp16", per_cycle=0.98, mhz=1500),
        settled("wgmma", "fp8", per_cycle=0.97, mhz=1600),
        settled("zeros", "fp16", per_cycle=0.98, mhz=1830, watts=450),
    ]
    by_id = {row.id: row for row in (*kept, *tensor, *changed)}
    return replace(run, results=tuple(by_id.values()))


def with_links(run, gbps=lambda a, b: 390, link=lambda a, b: ("nvlink", 18), bus_gbps=460):
    """Add the family `interconnect`.

    For the indices of a sender and a receiver, `gbps` gives the rate, and `link` the kind of link and the
    number of NVLinks.
    """
    devices = [gpu.device for gpu in run.gpus]
    rows = []

    def add(device, name, rate_gbps, evidence, **params):
        rows.append(
            result(f"{device}/interconnect/{name}/cupy", rate_gbps, "GB/s", params, evidence=evidence)
        )

    for (a, source), (b, target) in permutations(enumerate(devices), 2):
        kind, nvlinks = link(a, b)
        evidence = {"link": kind, "nvlinks": nvlinks, "gpus": [source, target]}
        add(source, "peer", gbps(a, b), evidence, pair=f"{source}-{target}", ways=1)
        if a < b:
            add(source, "exchange", 2 * gbps(a, b), evidence, pair=f"{source}-{target}", ways=2)
    for device in devices:
        add(device, "host", 90, {"gpus": [device]}, ways=2)
    for direction in ("to_device", "to_host"):
        add(devices[0], "host_all", 45 * len(devices), {"gpus": devices}, direction=direction)
    for size_bytes in (4 * KIB, MIB, 1024 * MIB):
        time_ns = 2e4 + size_bytes / bus_gbps
        add(devices[0], "all_reduce", size_bytes / time_ns, {"gpus": devices}, bytes=size_bytes)
    return replace(run, results=(*run.results, *rows), families=(*run.families, "interconnect"))


def scaled(run, factor, wanted=lambda row: True):
    """Make the wanted rows `factor` times as fast. `factor` may be a function of the row."""

    def faster(row):
        speedup = factor(row) if callable(factor) else factor
        return replace(row, samples_s=tuple(sample_s / speedup for sample_s in row.samples_s))

    return replace(run, results=tuple(faster(row) if wanted(row) else row for row in run.results))


def jittered(run, seed, spread=0.002):
    """Scale each row by a random factor near 1, as another run on the same machine would."""
    generator = random.Random(seed)
    return scaled(run, lambda row: generator.gauss(1, spread))


def saved(run, folder):
    """Write a run to a new folder, and return that."""
    folder.mkdir(parents=True)
    write_run(run, folder / "run.json")
    return folder


def numbers(*paragraphs):
    """Return the numbers that a text states, so that a test need not hold its wording."""
    words = re.findall(r"\b\d[\d,]*(?:\.\d+)?", " ".join(paragraphs))
    return {float(word.replace(",", "")) for word in words}
