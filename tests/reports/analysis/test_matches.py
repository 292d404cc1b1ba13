"""Finding the same benchmark in several runs."""

from dataclasses import replace

import pytest

from tests.support.fleets import without_family
from tests.support.synthetic import CPU, gpu_of, make_run, result, scaled
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.matches import headline_matches, match_rows

QUICK = make_run(quick=True)


def headline_verdicts(second):
    """The verdicts on the GPU's headline results in `second` that are not "within noise"."""
    runs = {"a": analyse(QUICK), "b": analyse(second)}
    matches = headline_matches(runs, match_rows(runs), "gpu")
    verdicts = {match.name: match.against("b", "a").verdict for match in matches}
    return {name: verdict for name, verdict in verdicts.items() if verdict != "within noise"}


def test_headline_results_match_by_label():
    second = scaled(without_family(QUICK, "tensor"), 0.8, lambda row: row.params.get("op") == "read")
    assert headline_verdicts(second) == {"GPU DRAM read": "slower", "GPU tensor fp16": "not measured"}


def test_a_result_above_the_peak_is_invalid_and_not_faster():
    second = scaled(QUICK, 3, lambda row: row.params.get("op") == "read")
    assert headline_verdicts(second) == {"GPU DRAM read": "invalid"}


def test_rows_match_across_core_counts_and_gpu_indices():
    def run(cores, gpu):
        results = (
            result("cpu/fma/peak/numba", 90 * cores, "GFLOP/s", {"dtype": "fp32", "threads": cores}),
            result(f"gpu{gpu}/launch/round_trip/cupy", 9000, "ns"),
        )
        cpu = replace(CPU, cores=tuple(range(cores)))
        return replace(QUICK, cpu=cpu, gpus=(gpu_of(gpu),), results=results)

    matches = match_rows({"a": analyse(run(cores=4, gpu=0)), "b": analyse(run(cores=16, gpu=3))})
    assert [match.against("b", "a").change.speedup.value for match in matches] == pytest.approx([4, 1])
