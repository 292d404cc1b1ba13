"""What one comparison of two sides shows, and whether more pairs of processes might change that."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from warpmeter.reports.compare.change import Change, Direction, from_log
from warpmeter.reports.compare.paired.samples import PairedSamples, Ratios
from warpmeter.reports.compare.settings import Setting
from warpmeter.reports.format import Estimate, quantity
from warpmeter.stats import TrimmedMean

THRESHOLD_PERCENT = 3
MIN_PAIRS = 5
FALSE_ALARMS = 0.005  # the chance, at one look, that noise alone shows any of a job's medians as slower
SECOND_FALSE_ALARMS = 0.001  # the same for the launch, and for the total time
LARGE = 1.10  # an interval that reaches this far past the threshold may hide a large regression


class Limits(NamedTuple):
    """What one benchmark is held to."""

    threshold: float  # 1.03 is 3%
    job_size: int  # how many comparisons share the job's risk of a false alarm

    @classmethod
    def of(cls, setting: Setting, job_size: int) -> "Limits":
        return cls(1 + (setting.threshold_percent or THRESHOLD_PERCENT) / 100, job_size)


class Reading(NamedTuple):
    """What one way of timing shows."""

    verdict: str
    change: Change  # in time
    judged: Change  # the same, less any more work that the head declares
    base_s: float
    note: str = ""
    is_unchecked: bool = False  # whether it is unclear, and may well hide a large regression


def _change(log_ratio: TrimmedMean, limits: Limits, risk: float) -> Change:
    """The change with its 95% interval. The margin widens that to the risk that is left for one benchmark."""
    half_width = log_ratio.half_width()
    logs = (log_ratio.value - half_width, log_ratio.value, log_ratio.value + half_width)
    margin = log_ratio.half_width(risk / limits.job_size) - half_width
    return Change(ratio=Estimate(*map(from_log, logs)), threshold=limits.threshold, margin=from_log(margin))


def _judged_log_ratio(ratios: Ratios, samples: PairedSamples) -> TrimmedMean:
    """The ratio that decides. A head with more work regresses only if both time and rate are worse."""
    of_times = TrimmedMean.of(ratios.logs)
    return of_times._replace(value=of_times.value - max(samples.log_work_ratio, 0))


def _verdict_of(change: Change) -> str:
    if change.direction is Direction.SLOWER:
        return "regressed"
    if change.ratio.value < 1 / change.threshold and change.ratio.high < 1:
        return "improved"
    if change.ratio.high < change.threshold:
        return "unchanged"
    return "unclear"


def _reading(ratios: Ratios, samples: PairedSamples, limits: Limits, risk: float, note: str = "") -> Reading:
    judged = _change(_judged_log_ratio(ratios, samples), limits, risk)
    change = _change(TrimmedMean.of(ratios.logs), limits, risk)
    return Reading(_verdict_of(judged), change, judged, statistics.median(ratios.base_s), note)


def _reaches_far(change: Change) -> bool:
    return change.ratio.high > change.threshold * LARGE


def _first_ratios(samples: PairedSamples) -> Ratios:
    if samples.is_mostly_on_host or samples.has_unlike_times:
        return samples.whole
    return samples.on_device


def _first_reading(samples: PairedSamples, limits: Limits) -> Reading:
    """The median call, which is the steadiest figure."""
    reading = _reading(_first_ratios(samples), samples, limits, FALSE_ALARMS)
    return reading._replace(is_unchecked=reading.verdict == "unclear" and _reaches_far(reading.judged))


def _second_readings(samples: PairedSamples, limits: Limits) -> Iterator[Reading]:
    """What the median on the device does not show. Both are noisier, so they can only speak against it."""
    if samples.is_host_bound and _first_ratios(samples) is not samples.whole:
        yield _reading(samples.whole, samples, limits, SECOND_FALSE_ALARMS, "the whole call, with its launch")
    note = "the mean of all calls, since rare slow ones do not show in the median"
    yield _reading(samples.total, samples, limits, SECOND_FALSE_ALARMS, note)


def read(samples: PairedSamples, limits: Limits) -> Reading:
    """Give the reading that decides a comparison: the median's, unless another is worse."""
    first = _first_reading(samples, limits)
    seconds = list(_second_readings(samples, limits))
    for reading in (first, *seconds):
        if reading.verdict == "regressed":
            return reading
    if first.is_unchecked:
        return first
    for reading in seconds:
        ratio = reading.judged.ratio
        is_likely = ratio.value > limits.threshold and ratio.low > 1
        is_large = ratio.value > limits.threshold * LARGE
        if is_likely or is_large:
            return reading._replace(is_unchecked=is_likely and is_large)
    return first


def _first_is_settled(samples: PairedSamples, limits: Limits) -> bool:
    """Whether the median is no slower, by enough that more pairs would hardly change that."""
    reading = _first_reading(samples, limits)
    if reading.verdict == "improved" and reading.judged.direction is Direction.FASTER:
        return True
    log_ratio = _judged_log_ratio(_first_ratios(samples), samples)
    highest = from_log(log_ratio.value + log_ratio.half_width(0.01))
    return highest < limits.threshold and reading.judged.ratio.low > limits.threshold**-2


def is_settled(samples: PairedSamples, limits: Limits) -> bool:
    """Whether more pairs are unlikely to change the verdict."""
    deciding = read(samples, limits)
    if not samples.can_pass and deciding.judged.ratio.value <= limits.threshold:
        return True
    if samples.pairs < MIN_PAIRS:
        return False
    if samples.has_left_the_gpu:
        return True
    if deciding.verdict == "regressed":
        return deciding.judged.ratio.low > limits.threshold
    for reading in _second_readings(samples, limits):
        if reading.judged.ratio.value > limits.threshold or _reaches_far(reading.judged):
            return False
    # Trimming would drop a lone pair that met a rare slow call.
    if statistics.fmean(samples.total.logs) - max(samples.log_work_ratio, 0) > math.log(limits.threshold):
        return False
    return _first_is_settled(samples, limits)


def notes_on(samples: PairedSamples) -> Iterator[str]:
    """What a reader needs to know about a comparison's ratio."""
    assert samples.base and samples.head
    if samples.log_work_ratio:
        yield f"it declares {math.exp(samples.log_work_ratio):.3g} times the work"
    if samples.has_unlike_times:
        if samples.base.device == samples.head.device:
            yield "one side waits for the GPU or fills its launch queue, so these are the caller's times"
    elif samples.is_host_bound:
        launch = " -> ".join(quantity(times.launch_s * 1e9, "ns") for times in samples.usual_times)
        device = " -> ".join(quantity(times.seconds * 1e9, "ns") for times in samples.usual_times)
        yield f"the host takes {launch} to launch it, and the GPU {device}"
    if samples.base.device != samples.head.device:
        yield f"it moved from {samples.base.device} to {samples.head.device}"
