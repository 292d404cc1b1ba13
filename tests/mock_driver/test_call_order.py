"""The order of the driver calls in a sample. It is what has met hardware, so change it only on a GPU."""

import re

import pytest

from tests.mock_driver.cards import TINY
from tests.mock_driver.machine import MockMachine

pytestmark = pytest.mark.slow


SAMPLE = [
    "cuLaunchKernel",  # untimed, so that the stream is busy when the first event is recorded
    "cuEventRecord",
    "cuLaunchKernel",
    "cuEventRecord",
    "cuStreamQuery",
    "cuEventSynchronize",
    "cuEventElapsedTime",
    "cuMemcpyDtoH",  # the kernel's clock counters
]


def test_every_sample_makes_the_same_calls_and_reads_the_sensors_while_the_gpu_works(tmp_path):
    machine = MockMachine(tmp_path, TINY, traced=True)
    calls = machine.run("--quick", "--device=0", "--only=fma", "-k", "fp32").ends_with(0).logged("call")
    to_driver = [call for call in calls if call.startswith("cu")]
    ends = [index + 2 for index, call in enumerate(to_driver) if call == "cuEventElapsedTime"]
    assert len(ends) > 30
    assert all(to_driver[end - len(SAMPLE) : end] == SAMPLE for end in ends)
    assert re.search(r"cuStreamQuery( nvml\w+)+ cuEventSynchronize", " ".join(calls))
    assert not re.search(r"cuEventRecord( cuLaunchKernel)? nvml", " ".join(calls))
