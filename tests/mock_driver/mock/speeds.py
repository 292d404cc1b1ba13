"""How long each kernel takes on a card. The work is counted here anew, so a wrong declaration shows."""

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from warpmeter.kernels._cuda.claims import Loop

L1_BYTES = 128 << 10
# Their effects are read outside `verify`, so every launch of these really runs.
ALWAYS_RUN = ("latency.chase", "latency.chase_shared", "support.link_nodes", "support.blocking")
ALWAYS_RUN += ("hierarchy.chase_under_load", "hierarchy.link_apart")


@dataclass
class Launch:
    card: object
    memory: object
    kernel: object
    blocks: int
    block_threads: int
    a: SimpleNamespace  # the arguments, by their names in the C++ source

    @property
    def name(self):
        return str(self.kernel).partition("<")[0] if self.kernel else ""

    @property
    def t(self):
        return self.kernel.template

    @property
    def threads(self):
        return self.blocks * self.block_threads

    def cycles(self, count):
        return count / (self.card.held_mhz * 1e6)

    def mads(self, per_thread, dtype="fp32"):
        return 2 * per_thread * self.threads / (self.card.gflops(dtype) * 1e9)

    def words(self, address, count):
        return np.ctypeslib.as_array((ctypes.c_uint32 * count).from_address(address))

    def level(self, address):
        size_bytes = self.memory.require(address, 1).size_bytes
        return "L1" if size_bytes <= L1_BYTES else "L2" if size_bytes <= self.card.l2_bytes else "DRAM"

    def moves(self, size_bytes, address=None):
        speedup = {"L1": 8, "L2": 2, "DRAM": 1}[self.level(address)] if address else 1
        return size_bytes / (self.card.dram_gbps * 1e9 * speedup)

    def hops(self, count, positions):
        level = self.level(ctypes.c_uint64.from_address(positions).value)
        return self.cycles(count * self.card.latency_cycles[level])


def _chains(k):
    dtype, chains, steps = k.t
    issue = k.mads(k.a.iterations * chains * steps * (2 if dtype in ("fp16", "bf16") else 1), dtype)
    return max(issue, k.cycles(k.a.iterations * steps * k.card.latency_cycles["fma"]))


def _steady(k):
    (chains, steps), iterations = k.t, k.a.tickets * k.a.iterations / k.block_threads
    return max(
        k.mads(iterations * chains * steps), k.cycles(iterations * steps * k.card.latency_cycles["fma"])
    )


def _instructions(k):
    """Every step takes 4 cycles, and an SM gives 64 results a cycle."""
    steps = k.a.iterations * k.t[1]
    return k.cycles(steps * k.threads / k.card.sms / 64 if k.a.wide else 4 * steps)


def _read_tiles(k):
    width, _, loads, steps = k.t
    vectors = k.a.tiles * loads * k.block_threads
    sectors = k.moves(4 * vectors * max(width, min(k.a.pitch, 16)), k.a.data)
    return max(sectors, k.mads(vectors * width * steps / k.threads))


_DEPTH = {"fp64": 8, "tf32": 8, "fp16": 16, "bf16": 16, "int8": 32, "fp8": 32, "fp4": 64}


def _products(k):
    dtype, chains, steps = k.t
    spacing = 1.5 if k.card.arch == 90 and dtype != "fp64" else 1
    return spacing * k.mads(k.a.iterations * chains * steps * 16 * 8 * _DEPTH[dtype] / 32, f"tensor_{dtype}")


def _warpgroup_products(k):
    """One warpgroup with A in shared memory is made the slowest, so that the choice shows."""
    dtype, source, steps = k.t
    stalls = 1.1 if (source, k.block_threads) == ("from_shared", 128) else 1
    return stalls * k.mads(k.a.iterations * steps * 64 * 256 * _DEPTH[dtype] / 128, f"tensor_{dtype}")


def _any_other(k):
    """The audited instructions of each iteration at the fp32 rate, or else 12 bytes a thread through DRAM."""
    loops = [
        claim.per_iteration for claim in (k.kernel.claims if k.kernel else ()) if isinstance(claim, Loop)
    ]
    iterations = vars(k.a).get("iterations") or vars(k.a).get("rounds")
    return k.mads(iterations * max(loops, default=32)) if iterations else k.moves(12 * k.threads)


_ARRAYS = {"write_only": 1, "copy": 2, "triad": 3}
SECONDS = {
    "fma.chains": _chains,
    "divergence.paths": lambda k: _any_other(k) * len(set(k.words(k.a.path, 32))),
    "divergence.loops": lambda k: _any_other(k) * k.words(k.a.counts, 1024).reshape(32, 32).max(1).mean(),
    "latency.chase": lambda k: k.hops(k.a.iterations * k.t[0], k.a.position),
    "latency.chase_shared": lambda k: k.cycles(k.a.iterations * k.t[0] * k.card.latency_cycles["shared"]),
    "occupancy.steady": _steady,
    "occupancy.walk": lambda k: k.hops(k.a.iterations, k.a.positions),
    "bandwidth.read_tiles": _read_tiles,
    "bandwidth.stream": lambda k: k.moves(_ARRAYS[k.t[0]] * 16 * k.a.tiles * k.t[1] * k.block_threads),
    "instructions.repeat": _instructions,
    "hierarchy.chase_under_load": lambda k: (
        k.hops(k.a.iterations * k.t[0], k.a.position) * (1 + k.blocks / k.card.sms)
    ),
    "hierarchy.to_shared": lambda k: k.moves(k.a.tiles << 14, k.a.data),
    "support.fill": lambda k: k.moves(4 * k.a.count),
    "support.blocking": lambda k: k.a.ns / 1e9,
    "tensor.products": _products,
    "tensor.warpgroup_products": _warpgroup_products,
}


def seconds(launch):
    return float(SECONDS.get(launch.name, _any_other)(launch))


def load(launch):
    """Its kind in `power.DRAWN`. On Hopper, `mma.sync` stays under the limit."""
    if launch.name == "tensor.warpgroup_products":
        return "tensor" if launch.words(launch.a.operands, 64).any() else "zeros"
    return "dram" if launch.name.startswith("bandwidth.") else "other"
