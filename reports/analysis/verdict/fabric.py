"""The check `fabric`: whether a GPU has joined its NVSwitches, and finds them healthy."""

from collections.abc import Iterator, Mapping

from warpmeter.record.model import Health
from warpmeter.reports.analysis.verdict.check import Check, failed, passed
from warpmeter.reports.format import listed

# NVML's values. In each, 0 means that the card has no such thing.
COMPLETED = 3
STATES = {1: "has not started", 2: "is still in progress"}
UNHEALTHY = {2: "it is unhealthy", 3: "its capacity is limited"}
# The fields of the health mask: the lowest bit and the width of each, its faulty values, and what they mean.
MASK_FAULTS = (
    (0, 2, {1}, "its bandwidth is degraded"),
    (2, 2, {1}, "a route is being recovered"),
    (4, 2, {1}, "a route is unhealthy"),
    (6, 2, {1}, "it is recovering from an access timeout"),
    (8, 4, set(range(2, 16)), "it is configured incorrectly"),
    (12, 2, {2}, "the GPU has no partition"),
    (14, 2, {2}, "the fabric manager is disconnected"),
)


def _faults(readings: Mapping[str, int]) -> Iterator[str]:
    state = readings.get("fabric_state", 0)
    if not state:
        return
    if state != COMPLETED:
        yield f"the GPU's registration with the fabric manager {STATES.get(state, f'is in state {state}')}"
    elif status := readings.get("fabric_status"):
        yield f"the GPU's registration with the fabric manager ended in NVML's error {status}"
    if readings.get("fabric_health", 0) > 1:
        yield UNHEALTHY.get(readings["fabric_health"], "it is not healthy")
    for shift, width, values, words in MASK_FAULTS:
        if (readings.get("fabric_health_mask", 0) >> shift) % (1 << width) in values:
            yield words


def fabric_checks(device: str, health: Health) -> Iterator[Check]:
    """Check the fabric before the run and after it. A card without one gets no check."""
    faults = dict.fromkeys([*_faults(health.before), *_faults(health.after or {})])
    if faults:
        yield failed(
            "fabric",
            device,
            text=f"NVML says of the NVLink fabric that {listed(faults)}.",
            cause="fabric",
            measured=listed(faults),
            expected="completed and healthy",
        )
    elif health.before.get("fabric_state"):
        yield passed("fabric", device, text="The GPU has joined the NVLink fabric, which reports no fault.")
