"""The mock counts every kernel's work for itself, so that a wrong count in the product gives a wrong value.

`test_kernels.py` holds every benchmark to its synthetic speed. These tests follow some through a whole run.
"""

import pytest
from pytest import approx

from tests.mock_driver.cards import TINY
from tests.mock_driver.machine import MockMachine, needs_tools

needs_tools()

from tests.mock_driver.mock import Refusal, speeds  # noqa: E402
from tests.mock_driver.mock.images import template_name  # noqa: E402
from warpmeter.kernels._cuda.kernel import every_kernel  # noqa: E402

pytestmark = pytest.mark.slow


# One benchmark of each family whose values no other test reads from a run, as pytest's -k chooses it.
CHOSEN = {
    "hierarchy": "bench_to_shared and L2 and bulk",
    "instructions": "bench_throughput and fma.f32",
    "launch": "bench_graph_gap",
    "occupancy": "bench_in_flight and 48",
    "patterns": "bench_any",
    "sync": "bench_shared_atomic and 256",
    "vector": "bench_arithmetic and 3",
}


def reported_over_expected(machine, families):
    """Run the chosen benchmark of each family. Returns its value over the mock's speed, by family."""
    chosen = " or ".join(f"({CHOSEN[family]} and cupy)" for family in families)
    outcome = machine.run("--device=0", f"--only={','.join(families)}", "-k", chosen).ends_with(0)
    assert sorted(result.family for result in outcome.run.results) == sorted(families)
    ratios = {}
    for result in outcome.run.results:
        case = speeds.Case(TINY, result.params, result.evidence)
        ratios[result.family] = result.value / speeds.expected_value(result.family, result.name, case)
    return ratios


def test_every_template_has_a_count_of_its_own():
    for kernel in every_kernel():
        assert callable(speeds.count_of(template_name(kernel)))


@pytest.mark.parametrize("name", ["fma.new_kernel", "new_family.chains"])
def test_a_template_without_a_count_gets_no_default_speed(name):
    with pytest.raises(Refusal, match=f"{name} has no count of its work"):
        speeds.count_of(name)


def test_a_run_reports_the_synthetic_speeds(tmp_path):
    ratios = reported_over_expected(MockMachine(tmp_path, TINY), CHOSEN)
    assert ratios == approx(dict.fromkeys(CHOSEN, 1), 0.005)


def test_work_that_is_declared_twice_over_doubles_the_reported_value(tmp_path):
    machine = MockMachine(tmp_path, TINY, declared_work_factor=2)
    assert reported_over_expected(machine, ["patterns", "sync"]) == approx({"patterns": 2, "sync": 2}, 0.005)
