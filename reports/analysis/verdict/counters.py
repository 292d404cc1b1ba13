"""The checks of what NVML counts before and after a run. `docs/verdicts.md` has each limit's source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record.model import Health, Run
from warpmeter.reports.analysis.verdict.check import (
    NO_NVML,
    RUN_AGAIN,
    Check,
    Status,
    failed,
    passed,
    remark,
    unchecked,
)
from warpmeter.reports.analysis.verdict.fabric import fabric_checks
from warpmeter.reports.format import listed
from warpmeter.reports.specs.peaks import GpuSpec

WHOLE_BOARD_GPUS = 8  # a virtual machine with fewer of a board's GPUs gets only some of their links
# The Xids that a program can cause, and so ours. NVIDIA's own health monitors pass over the same ones.
PROGRAMS_XIDS = {13, 31, 43, 45, 68, 109}


class CounterLimit(NamedTuple):
    """The most that one of NVML's counters may show."""

    reading: str  # its key in `Health.before` and `Health.after`
    words: str
    most: int = 0
    growth_per_s: float | None = None  # if given, what counts is the growth during the run
    status: Status = "low"  # of a GPU that is over the limit


class CounterRule(NamedTuple):
    """The limits that make up one check. The first that is exceeded sets the check's status."""

    cause: str
    text_if_passed: str
    limits: tuple[CounterLimit, ...]


class CounterReading(NamedTuple):
    """What a counter showed in one run, and the most that its limit allows for that run."""

    limit: CounterLimit
    counted: int
    allowed: int


# By the name of the check.
COUNTER_RULES = {
    "ecc": CounterRule(
        cause="memory errors",
        text_if_passed="No uncorrected ECC errors.",
        limits=(
            CounterLimit("ecc_uncorrected", "uncorrected ECC errors"),
            CounterLimit("ecc_uncorrected_ever", "uncorrected ECC errors during the run", growth_per_s=0),
            CounterLimit("sram_over_threshold", "reports of too many SRAM errors"),
            CounterLimit(
                "ecc_uncorrected_ever", "uncorrected ECC errors in the GPU's lifetime", status="warning"
            ),
        ),
    ),
    "repairs": CounterRule(
        cause="worn memory",
        text_if_passed="No repair of the memory has failed or is pending.",
        limits=(
            CounterLimit("rows_failed", "failures to remap a row"),
            CounterLimit("rows_pending", "row remappings pending"),
            CounterLimit("channel_repair_pending", "channel repairs pending"),
            CounterLimit("tpc_repair_pending", "TPC repairs pending"),
            CounterLimit("unrepairable_memory", "reports of memory that cannot be repaired"),
            CounterLimit("rows_uncorrected", "rows remapped", most=511),
            CounterLimit("rows_uncorrected", "rows remapped during the run", growth_per_s=0),
            CounterLimit("pages_pending", "page retirements pending"),
            CounterLimit("pages_retired", "pages retired", most=62),
        ),
    ),
    "link_errors": CounterRule(
        cause="link errors",
        text_if_passed="The links' error counts stayed within their limits.",
        limits=(
            CounterLimit("nvlink_recoveries", "NVLink recoveries during the run", growth_per_s=0),
            CounterLimit("nvlink_replays", "NVLink replays during the run", growth_per_s=0),
            CounterLimit("nvlink_crc", "NVLink CRC errors during the run", growth_per_s=100),
            CounterLimit("nvlink_symbol_errors", "NVLink symbol errors during the run", growth_per_s=0),
            CounterLimit("nvlink_error_rate", "errors in 10^15 bits of an NVLink", most=1000),
            CounterLimit("pcie_replays", "PCIe replays during the run", most=80, growth_per_s=0.5),
        ),
    ),
}
# The subjects that --expect requires of a data-centre card, by the name of their check.
REQUIRED_SUBJECTS = {"ecc": "ECC errors", "repairs": "remapped rows or retired pages", "xid": "Xid events"}
# Each subject is listed as unread, unless one of its readings was taken both before and after the run.
WANTED_READINGS = {
    "ECC errors": ("ecc_uncorrected",),
    "lifetime ECC errors": ("ecc_uncorrected_ever",),
    "remapped rows or retired pages": ("rows_failed", "pages_pending"),
    "NVLink state": ("nvlinks_up",),
    "NVLink errors": ("nvlink_recoveries",),
    "PCIe replays": ("pcie_replays",),
}


