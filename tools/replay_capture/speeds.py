"""Synthetic results of a healthy `run --quick --expect`, with the sensors that the mock NVML gives."""

from dataclasses import replace

from tests.mock_driver.cards import Card
from tests.support.collect_suite import collect
from warpmeter.hardware.devices import Gpu
from warpmeter.kernels.memory.gpu import leaves_half, testable_bytes
from warpmeter.measure.watch import Watch
from warpmeter.record import Json, Result, Run
from warpmeter.record.model import Unit
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.links import COLLECTIVE, HOST_LINKS, PEER_LINK
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.memory import MEMORY_TEST
from warpmeter.runner.choices import INTERCONNECT, MEMORY, families
from warpmeter.runner.job import ALONE, DEVICE, NODE

SAMPLES = 9
SHARE_OF_PEAK = 0.92
WITHOUT_PEAK = 100  # for each GPU, in the result's unit


def _planned(gpus: tuple[Gpu, ...]) -> list[Result]:
    """The results that the suite declares for these GPUs, without samples."""
    chosen = [*families(), MEMORY]
    by_cc = {gpu.cc: gpu for gpu in gpus}
    of_one = {cc: collect(chosen, gpu=gpu, mode="quick", parts=(ALONE, DEVICE)) for cc, gpu in by_cc.items()}
    planned = [replace(result, device=gpu.device) for gpu in gpus for result in of_one[gpu.cc]]
    whole = [gpu for gpu in gpus if not gpu.is_slice]
    if len(whole) > 1:
        planned += collect([INTERCONNECT], gpu=whole[0], peers=tuple(whole[1:]), mode="quick", parts=(NODE,))
    return planned


def _sensors(gpu: Gpu, card: Card) -> Json:
    watch = Watch(gpu)
    watch.reads_state = True
    for _ in range(SAMPLES):
        watch.poll()
    return watch.evidence([card.held_mhz])


def _evidence(result: Result, gpu: Gpu, card: Card, run: Run) -> Json:
    """What the result's benchmark would have noted, as far as a check reads it."""
    if result.bound.name == PEER_LINK:
        link = "nvlink" if card.nvlinks else "pcie"
        return {"link": link, "nvlinks": card.nvlinks, "gpus": str(result.params["pair"]).split("-")}
    if result.bound.name in (HOST_LINKS, COLLECTIVE):
        return {"gpus": [each.device for each in run.gpus if result.name != "host" or each is gpu]}
    if result.bound.name == MEMORY_TEST:
        free_bytes = card.memory_bytes - card.used_bytes
        tested_bytes = testable_bytes(gpu, free_bytes)
        return {"footprint_bytes": tested_bytes, "free_bytes": free_bytes, "leaves_half": leaves_half(gpu)}
    return {}


def _unit(result: Result) -> Unit:
    if result.family in ("latency", "launch"):
        return "ns"
    return "GFLOP/s" if result.bound.name.startswith(("fp", "tensor")) else "GB/s"


def _healthy(row: Row) -> Result:
    """The row's result, near its peak."""
    result = row.result
    if row.has_peak:
        value = SHARE_OF_PEAK * result.bound.reach * row.peak
    elif row.has_datasheet:
        value = SHARE_OF_PEAK * result.bound.reach * row.datasheet
    elif row.bound.startswith("tensor"):
        return replace(
            result, status="skipped", reason="this GPU lacks the unit", samples_s=(), clocks_mhz=()
        )
    else:
        value = WITHOUT_PEAK * len(result.evidence.get("gpus", [result.device]))
    seconds = value / 1e9 if result.unit == "ns" else 1 / value
    return replace(result, samples_s=(seconds,) * SAMPLES)


def healthy_results(run: Run, cards: dict[str, Card]) -> tuple[Result, ...]:
    """A result for each benchmark of the run's GPUs. `cards` has the mock's card of each device."""
    gpus = {gpu.device: gpu for gpu in run.gpus}
    sensors = {device: _sensors(gpu, cards[device]) for device, gpu in gpus.items()}
    placeholders = []
    for result in _planned(run.gpus):
        card = cards[result.device]
        placeholder = replace(
            result,
            unit=_unit(result),
            timer="host" if result.family == "launch" else "device",
            samples_s=(1.0,) * SAMPLES,
            clocks_mhz=(card.held_mhz,) * SAMPLES,
            evidence=sensors[result.device] | _evidence(result, gpus[result.device], card, run),
        )
        placeholders.append(placeholder)
    rows = analyse(replace(run, results=tuple(placeholders))).measured
    results = [_healthy(row) for row in rows]
    copies_s = [
        each.samples_s for each in results if each.bound.name == PEER_LINK and each.params["ways"] == 1
    ]
    return tuple(  # a ring is as fast as its slowest link
        replace(result, samples_s=max(copies_s)) if result.bound.name == COLLECTIVE else result
        for result in results
    )
