"""Copies and sums between the GPUs of a node, and several copies to the host at once."""

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Gpu
from warpmeter.kernels.interconnect import gpu as on_gpu
from warpmeter.kernels.interconnect import nccl
from warpmeter.workload import GIB, KIB, MIB, Frontend

pytestmark = [mark.frontends("cupy"), mark.alone, mark.quick]
DIRECTIONS = ["to_device", "to_host"]
Node = Sequence[Gpu]


def _pair_names(pairs: Iterable[Node]) -> list[str]:
    """Names such as "gpu0-gpu1". A machine with one GPU gets a single case, "none"."""
    return [f"{a.device}-{b.device}" for a, b in pairs] or ["none"]


def ordered_pairs(node: Node) -> list[str]:
    return _pair_names(permutations(node, 2))


def unordered_pairs(node: Node) -> list[str]:
    return _pair_names(combinations(node, 2))


def sender(pair: str, ways: int) -> str | None:
    """The GPU that a pair's result belongs to."""
    return None if pair == "none" else pair.partition("-")[0]


@mark.sweep(ways=[2])
@mark.bound("host_links")
def bench_host(measure: Measure, frontend: Frontend, ways: int) -> None:
    """Pinned copies to the GPU and from it at once. The rate is their sum."""
    measure(on_gpu.host(frontend, [frontend.gpu], DIRECTIONS))


@mark.sweep(direction=DIRECTIONS)
@mark.bound("host_links")
def bench_host_all(measure: Measure, frontend: Frontend, node: Node, direction: str) -> None:
    """Pinned copies for all GPUs at once, until the last has ended. The rate is their sum."""
    measure(on_gpu.host(frontend, node, [direction]))


@mark.sweep(pair=ordered_pairs, ways=[1])
@mark.device.with_args(sender)
@mark.bound("peer_link")
def bench_peer(measure: Measure, frontend: Frontend, node: Node, pair: str, ways: int) -> None:
    """Copies from one GPU to another, by the first one's copy engines."""
    measure(on_gpu.peer(frontend, node, pair, ways))


@mark.sweep(pair=unordered_pairs, ways=[2])
@mark.device.with_args(sender)
@mark.bound("peer_link")
def bench_exchange(measure: Measure, frontend: Frontend, node: Node, pair: str, ways: int) -> None:
    """Copies between two GPUs, both ways at once. The rate is their sum."""
    measure(on_gpu.peer(frontend, node, pair, ways))


@mark.sweep(bytes=[4 * KIB, 64 * KIB, MIB, 16 * MIB, 256 * MIB, GIB])
@mark.bound("collective")
def bench_all_reduce(measure: Measure, frontend: Frontend, node: Node, bytes: int) -> None:
    """The sum of fp32 over all GPUs, to all of them, as bus bandwidth."""
    measure(nccl.all_reduce(frontend, node, bytes))
