"""How long a launch takes on a mock card.

`families/<family>.py` counts the work of each kernel template from the launch's grid and arguments, as its
`kernels.cu` reads. No count uses what the product declares, so a wrong declaration gives a wrong value.
"""

import ctypes
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np

from tests.mock_driver.mock import UNKNOWN, Refusal

L1_BYTES = 128 << 10
SPEEDUP_OVER_DRAM = {"L1": 8, "L2": 2, "DRAM": 1}
LAUNCH_NS = 2000  # from one kernel's end to the next one's start


def level_of(card, size_bytes):
    """The level of memory that holds a buffer of this size."""
    if size_bytes <= L1_BYTES:
        return "L1"
    if size_bytes <= card.l2_bytes:
        return "L2"
    return "DRAM"


def gbps_of(card, level):
    return card.dram_gbps * SPEEDUP_OVER_DRAM[level]


def latency_ns(card, level):
    return 1e3 * card.latency_cycles[level] / card.held_mhz


def whole_card_rate(card, per_sm_cycle):
    """In 10^9 a second, the rate of work of which each SM does this much in a cycle."""
    return per_sm_cycle * card.sms * card.held_mhz / 1e3


@dataclass
class Launch:
    """One launch of a kernel, with methods that turn a count of its work into seconds."""

    card: object
    memory: object
    name: str  # as "fma.chains"
    template: tuple  # the template's arguments
    blocks: int
    block_threads: int
    arguments: SimpleNamespace  # by their names in the C++ source

    @property
    def threads(self):
        return self.blocks * self.block_threads

    def words(self, address, count):
        """A view of 32-bit words in device memory."""
        return np.ctypeslib.as_array((ctypes.c_uint32 * count).from_address(address))

    def level_at(self, address):
        return level_of(self.card, self.memory.require(address, 1).size_bytes)

    def cycles_s(self, cycles):
        return cycles / (self.card.held_mhz * 1e6)

    def fmas_s(self, per_thread, dtype="fp32"):
        """The time for every thread to do this many FMAs, at the card's peak."""
        return 2 * per_thread * self.threads / (self.card.gflops(dtype) * 1e9)

    def work_s(self, per_thread, per_sm_cycle):
        """The time for every thread to do this much of what an SM does `per_sm_cycle` of."""
        return per_thread * self.threads / (whole_card_rate(self.card, per_sm_cycle) * 1e9)

    def traffic_s(self, size_bytes, level="DRAM"):
        return size_bytes / (gbps_of(self.card, level) * 1e9)

    def chase_s(self, loads, position_address):
        """The time for dependent loads, starting from the pointer that is stored at this address."""
        pointer = ctypes.c_uint64.from_address(position_address).value
        return loads * latency_ns(self.card, self.level_at(pointer)) / 1e9


@dataclass(frozen=True)
class Case:
    """One benchmark with its parameters, on a mock card."""

    card: object
    params: dict
    evidence: dict


@cache
def _table(family, name):
    """The dict `name` of `families/<family>.py`; empty if there is none."""
    module = f"tests.mock_driver.families.{family}"
    if find_spec(module) is None:
        return {}
    return getattr(import_module(module), name, {})


def count_of(name):
    """The function from a `Launch` of the template "family.kernel" to its seconds. There is no default."""
    family, kernel = name.split(".")
    if kernel not in _table(family, "SECONDS"):
        raise Refusal(UNKNOWN, f"{name} has no count of its work in SECONDS of families/{family}.py")
    return _table(family, "SECONDS")[kernel]


def seconds(launch):
    return float(count_of(launch.name)(launch))


def expected_value(family, benchmark, case):
    """What a benchmark must report on a mock card, in its own unit."""
    values = _table(family, "VALUES")
    assert benchmark in values, f"bench_{benchmark} has no expected value in VALUES of families/{family}.py"
    return values[benchmark](case)


def power_kind(launch):
    """The launch's key in `power.DRAWN`. On Hopper, `mma.sync` stays under the power limit."""
    if launch.name == "tensor.warpgroup_products":
        return "tensor" if launch.words(launch.arguments.operands, 64).any() else "zeros"
    return "dram" if launch.name.startswith("bandwidth.") else "other"
