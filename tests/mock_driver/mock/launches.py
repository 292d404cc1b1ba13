"""One launch: hold it to the card's limits, run it on the host if need be, and give it a synthetic time."""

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
from tests.mock_driver.mock.memory import round_up
from warpmeter.kernels._cuda.timestamps import TIMED_BLOCKS

INVALID_VALUE = 1
ILLEGAL_ADDRESS = 700
OUT_OF_RESOURCES = 701

REGISTERS_PER_SM = 1 << 16
SCHEDULERS_PER_SM = 4
MAX_BLOCK_THREADS = 1024
MAX_BLOCKS = (1 << 31) - 1
SHORT_BLOCK_S = 1e-4  # a longer block would take too long on the host
STUCK_BIT = 1 << 9
TICKS_PER_LAUNCH = 1 << 32
# Their effects are read outside `verify`, so every launch of these really runs.
ALWAYS_RUN = (
    "latency.chase",
    "latency.chase_shared",
    "support.link_nodes",
    "support.blocking",
    "support.hold",
    "hierarchy.chase_under_load",
    "hierarchy.link_apart",
)


def callers():
    """The frames of the call stack, from the innermost out."""
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame


def resident_blocks(function, block_threads, dynamic_bytes):
    """How many such blocks fit on one SM."""
    if dynamic_bytes > function.max_dynamic_bytes:
        return 0
    card = function.card
    warps = math.ceil(block_threads / 32)
    warp_registers = 32 * round_up(function.registers, 8)
    warps_per_scheduler = REGISTERS_PER_SM // SCHEDULERS_PER_SM // warp_registers
    shared_bytes = round_up(function.shared_bytes + dynamic_bytes + card.reserved_shared_bytes, 256)
    return min(
        card.threads_per_sm // (32 * warps),
        32 if card.threads_per_sm == 2048 else 16,
        warps_per_scheduler * SCHEDULERS_PER_SM // warps,
        card.shared_bytes_per_sm // max(shared_bytes, 1),
    )


def check_configuration(function, grid, block, dynamic_bytes):
    """Refuse a launch configuration that is past the card's limits."""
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


def _is_list_of_arrays(value):
    return isinstance(value, list) and len(value) > 0 and all(isinstance(v, np.ndarray) for v in value)


def _sizes_at(addresses):
    """The arguments' sizes, if a caller holds their NumPy values. The driver gets only addresses."""
    for frame in callers():
        if frame.f_code.co_name != "launch":
            continue
        for held in frame.f_locals.values():
            if _is_list_of_arrays(held) and held[0].ctypes.data == addresses[0]:
                return [value.nbytes for value in held]
    return None


def read_arguments(function, pointers, passed_sizes):
    """Return the bytes of each parameter. Refuse arguments whose sizes differ from the kernel's."""
    addresses = []
    if function.sizes:
        addresses = (ctypes.c_uint64 * len(function.sizes)).from_address(pointers)
        passed_sizes = passed_sizes or _sizes_at(addresses)
    if passed_sizes and passed_sizes != function.sizes:
        raise Refusal(INVALID_VALUE, f"arguments of {passed_sizes} bytes for parameters of {function.sizes}")
    return tuple(map(ctypes.string_at, addresses, function.sizes))


def _fault_of(source):
    """The kernel's entry in `Plan.faults`, or None."""
    for pattern, fault in plan().faults.items():
        if re.search(pattern, str(source)):
            return fault
    return None


