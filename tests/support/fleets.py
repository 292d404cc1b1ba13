"""Synthetic fleets of nodes with one H100 each."""

from dataclasses import replace

from tests.support.synthetic import gpu_of, jittered, make_run


def fleet_of(count, spread=0.004):
    """Make the quick runs of healthy nodes, whose results differ by a standard deviation of `spread`."""
    quick = make_run(quick=True)
    return [
        replace(jittered(quick, index, spread), label=f"node{index}", gpus=(gpu_of(index, device="gpu0"),))
        for index in range(count)
    ]


def without_family(run, family):
    return replace(run, results=tuple(row for row in run.results if row.family != family))