def _values(health: Health, reading: str) -> list[int]:
    """One reading's value before the run and after it, as far as NVML gave them."""
    return [readings[reading] for readings in (health.before, health.after or {}) if reading in readings]


def _read_counter(limit: CounterLimit, health: Health) -> CounterReading | None:
    """Read the counter that `limit` is about. None if NVML did not give what that takes."""
    values = _values(health, limit.reading)
    if not values:
        return None
    if limit.growth_per_s is None:
        return CounterReading(limit, counted=max(values), allowed=limit.most)
    if len(values) < 2:
        return None
    before, after = values
    allowed = limit.most + int(limit.growth_per_s * health.seconds)
    return CounterReading(limit, counted=after - before, allowed=allowed)


def _limit_checks(device: str, health: Health) -> Iterator[Check]:
    """Make a check for each rule that has a counter which was read."""
    for name, rule in COUNTER_RULES.items():
        attempts = [_read_counter(limit, health) for limit in rule.limits]
        readings = [reading for reading in attempts if reading is not None]
        over = [reading for reading in readings if reading.counted > reading.allowed]
        if over:
            first = over[0]
            measured = "; ".join(f"{reading.limit.words}: {reading.counted:,}" for reading in over)
            yield Check(
                name,
                device,
                status=first.limit.status,
                text=f"NVML counts {measured}.",
                cause=rule.cause,
                measured=measured,
                expected=f"at most {first.allowed:,}" if first.allowed else "none",
            )
        elif readings:
            yield passed(name, device, text=rule.text_if_passed)


def _xid_checks(device: str, health: Health) -> Iterator[Check]:
    """Check for Xid errors, and for other signs that the driver gave up on the GPU."""
    xids = dict.fromkeys(health.xids or ())
    is_fatal = not PROGRAMS_XIDS.issuperset(xids)
    reports = []
    if xids:
        reports.append(f"Xid {listed(map(str, xids))}")
    if any(_values(health, "recovery_action")):
        reports.append("that the GPU needs a reset or a reboot")
        is_fatal = True
    if health.before and health.after == {}:
        reports.append("no reading at all after the run")
        is_fatal = True
    if reports:
        yield Check(
            "xid",
            device,
            status="low" if is_fatal else "warning",
            text=f"The driver reported {listed(reports)}.",
            cause="GPU fault",
            measured=listed(reports),
            expected="no fault",
        )
    elif health.xids is not None:
        yield passed("xid", device, text="No Xid error during the run.")


def _nvlink_checks(spec: GpuSpec, health: Health, identical: Sequence[Health]) -> Iterator[Check]:
    """Compare the NVLinks that are up with the GPU's other reading, identical GPUs and the datasheet.

    A link that is down proves nothing alone: a card in a slot may have no bridge, or one for only some links.
    """
    counts = _values(health, "nvlinks_up")
    if not counts:
        return
    device = spec.gpu.device
    up = min(counts)
    rated = spec.datasheet.nvlinks if spec.datasheet else 0
    is_whole_board = len(identical) >= WHOLE_BOARD_GPUS
    # Before the A100 the GPUs form a cube mesh, and those in a part of one differ in their links.
    all_have_as_many = spec.gpu.arch >= 80 or is_whole_board
    if all_have_as_many and (up or rated):
        counts += [other.before.get("nvlinks_up", 0) for other in identical]
    if is_whole_board:
        counts.append(rated)
    wanted = max(counts)
    if up < wanted:
        yield failed(
            "nvlink",
            device,
            text=f"Only {up} of {wanted} NVLinks are up.",
            cause="dead link",
            measured=f"{up} NVLinks up",
            expected=str(wanted),
        )
    elif up:
        yield passed("nvlink", device, text=f"{up} NVLinks are up.")
    elif rated and len(identical) > 1:
        text = f"None of this model's {rated} NVLinks is up, on any GPU."
        yield Check("nvlink", device, status="warning", text=text, cause="dead link")


