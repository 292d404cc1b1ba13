"""NCCL's all-reduce in one process, at the speed of a ring over the slowest pair."""

import ctypes
import os
from functools import cache
from itertools import permutations

import numpy as np

from tests.mock_driver.mock import Refusal, driver, plan, put
from tests.mock_driver.mock.driver import CONTEXT, WORD

CUDA_ERROR, SYSTEM_ERROR, INVALID_USAGE, FLOAT32, SUM = 1, 2, 5, 7, 0
EFFICIENCY, LATENCY_NS = 0.9, 20_000


def _floats(address, count):
    return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)


class Nccl:
    def __init__(self):
        self.devices, self.group = [], None

    def ncclGetVersion(self, out):
        put(out, 22707)

    def ncclCommInitAll(self, out, count: int, devices):
        if os.environ.get("NCCL_SOCKET_IFNAME") != "=lo" or "NCCL_COMM_ID" in os.environ:
            raise Refusal(INVALID_USAGE, "NCCL could reach another machine")
        if "NCCL_P2P_DISABLE" in os.environ:
            raise Refusal(INVALID_USAGE, "a job's setting would slow the all-reduce")
        if status := {"no start": SYSTEM_ERROR, "no fabric": CUDA_ERROR}.get(plan().faults.get("nccl")):
            raise Refusal(status)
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
        for address in (sent, sums):
            memory.require(address, 4 * count)
        self.group[self.devices[communicator - 1]] = _floats(sent, count), _floats(sums, count), stream

    def ncclGroupEnd(self):
        gpu, calls, self.group = driver.instance(), self.group, None
        if list(calls) != self.devices:
            raise Refusal(INVALID_USAGE, "a rank is missing from the group")
        cards, fault = list(map(gpu.card, calls)), plan().faults.get("nccl", 1)
        gbps = EFFICIENCY * min(
            a.peer_gbps(b, a.peer_access and b.peer_access) for a, b in permutations(cards, 2)
        )
        for device, (sent, sums, stream) in calls.items():

            def work(checked, sent=sent, sums=sums):
                if checked:
                    sums[:] = sum(given for given, *_ in list(calls.values())[fault == "wrong sum" :])
                ns = sent.nbytes * 2 * (len(calls) - 1) / len(calls) / gbps
                gpu.queue.now_ns += LATENCY_NS + ns * (1 if isinstance(fault, str) else fault)

            gpu.contexts.append(CONTEXT + device)
            gpu.submit(stream, work)
            gpu.contexts.pop()


instance = cache(Nccl)
