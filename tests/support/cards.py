"""Synthetic runs of real models, for the tests of peaks and verdicts. Nothing here was measured."""

from dataclasses import replace

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.record import Result, Run, format1

H100 = Gpu(
    "gpu0", "NVIDIA H100 80GB HBM3", "GPU-0", "0000:01:00.0", "9.0", 132, 1980, 2619, 5120, 80 << 30,
    50 << 20, ecc=True,
)  # fmt: skip


def card(name, cc, sms, clock_mhz, memory_clock_mhz, bus_bits, **more):
    given = {"name": name, "cc": cc, "sms": sms, "clock_mhz": clock_mhz, "bus_bits": bus_bits}
    return replace(H100, **given | {"memory_clock_mhz": memory_clock_mhz, "ecc": False} | more)


def declared(result, gpu=H100):
    """With the declarations that the suite's benchmark of this name has."""
    return format1.migrate(result, gpu)


def row(path, value, clock_mhz=None, unit="GFLOP/s", device="gpu0", sensors=None, flags=(), **params):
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
    cpu = Cpu(model="A CPU", cores=(0,))
    return Run(started="2026-01-01T00:00:00", cpu=cpu, gpus=tuple(gpus), results=tuple(results), **more)
