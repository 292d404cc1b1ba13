"""Which benchmarks a run holds, and what each declares: the marks of `docs/contributing.md`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from warpmeter.errors import validated
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure import power, rounds, sampler
from warpmeter.record import Bound, Result
from warpmeter.record.model import SHARED_CHECKS, Param
from warpmeter.runner.fixture import VERSION_MARK
from warpmeter.runner.job import ALONE, DEVICE, NODE
from warpmeter.workload import FRONTENDS, Frontend, Workload

MARKS = (
    "sweep(**values): parameters, each a list or a function from the device to one",
    "frontends(*names): the only front ends that have this benchmark",
    "kernels(*kernels): the GPU kernels to compile beforehand, or functions from the parameters to them",
    "bound(name, saturates, reach, per_sm_cycle, rate, **match): the hardware that caps it",
    "compute_bound: its work per cycle should not move with the clock",
    "library(**match): a vendor's library on real data, which meets the power limit",
    "headline(label, **match): measured by --quick, able to fail the gate, and shown under this label",
    "label(label, **match): only shown under this label",
    "check(name, **match): held to its peak by the verdict's check of this name, by default the family's",
    "experimental(kernel, **match): that kernel has not passed on hardware, so its failure is only a notice",
    "sustained: on a GPU, sampled in a burst and again once the clock has settled, with its power",
    "energy(**match): its power is measured too",
    "quick: measured by --quick, although it is no headline",
    "alone: it times the host or the link to it, so no other GPU may be measured meanwhile",
    "full(**match): measured only with --full, where the parameters match",
    VERSION_MARK,
)


@dataclass(frozen=True)
class Devices:
    """What this process measures."""

    cpu: Cpu | None
    gpu: Gpu | None
    no_gpu: str = "no GPU was selected"
    peers: tuple[Gpu, ...] = ()  # the GPUs that it sees after `gpu`

    @property
    def node(self) -> tuple[Gpu, ...]:
        return (self.gpu, *self.peers) if self.gpu else ()


def parametrize(metafunc: pytest.Metafunc, devices: Devices) -> None:
    """Expand a benchmark over its sweep, and then over the front ends, which then run side by side."""
    on_gpu = "frontend" in metafunc.fixturenames
    device = devices.node if "node" in metafunc.fixturenames else devices.gpu if on_gpu else devices.cpu
    for mark in metafunc.definition.iter_markers("sweep"):
        for name, values in mark.kwargs.items():
            listed = (values(device) if device else []) if callable(values) else values
            metafunc.parametrize(name, listed, ids=[f"{name}={value}" for value in listed])
    if on_gpu:
        only = metafunc.definition.get_closest_marker("frontends")
        names = only.args if only else FRONTENDS
        skipped = pytest.param(None, marks=pytest.mark.skip(f"No GPU: {devices.no_gpu}"), id="none")
        frontends = (
            [pytest.param(Frontend(name, devices.gpu), id=name) for name in names] if devices.gpu else []
        )
        metafunc.parametrize("frontend", frontends or [skipped])


def _closest(item: pytest.Item, name: str, values: Mapping[str, Param], *options: str) -> pytest.Mark | None:
    """The closest mark of this name whose keywords, but for `options`, match the benchmark's `values`."""

    def fits(value: Param, wanted: Any) -> bool:
        if callable(wanted):
            return bool(wanted(value))
        return value in wanted if isinstance(wanted, tuple) else bool(value == wanted)

    for mark in item.iter_markers(name):
        if all(fits(values[key], wanted) for key, wanted in mark.kwargs.items() if key not in options):
            return mark
    return None


def _text(mark: pytest.Mark | None, values: Mapping[str, Param], default: str = "") -> str:
    """A mark's first argument, in which "{dtype}" stands for that parameter."""
    return "" if mark is None else str(mark.args[0]).format_map(values) if mark.args else default


