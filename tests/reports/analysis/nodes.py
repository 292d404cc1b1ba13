"""Synthetic nodes of healthy H100s, and results to put into them, for the tests of verdicts."""

from dataclasses import replace

from tests.support.cards import H100, row, run_of
from tests.support.fleets import fully_checked
from tests.support.synthetic import make_run, with_links
from warpmeter.hardware.devices import Board
from warpmeter.reports.analysis import analyse

HEALTHY_BOARD = {
    "power_limit_w": 700,
    "default_power_limit_w": 700,
    "pcie_max_generation": 5,
    "pcie_board_generation": 5,
    "pcie_max_width": 16,
    "ecc_uncorrected": 0,
    "mig": False,
}
CAPPED = {"throttle": ["power_cap"]}
ONE_H100 = "1x H100 80GB HBM3"


def verdict_of(run):
    return analyse(run).verdict


def fp32(clock_mhz=1980, efficiency=0.99, **more):
    return row("fma/peak", 132 * 256 * clock_mhz / 1e3 * efficiency, clock_mhz, dtype="fp32", **more)


def cublas(share_of_datasheet, **more):
    return row("tensor/cublas", 989400 * share_of_datasheet, dtype="fp16", **more)


def dram(gbps, **more):
    return row("bandwidth/dram", gbps, unit="GB/s", op="read", **more)


def copies(gbps, generation=5, width=16):
    """A pinned copy to the device and one to the host, over this PCIe link."""
    link = {"pcie_generation": generation, "pcie_width": width}
    return [
        row("transfer/copy", gbps, unit="GB/s", sensors=link, direction=way, memory="pinned", bytes=64 << 20)
        for way in ("to_device", "to_host")
    ]


def unmeasured(result, status="skipped"):
    """Turn a result into a headline that has no samples."""
    return replace(result, status=status, reason="no luck", samples_s=(), clocks_mhz=(), headline=True)


HEALTHY_RESULTS = [
    fp32(sensors={"temperature_c": 55}),
    row("fma/peak", 33000, 1980, dtype="fp64"),
    dram(3100),
    row("tensor/mma", 650e3, 1980, dtype="fp16"),
    cublas(0.68, sensors=CAPPED),
    *copies(55),
    row("bandwidth/dram", 2900, unit="GB/s", op="triad"),
    *(
        result
        for result in make_run(cpu=False, quick=True).results
        if result.family in ("divergence", "launch", "latency")
    ),
]


def node(*changed, count=1, board=(), gpu=H100, **more):
    """Make a run of `count` healthy cards. On the last, the `changed` results replace those of their ids."""
    gpus = []
    results = []
    for index in range(count):
        device = f"gpu{index}"
        its_board = Board(**HEALTHY_BOARD | dict(board))
        gpus.append(replace(gpu, device=device, uuid=f"GPU-{index}", board=its_board))
        by_id = {result.id: result for result in HEALTHY_RESULTS}
        if index == count - 1:
            by_id |= {result.id: result for result in changed}
        results += [replace(result, device=device) for result in by_id.values()]
    run = fully_checked(run_of(gpus, results, **more))
    return with_links(run) if count > 1 else run


def problems(run):
    """The status and the cause of each check that is not as expected, by its name."""
    checks = verdict_of(run).checks
    return {check.name: (check.status, check.cause) for check in checks if check.status != "as expected"}
