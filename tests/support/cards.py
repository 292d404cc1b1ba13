"""Synthetic runs of real models, for the tests of peaks and verdicts. Nothing here was measured."""

from dataclasses import replace

from tests.support.suite import matching_rows
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.record import Bound, Result, Run

H100 = Gpu(
    device="gpu0",
    name="NVIDIA H100 80GB HBM3",
    uuid="GPU-0",
    pci_bus_id="0000:01:00.0",
    cc="9.0",
    sms=132,
    clock_mhz=1980,
    memory_clock_mhz=2619,
    bus_bits=5120,
    memory_bytes=80 << 30,
    l2_bytes=50 << 20,
    ecc=True,
)
DECLARATIONS = ("bound", "compute_bound", "library", "label", "check")
OWN_BOUNDS = {"GFLOP/s": "fp32", "GB/s": "dram"}  # of a user's benchmark, by its unit


def card(name, cc, sms, clock_mhz, memory_clock_mhz, bus_bits, **more):
    """Make a GPU of another model, without ECC. What is not given is the H100's."""
    gpu = replace(
        H100,
        name=name,
        cc=cc,
        sms=sms,
        clock_mhz=clock_mhz,
        memory_clock_mhz=memory_clock_mhz,
        bus_bits=bus_bits,
        ecc=False,
    )
    return replace(gpu, **more)


def declared(result, gpu=H100):
    """Give a result what the suite's benchmark of its name declares, or what a user's gets.

    A declaration that depends on a parameter which the result lacks is left as it is. So are `version`,
    `headline` and `experimental`, which a test sets when it is about them.
    """
    assert gpu.cc == H100.cc, "only Hopper's declarations are listed"
    if result.family.endswith(".py"):
        bound = "roofline" if "flop_per_byte" in result.evidence else OWN_BOUNDS.get(result.unit, "")
        return replace(result, own=True, bound=Bound(bound))
    rows = matching_rows(result)
    settled = {}
    for name in DECLARATIONS:
        values = {getattr(listed, name) for listed in rows}
        if len(values) == 1:
            settled[name] = values.pop()
    return replace(result, **settled)


def row(path, value, clock_mhz=None, unit="GFLOP/s", device="gpu0", sensors=None, flags=(), **params):
    """Make a declared result with three equal samples of a rate. `path` is family/name."""
    family, name = path.split("/")
    return declared(
        Result(
            family=family,
            name=name,
            device=device,
            frontend="cupy",
            params=params,
            unit=unit,
            samples_s=(1 / value,) * 3,
            clocks_mhz=(clock_mhz,) * 3 if clock_mhz else (),
            flags=flags,
            evidence={"sensors": sensors} if sensors else {},
        )
    )


def run_of(gpus, results, **more):
    """Make a run of these GPUs and results, on a CPU of one core."""
    cpu = Cpu(model="A CPU", cores=(0,))
    return Run(started="2026-01-01T00:00:00", cpu=cpu, gpus=tuple(gpus), results=tuple(results), **more)
