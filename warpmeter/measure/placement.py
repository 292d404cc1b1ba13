"""Where a user's function is timed, and how many of its calls may lie between two events there."""

from collections.abc import Sequence
from dataclasses import replace

from warpmeter.hardware import host
from warpmeter.measure.call import Call, made_exactly
from warpmeter.measure.inputs import Survey
from warpmeter.measure.locate import BATCH, TRIAL_CALLS, host_times, locate, with_batch_size
from warpmeter.measure.on_gpu import GpuCall
from warpmeter.measure.options import Options
from warpmeter.measure.stopwatch import Stopwatch, stopwatches
from warpmeter.workload import BadTiming

INPUTS_SHARE = 0.25  # of the free memory, for one batch
LOCATING_CALLS = 24  # with `calls=`; enough to look at eight GPUs


def _most_prepared(options: Options, survey: Survey | None, watches: Sequence[Stopwatch]) -> int:
    """How many calls can be prepared before the first of them is made."""
    if options.setup or options.calls:
        return 1
    if not survey:
        return BATCH
    fitting = [BATCH]
    if survey.host_bytes:
        fitting.append(int(INPUTS_SHARE * host.memory_bytes()[1] / survey.host_bytes))
    if survey.gpu_bytes:
        fitting += [int(INPUTS_SHARE * watch.free_bytes() / survey.gpu_bytes) for watch in watches]
    return max(min(fitting), 1)


def _require_expected(found: GpuCall | None, options: Options, survey: Survey | None) -> None:
    wanted = options.device
    if not found and (wanted or (survey and survey.gpu_bytes)):
        raise BadTiming('nothing ran on a GPU; for CPU code, pass device="cpu"')
    if found and wanted not in (None, "gpu", found.watch.gpu.device):
        raise BadTiming(f"the function uses {found.watch.gpu.device}, but device= names {wanted}")


def place(call: Call, options: Options, survey: Survey | None) -> tuple[GpuCall | None, int | None]:
    """Find the GPU that the function gives work to, or None for the host. Give its peak of memory too."""
    if options.device == "cpu":
        return None, None
    watches = stopwatches()
    if not watches:
        _require_expected(None, options, survey)
        return None, None
    most_calls = _most_prepared(options, survey, watches)
    with made_exactly(LOCATING_CALLS if options.calls else None, call) as tried:
        times = host_times(tried, watches, most_calls=2 if options.calls else TRIAL_CALLS)
        lingers = bool(call.wait or options.reference)
        found = locate(tried, watches, times, most_calls=most_calls, lingers=lingers)
    _require_expected(found, options, survey)
    if not found:
        return None, None
    # After one flush, a call finds its data cold only if no earlier call of the batch had the same.
    if options.cold_l2 and not (survey and survey.are_apart):
        most_calls = 1
    found = with_batch_size(replace(found, call=call), most_calls)
    return replace(found, flushes=options.cold_l2), times.peak_bytes