def _bound(item: pytest.Item, values: Mapping[str, Param], gpu: Gpu | None) -> Bound:
    options = ("saturates", "reach", "per_sm_cycle", "rate")
    mark = _closest(item, "bound", values, *options)
    given = {key: value for key, value in (mark.kwargs if mark else {}).items() if key in options}
    given = {key: (gpu and value(gpu)) if callable(value) else value for key, value in given.items()}
    return validated(given | {"name": _text(mark, values)}, Bound, f"the bound of {item.name}")


def arguments(item: pytest.Item) -> dict[str, Any]:
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


def part(item: pytest.Function) -> str:
    return NODE if "node" in item.fixturenames else ALONE if item.get_closest_marker("alone") else DEVICE


def describe(item: pytest.Function, mode: str) -> Result | None:
    """What a benchmark of our suite declares, as a result without samples; None if the mode leaves it out."""
    params = arguments(item)
    frontend = params.pop("frontend", None)
    if not all(isinstance(value, Param) for value in params.values()):  # pytest's stand-in for an empty sweep
        return None
    gpu = frontend.gpu if frontend else None
    family, name = item.path.stem.removeprefix("bench_"), item.originalname.removeprefix("bench_")
    name = name.removeprefix("cpu_")
    values = params | {"frontend": frontend.name if frontend else "cpu", "cc": gpu.cc if gpu else ""}
    headline = _closest(item, "headline", values)
    quick = headline or item.get_closest_marker("quick")
    if (mode == "quick" and not quick) or (mode != "full" and _closest(item, "full", values)):
        return None
    if (check := _text(_closest(item, "check", values), values, family)) not in ("", family, *SHARED_CHECKS):
        raise ValueError(f"{item.name}: a check is named after its family, or is one of {SHARED_CHECKS}")
    source, is_pair, _ = str(params.get("pair", "")).partition("-")  # a copy belongs to the GPU that sends it
    return Result(
        family=family,
        name=name,
        device=(source if is_pair else gpu.device) if gpu else "cpu",
        frontend=frontend.name if frontend else "numba",
        params=params,
        version=version(item, values),
        bound=_bound(item, values, gpu),
        compute_bound=bool(item.get_closest_marker("compute_bound")),
        library=bool(_closest(item, "library", values)),
        headline=bool(headline),
        label=_text(
            _closest(item, "label", values) or headline, values, " ".join([name, *map(str, params.values())])
        ),
        check=check,
        experimental=_text(_closest(item, "experimental", values), values, name),
    )


def rounds_plan(declared: Result, mode: str) -> rounds.RoundsPlan | None:
    """The plan of a benchmark that is sampled in rounds, as the CPU's headline benchmarks are."""
    if declared.own or declared.device != "cpu" or not declared.headline:
        return None
    return rounds.THOROUGH_ROUNDS if mode == "full" else rounds.IN_ROUNDS


def sampling_plan(declared: Result, mode: str) -> sampler.Plan:
    """How thoroughly to sample a benchmark: more for a headline, and more with `--full`."""
    if mode == "full":
        return sampler.THOROUGH if declared.headline else sampler.HEADLINE
    if declared.headline:
        return sampler.HEADLINE
    if declared.device == "cpu" and not declared.own:
        return sampler.CPU_SWEEP
    return sampler.SWEEP


def measure_as_marked(
    item: pytest.Item, declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, mode: str
) -> Result:
    """Measure a benchmark of our suite in one go, in the way that its marks ask for."""
    on_gpu = declared.device != "cpu"
    if on_gpu and _closest(item, "sustained", declared.params):
        window_s = power.FULL_WINDOW_S if mode == "full" else power.WINDOW_S
        return power.measure_at_power_limit(declared, candidates, device, window_s)
    plan = sampling_plan(declared, mode)
    if on_gpu and _closest(item, "energy", declared.params):
        return power.measure_with_power(declared, candidates, device, plan)
    return sampler.measure(declared, candidates, device, plan)


def version(item: pytest.Item, values: Mapping[str, Param] | None = None) -> int:
    mark = _closest(item, "version", values) if values else item.get_closest_marker("version")
    return int(mark.args[0]) if mark else 1
