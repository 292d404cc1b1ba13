"""One launch: hold it to the card's limits, run it on the host if need be, and plant its time and clocks."""

import ctypes
import math
import os
import re
import signal
import sys
from types import SimpleNamespace

import numpy as np

from tests import emulation
from tests.mock_driver.mock import Refusal, log, plan, power, speeds
from warpmeter.kernels._cuda.timestamps import TIMED_BLOCKS

INVALID_VALUE, ILLEGAL_ADDRESS, OUT_OF_RESOURCES = 1, 700, 701
REGISTERS_PER_SM, MAX_BLOCK_THREADS, MAX_BLOCKS = 1 << 16, 1024, (1 << 31) - 1
LAUNCH_NS = 2000  # from one kernel's end to the next one's start
SHORT_BLOCK_S = 1e-4
STUCK_BIT = 1 << 9
TICKS_PER_LAUNCH = 1 << 32


def callers():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame


def _warp_registers(function):
    return 32 * -(-function.registers // 8) * 8


def resident_blocks(function, block_threads, dynamic_bytes):
    card, warps = function.card, -(-block_threads // 32)
    shared = -(-(function.shared_bytes + dynamic_bytes + card.reserved_shared_bytes) // 256) * 256
    return min(
        card.threads_per_sm // (32 * warps),
        32 if card.threads_per_sm == 2048 else 16,
        REGISTERS_PER_SM // 4 // _warp_registers(function) * 4 // warps,
        card.shared_bytes_per_sm // max(shared, 1) if dynamic_bytes <= function.max_dynamic_bytes else 0,
    )


def check_shape(function, grid, block, dynamic_bytes):
    if (*grid[1:], *block[1:]) != (1, 1, 1, 1):
        raise Refusal(INVALID_VALUE, "the mock driver runs only one-dimensional grids")
    if not 1 <= grid[0] <= MAX_BLOCKS:
        raise Refusal(INVALID_VALUE, f"a grid of {grid[0]} blocks")
    if not 1 <= block[0] <= MAX_BLOCK_THREADS:
        raise Refusal(INVALID_VALUE, f"a block of {block[0]} threads")
    if dynamic_bytes > function.max_dynamic_bytes:
        raise Refusal(INVALID_VALUE, f"{dynamic_bytes} bytes of shared memory are over the kernel's limit")
    if not resident_blocks(function, block[0], dynamic_bytes):
        raise Refusal(OUT_OF_RESOURCES, f"a block of {block[0]} threads has too many registers")


def _sizes_at(addresses):
    """The driver gets only addresses. Where a caller holds the NumPy values behind them, their sizes."""
    for frame in callers():
        for held in frame.f_locals.values() if frame.f_code.co_name == "launch" else ():
            arrays = isinstance(held, list) and held and all(isinstance(v, np.ndarray) for v in held)
            if arrays and held[0].ctypes.data == addresses[0]:
                return [value.nbytes for value in held]
    return None


def read_arguments(function, pointers, passed_sizes):
    """The bytes of each parameter."""
    addresses = (ctypes.c_uint64 * len(function.sizes)).from_address(pointers) if function.sizes else []
    passed_sizes = passed_sizes or (addresses and _sizes_at(addresses))
    if passed_sizes and passed_sizes != function.sizes:
        raise Refusal(INVALID_VALUE, f"arguments of {passed_sizes} bytes for parameters of {function.sizes}")
    return tuple(map(ctypes.string_at, addresses, function.sizes))


class Launcher:
    """Runs one context's launches. `now_ns` is the clock of the stream that it is working for."""

    def __init__(self, card, memory):
        self.card, self.memory = card, memory
        self.now_ns, self.ticks, self.sticky_status = 1e9, 0, 0
        self.tried, self.logged = set(), set()
        self.lost_cycles = 0  # to the power limit

    def slowed(self, kind, seconds):
        """How long work takes at the clock that the power limit leaves it."""
        if not math.isfinite(self.now_ns + seconds):
            return seconds
        longer = seconds / power.of(self.card).run(kind, self.now_ns, seconds)
        self.lost_cycles += (longer - seconds) * self.card.held_mhz * 1e6
        return longer

    def _fault(self, route):
        """`Plan.faults` maps a pattern for "family.kernel<...> frontend" to a fault, or a factor of time."""
        return next((fault for pattern, fault in plan().faults.items() if re.search(pattern, str(route))), 1)

    def sabotage(self, route, checked):
        if not isinstance(fault := self._fault(route), str):
            return 1 if checked else fault
        log("fault", f"{fault} {route}")
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "hang":
            ctypes.PyDLL(None).sleep(600)  # holding the interpreter's lock, as a driver call may
        if fault == "illegal address":
            self.sticky_status = ILLEGAL_ADDRESS
        return 1

    def _describe(self, route, blocks, block_threads, arguments):
        values, buffers = {}, []
        for name, dtype, place in route.parameters:
            if dtype is None:
                values[name] = int.from_bytes(arguments[place], "little")
                buffers.append(self.memory.require(values[name], 1, ILLEGAL_ADDRESS))
            else:
                values[name] = np.frombuffer(arguments[place], dtype).item()
        values = SimpleNamespace(**values)
        return speeds.Launch(self.card, self.memory, route.kernel, blocks, block_threads, values), buffers

    def _timestamps(self, launch):
        """The launch's timestamps, by block and moment, and the moments that it notes."""
        if not hasattr(launch.a, "timestamps"):
            return np.zeros((0, 2, 3), np.uint64), []
        count = 6 * min(launch.blocks, TIMED_BLOCKS)
        self.memory.require(launch.a.timestamps, 8 * count, ILLEGAL_ADDRESS)
        timestamps = np.frombuffer((ctypes.c_uint64 * count).from_address(launch.a.timestamps), np.uint64)
        return timestamps.reshape(-1, 2, 3), [launch.a.moment] if hasattr(launch.a, "moment") else [0, 1]

    def _execute(self, function, launch, arguments, buffers, first_block):
        self.ticks += TICKS_PER_LAUNCH
        timestamps, moments = self._timestamps(launch)
        timestamps[:, moments] = 0
        if launch.kernel and launch.kernel.ptx:
            emulation.use_instruction(launch.kernel.ptx)
        emulation.execute(
            function.route.library, arguments, launch.blocks, launch.block_threads, first_block=first_block,
            sms=self.card.sms, shared_bytes=function.shared_bytes, first_tick=self.ticks,
        )  # fmt: skip
        if any(buffer.overrun() for buffer in buffers):
            raise Refusal(ILLEGAL_ADDRESS, f"{function.route} wrote past the end of a buffer")
        for moment in moments:
            cycles, ns, sm = timestamps[first_block:, moment].T
            on = np.arange(first_block, len(timestamps)) % self.card.sms
            if not ((cycles > self.ticks) & (ns // 1000 == cycles + 1) & (sm == on)).all():
                raise Refusal(ILLEGAL_ADDRESS, f"{function.route} did not timestamp its clocks")

    def _plant(self, launch, block_ns, lost_cycles):
        timestamps, moments = self._timestamps(launch)
        blocks, tick = np.arange(len(timestamps)), self.card.timer_tick_ns
        sm = blocks % self.card.sms
        for moment in moments:
            ns = self.now_ns + blocks * 37 % 1024 + moment * block_ns
            cycles = ns * self.card.held_mhz / 1e3 - lost_cycles[moment]
            timestamps[:, moment, 0] = cycles + 1e6 * sm  # each SM counts for itself
            timestamps[:, moment, 1], timestamps[:, moment, 2] = ns // tick * tick, sm

    def run(self, function, blocks, block_threads, dynamic_bytes, arguments, checked):
        if planted := [seconds for name, seconds in plan().opaque.items() if name in function.symbol]:
            self.now_ns += planted[0] * 1e9
            return
        route = function.route
        launch, buffers = self._describe(route, blocks, block_threads, arguments)
        lost_before = self.lost_cycles
        if not checked and self._fault(route) == "flips a bit":
            launch.words(launch.a.out, 1)[0] += 1
        if not checked and self._fault(route) == "ignores its iterations":
            launch.a.iterations = 1
        seconds = self.slowed(speeds.load(launch), speeds.seconds(launch) * self.sabotage(route, checked))
        wave = self.card.sms * resident_blocks(function, block_threads, dynamic_bytes)
        # A user's callable is called many more times after its output has been checked.
        checked = checked and (route.kernel or ("verified", route) not in self.logged)
        block_s, how = seconds * min(wave / blocks, 1), "verified" if checked else "ran"
        tests_memory = (
            launch.name in ("support.fill", "memory.find_wrong") and self.card.stuck_word is not None
        )
        if checked or tests_memory or launch.name in speeds.ALWAYS_RUN:
            self._execute(function, launch, arguments, buffers, 0)
            if tests_memory and launch.name == "support.fill" and launch.a.count > self.card.stuck_word:
                launch.words(launch.a.out, launch.a.count)[self.card.stuck_word] |= STUCK_BIT
        elif launch.name == "memory.find_wrong":  # gigabytes would take minutes, so they come out clean
            found = launch.words(launch.a.found, 2 * launch.threads)
            found[::2], found[0], how = 0, launch.a.count, "timed"
        elif (
            0 < block_s < SHORT_BLOCK_S * (launch.name != "instructions.repeat")
            and (route, blocks, arguments) not in self.tried
        ):
            # The last block of a full-sized launch is the one that would leave its buffers.
            self.tried.add((route, blocks, arguments))
            self._execute(function, launch, arguments, buffers, blocks - 1)
        else:
            how = "timed"
        if (how, route) not in self.logged:
            self.logged.add((how, route))
            log(how, str(route))
        if math.isfinite(self.now_ns + seconds):
            self._plant(launch, block_s * 1e9, (lost_before, self.lost_cycles))
        self.now_ns += seconds * 1e9 + LAUNCH_NS * (seconds > 0)
