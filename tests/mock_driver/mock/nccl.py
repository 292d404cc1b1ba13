"""NCCL's all-reduce in one process, at the speed of a ring over the slowest pair."""

import ctypes
import os
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from tests.mock_driver.mock import Refusal, driver, plan, put
from tests.mock_driver.mock.driver import CONTEXT, WORD
from tests.mock_driver.mock.memory import TILE_BYTES

CUDA_ERROR = 1
SYSTEM_ERROR = 2
INVALID_USAGE = 5
FLOAT32 = 7
SUM = 0
EFFICIENCY = 0.9
LATENCY_NS = 20_000


def _floats(address, count):
    return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)


class Call(NamedTuple):
    """One rank's part of an all-reduce."""

    sent: np.ndarray
    sums: np.ndarray
    size_bytes: int
    stream: int


class Nccl:
    def __init__(self):
        self.devices = []  # by rank
        self.group = None  # the open group's calls, by device

    def ncclGetVersion(self, out):
        put(out, 22707)

    def ncclCommInitAll(self, out, count: int, devices):
        if os.environ.get("NCCL_SOCKET_IFNAME") != "=lo" or "NCCL_COMM_ID" in os.environ:
            raise Refusal(INVALID_USAGE, "NCCL could reach another machine")
        if "NCCL_P2P_DISABLE" in os.environ:
            raise Refusal(INVALID_USAGE, "a job's setting would slow the all-reduce")
        fault = plan().faults.get("nccl")
        if fault == "no start":
            raise Refusal(SYSTEM_ERROR)
        if fault == "no fabric":
            raise Refusal(CUDA_ERROR)
        self.devices = list((ctypes.c_int * count).from_address(devices))
        for rank in range(count):
            put(out + 8 * rank, rank + 1, WORD)

    def ncclCommDestroy(self, communicator):
        self.devices[communicator - 1] = None

    def ncclGroupStart(self):
        self.group = {}

    def ncclAllReduce(self, sent, sums, count, kind: int, operation: int, communicator, stream):
        if self.group is None or (kind, operation) != (FLOAT32, SUM):
            raise Refusal(INVALID_USAGE, "one thread's ranks deadlock outside a group")
        memory = driver.instance().queues[CONTEXT + self.devices[communicator - 1]].memory
        allocations = [memory.require(address, 4 * count) for address in (sent, sums)]
        distinct = min(count, TILE_BYTES // 4) if all(each.is_tiled for each in allocations) else count
        call = Call(_floats(sent, distinct), _floats(sums, distinct), 4 * count, stream)
        self.group[self.devices[communicator - 1]] = call

    def ncclGroupEnd(self):
        gpu = driver.instance()
        calls = self.group
        self.group = None
        if list(calls) != self.devices:
            raise Refusal(INVALID_USAGE, "a rank is missing from the group")
        fault = plan().faults.get("nccl", 1)
        if fault == "no shared memory":  # which NCCL takes in the first collective
            raise Refusal(SYSTEM_ERROR)
        slowdown = 1 if isinstance(fault, str) else fault
        addends = [call.sent for call in calls.values()]
        if fault == "wrong sum":
            addends = addends[1:]
        cards = list(map(gpu.card, calls))
        gbps = EFFICIENCY * min(
            a.peer_gbps(b, a.peer_access and b.peer_access) for a, b in permutations(cards, 2)
        )
        for device, call in calls.items():

            def work(verifying, call=call):
                if verifying:
                    call.sums[:] = sum(addends)
                # A ring passes on all but one share of the data twice: to sum it, and to spread the sums.
                carried_bytes = call.size_bytes * 2 * (len(calls) - 1) / len(calls)
                gpu.queue.now_ns += LATENCY_NS + slowdown * carried_bytes / gbps

            gpu.contexts.append(CONTEXT + device)
            gpu.submit(call.stream, work)
            gpu.contexts.pop()


instance = cache(Nccl)
