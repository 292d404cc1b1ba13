"""Which power readings can be set against a result's work."""

import math

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result

MAX_POWER_OVER_LIMIT = 1.5  # a sensor that reads more than this times the power limit is wrong
MAX_IDLE_UTILISATION_PERCENT = 10


def _shares_its_board(gpu: Gpu) -> bool:
    """Whether it is a MIG slice. NVML reads the whole board, with the work of its other slices."""
    return bool(gpu.board.mig) or " MIG " in gpu.name


def _is_plausible(gpu: Gpu, watts: float) -> bool:
    return 0 < watts <= MAX_POWER_OVER_LIMIT * (gpu.board.power_limit_w or math.inf)


def idle_power_w(gpu: Gpu | None) -> float:
    """What the board drew before the run, if nothing was using it. NaN is unknown."""
    if gpu is None or _shares_its_board(gpu):
        return math.nan
    if (gpu.board.utilisation_percent or 0) > MAX_IDLE_UTILISATION_PERCENT:
        return math.nan
    watts = gpu.board.idle_power_w or math.nan
    return watts if _is_plausible(gpu, watts) else math.nan


def power_w(result: Result, gpu: Gpu | None) -> float:
    """What the device drew during this result's work.

    NaN where the reading may hold another's work, or comes from a sensor that is stuck or wrong.
    """
    watts = float(result.evidence.get("energy", {}).get("power_w", math.nan))
    if "shared" in result.flags:
        return math.nan
    if gpu and (_shares_its_board(gpu) or not _is_plausible(gpu, watts) or watts <= idle_power_w(gpu)):
        return math.nan
    return watts
