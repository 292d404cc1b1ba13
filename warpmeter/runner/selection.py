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
    "device(function): a function from the parameters to the name of the GPU that the result belongs to",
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

    def named(self, name: str) -> Cpu | Gpu:
        """The device that a result calls so."""
        if name == "cpu":
            assert self.cpu
            return self.cpu
        return next(gpu for gpu in self.node if gpu.device == name)


def _swept_device(metafunc: pytest.Metafunc, devices: Devices) -> object:
    """What a sweep's function is given: all the GPUs, one GPU or the CPU. It is false if that is absent."""
    if "node" in metafunc.fixturenames:
        return devices.node
    return devices.gpu if "frontend" in metafunc.fixturenames else devices.cpu


def _frontends(metafunc: pytest.Metafunc, devices: Devices) -> list[Any]:
    """The values of `frontend`. Without a GPU there is one, which is skipped."""
    if not devices.gpu:
        return [pytest.param(None, marks=pytest.mark.skip(f"No GPU: {devices.no_gpu}"), id="none")]
    only = metafunc.definition.get_closest_marker("frontends")
    names = only.args if only else FRONTENDS
    return [pytest.param(Frontend(name, devices.gpu), id=name) for name in names]


def parametrize(metafunc: pytest.Metafunc, devices: Devices) -> None:
    """Expand a benchmark over its sweep, and then over the front ends, which then run side by side."""
    device = _swept_device(metafunc, devices)
    for mark in metafunc.definition.iter_markers("sweep"):
        for name, values in mark.kwargs.items():
            if callable(values):
                values = values(device) if device else []
            metafunc.parametrize(name, values, ids=[f"{name}={value}" for value in values])
    if "frontend" in metafunc.fixturenames:
        metafunc.parametrize("frontend", _frontends(metafunc, devices))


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
    if mark is None:
        return ""
    return str(mark.args[0]).format_map(values) if mark.args else default


def _bound(item: pytest.Item, values: Mapping[str, Param], gpu: Gpu | None) -> Bound:
    """The bound that a benchmark's mark gives it. An option may be a function of the GPU."""
    options = ("saturates", "reach", "per_sm_cycle", "rate")
    mark = _closest(item, "bound", values, *options)
    if mark is None:
        return Bound()
    fields = {option: mark.kwargs[option] for option in options if option in mark.kwargs}
    for option, value in fields.items():
        if callable(value):
            fields[option] = value(gpu) if gpu else None
    return validated(fields | {"name": _text(mark, values)}, Bound, f"the bound of {item.name}")


def arguments(item: pytest.Item) -> dict[str, Any]:
    """A copy of a test's parameters."""
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


def family_of(item: pytest.Item) -> str:
    return item.path.stem.removeprefix("bench_")


def part(item: pytest.Function) -> str:
    """The part of the suite that a GPU's benchmark is in."""
    if "node" in item.fixturenames:
        return NODE
    return ALONE if item.get_closest_marker("alone") else DEVICE


def _is_in_mode(item: pytest.Item, values: Mapping[str, Param], mode: str) -> bool:
    if mode == "full":
        return True
    if _closest(item, "full", values):
        return False
    return mode != "quick" or bool(_closest(item, "headline", values) or item.get_closest_marker("quick"))


def _check(item: pytest.Item, values: Mapping[str, Param]) -> str:
    """The name of the verdict's check that holds a benchmark to its peak; empty for none."""
    family = family_of(item)
    check = _text(_closest(item, "check", values), values, default=family)
    if check not in ("", family, *SHARED_CHECKS):
        raise ValueError(f"{item.name}: a check is named after its family, or is one of {SHARED_CHECKS}")
    return check


def _device(item: pytest.Item, params: Mapping[str, Param], gpu: Gpu | None) -> str:
    """The name of the device that a benchmark's result belongs to."""
    if gpu is None:
        return "cpu"
    mark = item.get_closest_marker("device")
    named = mark.args[0](**params) if mark else None
    return named or gpu.device


def describe(item: pytest.Function, mode: str) -> Result | None:
    """What a benchmark of our suite declares, as a result without samples; None if the mode leaves it out."""
    params = arguments(item)
    frontend = params.pop("frontend", None)
    if not all(isinstance(value, Param) for value in params.values()):  # pytest's stand-in for an empty sweep
        return None
    gpu = frontend.gpu if frontend else None
    values = params | {"frontend": frontend.name if frontend else "cpu", "cc": gpu.cc if gpu else ""}
    if not _is_in_mode(item, values, mode):
        return None
    name = item.originalname.removeprefix("bench_").removeprefix("cpu_")
    headline = _closest(item, "headline", values)
    label = _closest(item, "label", values) or headline
    return Result(
        family=family_of(item),
        name=name,
        device=_device(item, params, gpu),
        frontend=frontend.name if frontend else "numba",
        params=params,
        version=version(item, values),
        bound=_bound(item, values, gpu),
        compute_bound=bool(item.get_closest_marker("compute_bound")),
        library=bool(_closest(item, "library", values)),
        headline=bool(headline),
        label=_text(label, values, default=" ".join([name, *map(str, params.values())])),
        check=_check(item, values),
        experimental=_text(_closest(item, "experimental", values), values, default=name),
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


def as_candidates(workloads: Workload | Sequence[Workload]) -> Sequence[Workload]:
    """What a benchmark of our suite gives to `measure`, as the launch configurations to choose from."""
    return [workloads] if isinstance(workloads, Workload) else workloads


def take_all(benchmark: rounds.Rounds) -> Result:
    """Take a benchmark's rounds one after the other."""
    result = benchmark.take()
    while benchmark.left:
        result = benchmark.take()
    return result


def measure_as_marked(
    item: pytest.Item, declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, mode: str
) -> Result:
    """Measure a benchmark of our suite in one go, in the way that its marks ask for."""
    if in_rounds := rounds_plan(declared, mode):
        assert isinstance(device, Cpu)
        return take_all(rounds.Rounds(declared, candidates, device, in_rounds))
    on_gpu = declared.device != "cpu"
    if on_gpu and _closest(item, "sustained", declared.params):
        window_s = power.FULL_WINDOW_S if mode == "full" else power.WINDOW_S
        return power.measure_at_power_limit(declared, candidates, device, window_s)
    plan = sampling_plan(declared, mode)
    if on_gpu and _closest(item, "energy", declared.params):
        return power.measure_with_power(declared, candidates, device, plan)
    return sampler.measure(declared, candidates, device, plan)


def version(item: pytest.Item, values: Mapping[str, Param] | None = None) -> int:
    """The version of a benchmark's definition. In our suite a mark may hold for only some `values`."""
    mark = _closest(item, "version", values) if values else item.get_closest_marker("version")
    return int(mark.args[0]) if mark else 1