class Launcher:
    """Runs one context's launches. `now_ns` is the clock of the stream that it is working for."""

    def __init__(self, card, memory, note_hold):
        self.card = card
        self.memory = memory
        self.note_hold = note_hold  # takes the address of a hold's flag, and when it times out
        self.now_ns = 1e9
        self.ticks = 0  # of the emulation's clocks, which only count their readings
        self.sticky_status = 0  # the error that every later call gets
        self.tried = set()  # the launches whose last block has run
        self.logged = set()
        self.lost_cycles = 0  # to the power limit

    def slowed(self, kind, seconds):
        """How long work takes at the clock that the power limit leaves it."""
        if not math.isfinite(self.now_ns + seconds):
            return seconds
        longer = seconds / power.of(self.card).run(kind, self.now_ns, seconds)
        self.lost_cycles += (longer - seconds) * self.card.held_mhz * 1e6
        return longer

    def _inject_fault(self, source, launch, verifying):
        """Make the kernel's fault happen, if it has one. Returns the factor on the launch's time."""
        fault = _fault_of(source)
        if fault is None:
            return 1
        if not isinstance(fault, str):
            return 1 if verifying else fault
        log("fault", f"{fault} {source}")
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif fault == "hang":
            ctypes.PyDLL(None).sleep(600)  # holding the interpreter's lock, as a driver call may
        elif fault == "illegal address":
            self.sticky_status = ILLEGAL_ADDRESS
        elif fault == "flips a bit" and not verifying:
            launch.words(launch.arguments.out, 1)[0] += 1
        elif fault == "ignores its iterations" and not verifying:
            launch.arguments.iterations = 1
        return 1

    def _describe(self, source, blocks, block_threads, arguments):
        """Decode the arguments' bytes. Returns the `Launch`, and the allocations that it points into."""
        values = {}
        buffers = []
        for name, dtype, place in source.parameters:
            if dtype is None:
                values[name] = int.from_bytes(arguments[place], "little")
                buffers.append(self.memory.require(values[name], 1, ILLEGAL_ADDRESS))
            else:
                values[name] = np.frombuffer(arguments[place], dtype).item()
        launch = speeds.Launch(
            card=self.card,
            memory=self.memory,
            name=source.template_name,
            template=source.kernel.template if source.kernel else (),
            blocks=blocks,
            block_threads=block_threads,
            arguments=SimpleNamespace(**values),
        )
        return launch, buffers

    def _timestamps(self, launch):
        """The launch's timestamps, by block and moment, and the moments that it notes."""
        arguments = launch.arguments
        if not hasattr(arguments, "timestamps"):
            return np.zeros((0, 2, 3), np.uint64), []
        count = 6 * min(launch.blocks, TIMED_BLOCKS)
        self.memory.require(arguments.timestamps, 8 * count, ILLEGAL_ADDRESS)
        timestamps = np.frombuffer((ctypes.c_uint64 * count).from_address(arguments.timestamps), np.uint64)
        moments = [arguments.moment] if hasattr(arguments, "moment") else [0, 1]
        return timestamps.reshape(-1, 2, 3), moments

    def _execute(self, function, launch, arguments, buffers, first_block):
        """Run the blocks from `first_block` on, on the host. Check the buffers' ends and the timestamps."""
        source = function.source
        self.ticks += TICKS_PER_LAUNCH
        timestamps, moments = self._timestamps(launch)
        timestamps[:, moments] = 0
        if source.kernel and source.kernel.ptx:
            emulation.use_instruction(source.kernel.ptx)
        emulation.execute(
            source.library,
            arguments,
            launch.blocks,
            launch.block_threads,
            first_block=first_block,
            sms=self.card.sms,
            shared_bytes=function.shared_bytes,
            first_tick=self.ticks,
        )
        if any(buffer.overrun() for buffer in buffers):
            raise Refusal(ILLEGAL_ADDRESS, f"{source} wrote past the end of a buffer")
        for moment in moments:
            cycles, ns, sm = timestamps[first_block:, moment].T
            expected_sm = np.arange(first_block, len(timestamps)) % self.card.sms
            if not ((cycles > self.ticks) & (ns // 1000 == cycles + 1) & (sm == expected_sm)).all():
                raise Refusal(ILLEGAL_ADDRESS, f"{source} did not timestamp its clocks")

    def _execute_as_needed(self, function, launch, arguments, buffers, verifying, block_s):
        """Run all of a launch on the host, or its last block, or nothing. Returns the word for the log."""
        stuck_word = self.card.stuck_word
        tests_memory = stuck_word is not None and launch.name in ("support.fill", "memory.find_wrong")
        if verifying or tests_memory or launch.name in ALWAYS_RUN:
            self._execute(function, launch, arguments, buffers, first_block=0)
            if tests_memory and launch.name == "support.fill" and launch.arguments.count > stuck_word:
                launch.words(launch.arguments.out, launch.arguments.count)[stuck_word] |= STUCK_BIT
            return "verified" if verifying else "ran"
        if launch.name == "memory.find_wrong":  # gigabytes would take minutes, so they come out clean
            found = launch.words(launch.arguments.found, 2 * launch.threads)
            found[::2] = 0
            found[0] = launch.arguments.count
            return "timed"
        # Each step of `instructions.repeat` calls back into Python, so no block of it is short.
        is_short = 0 < block_s < SHORT_BLOCK_S and launch.name != "instructions.repeat"
        key = function.source, launch.blocks, arguments
        if is_short and key not in self.tried:
            # The last block of a full-sized launch is the one that would leave its buffers.
            self.tried.add(key)
            self._execute(function, launch, arguments, buffers, first_block=launch.blocks - 1)
            return "ran"
        return "timed"

    def _write_timestamps(self, launch, block_ns, lost_cycles):
        """Write the synthetic clocks. `lost_cycles` has the total at the launch's begin, and at its end."""
        timestamps, moments = self._timestamps(launch)
        blocks = np.arange(len(timestamps))
        tick_ns = self.card.timer_tick_ns
        sm = blocks % self.card.sms
        for moment in moments:
            ns = self.now_ns + blocks * 37 % 1024 + moment * block_ns
            cycles = ns * self.card.held_mhz / 1e3 - lost_cycles[moment]
            timestamps[:, moment, 0] = cycles + 1e6 * sm  # each SM counts for itself
            timestamps[:, moment, 1] = ns // tick_ns * tick_ns
            timestamps[:, moment, 2] = sm

    def run(self, function, blocks, block_threads, dynamic_bytes, arguments, verifying):
        """Take one launch, and move the stream's clock on by its time."""
        for name, seconds in plan().opaque.items():
            if name in function.symbol:
                self.now_ns += seconds * 1e9
                return
        source = function.source
        launch, buffers = self._describe(source, blocks, block_threads, arguments)
        lost_before = self.lost_cycles
        factor = self._inject_fault(source, launch, verifying)
        seconds = self.slowed(speeds.power_kind(launch), speeds.seconds(launch) * factor)
        wave_blocks = self.card.sms * resident_blocks(function, block_threads, dynamic_bytes)
        block_s = seconds * min(wave_blocks / blocks, 1)
        if source.kernel is None and ("verified", source) in self.logged:
            verifying = False  # a user's callable is called many more times after its output is checked
        how = self._execute_as_needed(function, launch, arguments, buffers, verifying, block_s)
        if (how, source) not in self.logged:
            self.logged.add((how, source))
            log(how, str(source))
        if math.isfinite(self.now_ns + seconds):
            self._write_timestamps(launch, block_s * 1e9, (lost_before, self.lost_cycles))
        self.now_ns += seconds * 1e9
        if launch.name == "support.hold":
            self.note_hold(launch.arguments.flag, self.now_ns)
        if seconds > 0:
            self.now_ns += speeds.LAUNCH_NS
