"""Which power readings can be set against a result's work."""

import math

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result

OVERSHOOT = 1.5  # of the power limit: a sensor that reads more is wrong
BUSY_PERCENT = 10


def _is_part(gpu: Gpu) -> bool:
    """NVML reads the whole board, with the work of its other slices."""
    return bool(gpu.board.mig) or " MIG " in gpu.name


def _plausible(gpu: Gpu, watts: float) -> bool:
    return 0 < watts <= OVERSHOOT * (gpu.board.power_limit_w or math.inf)


def idle_power_w(gpu: Gpu | None) -> float:
    """What the board drew before the run, if nothing was using it. NaN is unknown."""
    if gpu is None or _is_part(gpu) or (gpu.board.utilisation_percent or 0) > BUSY_PERCENT:
        return math.nan
    watts = gpu.board.idle_power_w or math.nan
    return watts if _plausible(gpu, watts) else math.nan


def power_w(result: Result, gpu: Gpu | None) -> float:
    """NaN where the reading may hold another's work, or comes from a sensor that is stuck or wrong."""
    watts = float(result.evidence.get("energy", {}).get("power_w", math.nan))
    if "shared" in result.flags:
        return math.nan
    if gpu and (_is_part(gpu) or not _plausible(gpu, watts) or watts <= idle_power_w(gpu)):
        return math.nan
    return watts