def _unread_subjects(gpu: Gpu, health: Health) -> list[str]:
    """Name what NVML did not give for this GPU."""
    read = health.before.keys() & (health.after or {}).keys()
    if not health.before.get("nvlinks_up"):
        read.add("nvlink_recoveries")  # without a link, there are no errors to count
    unread = [subject for subject, readings in WANTED_READINGS.items() if read.isdisjoint(readings)]
    if health.xids is None:
        unread.append("Xid events")
    if not gpu.board.vbios:
        unread.append("the VBIOS")
    return unread


def _required_checks(gpu: Gpu, unread: Sequence[str], was_watched: bool) -> Iterator[Check]:
    """The checks that a data-centre card must have, where they could not be made."""
    for name, subject in REQUIRED_SUBJECTS.items():
        if not gpu.ecc and name != "xid":
            remedy = "Have it switched on with `nvidia-smi -e 1` and a reboot."
            if name == "ecc":
                yield unchecked(
                    name, gpu.device, why="ECC is switched off, so errors go unseen", remedy=remedy
                )
            elif subject in unread:
                yield unchecked(name, gpu.device, why="no repairs are counted without ECC", remedy=remedy)
        elif not was_watched:
            yield unchecked(name, gpu.device, why=f"this run has no reading of {subject}", remedy=RUN_AGAIN)
        elif subject in unread:
            yield unchecked(name, gpu.device, why=f"NVML did not give {subject}", remedy=NO_NVML)


def _lost_reading_checks(device: str, health: Health, identical: Sequence[Health]) -> Iterator[Check]:
    """The fabric and the NVLinks are unchecked where NVML gives them for an identical GPU, or only before."""
    if not health.after:
        return
    has_fabric = any(other.before.get("fabric_state") for other in identical)
    if has_fabric and not (health.before.get("fabric_state") and health.after.get("fabric_state")):
        yield unchecked(
            "fabric", device, why="NVML did not give this GPU's state in the fabric", remedy=NO_NVML
        )
    if (
        has_fabric
        and len(_values(health, "nvlinks_up")) < 2
        and any(other.before.get("nvlinks_up") for other in identical)
    ):
        yield unchecked("nvlink", device, why="NVML did not give this GPU's NVLinks", remedy=NO_NVML)


def counter_checks(spec: GpuSpec, run: Run) -> Iterator[Check]:
    """Check one GPU's counters. A name may come twice, and then the worse check stands.

    In a run without readings, only the count of ECC errors in the board's description is checked.
    """
    gpu = spec.gpu
    health = run.health.get(gpu.device)
    unread = _unread_subjects(gpu, health or Health({}))
    if run.expect and spec.is_for_data_centres:
        yield from _required_checks(gpu, unread, was_watched=health is not None)
        unread = [subject for subject in unread if subject not in REQUIRED_SUBJECTS.values()]
    if health is None:
        if gpu.board.ecc_uncorrected is not None:
            yield from _limit_checks(gpu.device, Health({"ecc_uncorrected": gpu.board.ecc_uncorrected}))
        return
    same_model = [other.device for other in run.identical_to(gpu) if not gpu.is_slice]
    yield from _limit_checks(gpu.device, health)
    yield from _xid_checks(gpu.device, health)
    yield from fabric_checks(gpu.device, health)
    identical = [run.health[device] for device in same_model if device in run.health]
    yield from _nvlink_checks(spec, health, identical)
    yield from _lost_reading_checks(gpu.device, health, identical)
    if unread:
        yield remark("unread", gpu.device, text=f"NVML did not give {listed(unread)}.")
