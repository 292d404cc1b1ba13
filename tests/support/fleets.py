"""Synthetic nodes with all that `--expect` requires, and fleets of such nodes with one H100 each."""

from dataclasses import replace

from tests.support.cards import row
from tests.support.synthetic import gpu_of, jittered, make_run
from warpmeter.record.model import Health
from warpmeter.reports.analysis.verdict.counters import WANTED_READINGS

CLEAN = {name: 0 for names in WANTED_READINGS.values() for name in names} | {"nvlinks_up": 18}


def memory_test(gpu, share=0.98, **fields):
    """The result of a memory test that covered this share of the GPU's memory."""
    size_bytes = int(share * gpu.memory_bytes)
    evidence = {"footprint_bytes": size_bytes, "free_bytes": size_bytes + (256 << 20)}
    return replace(row("memory/patterns", 1500, unit="GB/s", device=gpu.device), evidence=evidence, **fields)


def fully_checked(run):
    """Add the readings of health, the memory test and fp8 to a run of H100s, where it lacks them."""
    by_id = {}
    for gpu in run.gpus:
        fp8 = replace(row("tensor/cublas", 1400e3, dtype="fp8", device=gpu.device), headline=True)
        by_id |= {result.id: result for result in (fp8, memory_test(gpu))}
    by_id |= {result.id: result for result in run.results}
    health = {gpu.device: Health(before=CLEAN, after=CLEAN, xids=(), seconds=60) for gpu in run.gpus}
    gpus = tuple(replace(gpu, board=replace(gpu.board, vbios="96.00")) for gpu in run.gpus)
    return replace(run, gpus=gpus, results=tuple(by_id.values()), health=health | run.health)


def fleet_of(count, spread=0.004):
    """Make the quick runs of healthy nodes, whose results differ by a standard deviation of `spread`."""
    quick = make_run(quick=True)
    runs = []
    for index in range(count):
        run = replace(quick, label=f"node{index}", gpus=(gpu_of(index, device="gpu0"),))
        runs.append(jittered(fully_checked(run), index, spread))
    return runs


def without_family(run, family):
    return replace(run, results=tuple(row for row in run.results if row.family != family))
