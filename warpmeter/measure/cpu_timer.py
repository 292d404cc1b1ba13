"""The CPU's timer, in native code: a starting line, timestamps round the work, and the clock beside it."""

import ctypes
import sys
import time
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import host

CHAINS = 8  # after each sample. An interrupt only ever slows one, so the fastest is right
ADDS_PER_ITERATION = 64
CHAIN_ITERATIONS = 1024
TIMESTAMPS = 3 * CHAINS

# The empty asm statement hides each sum from the compiler, which would make the chain one multiplication.
# The addend is a register, since recent Intel cores fold adds of a constant before they execute.
_ADDS = "\n".join(
    f'  %sum{i} = add i64 %x{i}, %addend\n  %x{i + 1} = call i64 asm sideeffect "", "=r,0"(i64 %sum{i})'
    for i in range(ADDS_PER_ITERATION)
)

_POSIX_NOW = """
  %time = alloca [2 x i64]
  call i32 inttoptr (i64 {read} to ptr)(i32 {clock}, ptr %time)
  %both = load [2 x i64], ptr %time
  %s = extractvalue [2 x i64] %both, 0
  %ns = extractvalue [2 x i64] %both, 1
  %whole = mul i64 %s, 1000000000
  %ticks = add i64 %whole, %ns
"""
_WINDOWS_NOW = """
  %time = alloca i64
  call i32 inttoptr (i64 {read} to ptr)(ptr %time)
  %ticks = load i64, ptr %time
"""

# `sample` waits until `arrived` reaches `everyone`, calls `call[0](iterations, call[1], ...)` between two
# timestamps, and then runs the chains if `clocked`. Each has three, of which the first two give the cost
# of one.
_SOURCE = """
define internal void @timestamp(ptr %times, i64 %index) noinline nounwind {{
{now}
  %slot = getelementptr i64, ptr %times, i64 %index
  store i64 %ticks, ptr %slot
  ret void
}}

define void @sample(
    i64 %repeats, ptr %call, ptr %arrived, i64 %everyone, i64 %polite, i64 %clocked, ptr %times) nounwind {{
entry:
  %words = load [6 x i64], ptr %call
{arguments}
  %work = inttoptr i64 %a0 to ptr
  atomicrmw add ptr %arrived, i64 1 seq_cst
  br label %wait
wait:
  %count = load atomic i64, ptr %arrived acquire, align 8
  %ready = icmp sge i64 %count, %everyone
  br i1 %ready, label %go, label %early
early:
  %yields = icmp ne i64 %polite, 0
  br i1 %yields, label %yield, label %wait
yield:
  call i32 inttoptr (i64 {give_way} to ptr)()
  br label %wait
go:
  call void @timestamp(ptr %times, i64 0)
  %idle = icmp eq i64 %a0, 0
  br i1 %idle, label %worked, label %busy
busy:
  call void %work(i64 %repeats, i64 %a1, i64 %a2, i64 %a3, i64 %a4, i64 %a5)
  br label %worked
worked:
  call void @timestamp(ptr %times, i64 1)
  %probes = icmp ne i64 %clocked, 0
  br i1 %probes, label %chain, label %done
chain:
  %first = phi i64 [2, %worked], [%next, %chained]
  %second = add i64 %first, 1
  %third = add i64 %first, 2
  %next = add i64 %first, 3
  call void @timestamp(ptr %times, i64 %first)
  call void @timestamp(ptr %times, i64 %second)
  %addend = load volatile i64, ptr %times
  br label %adds
adds:
  %left = phi i64 [{chain_iterations}, %chain], [%fewer, %adds]
  %x0 = phi i64 [%addend, %chain], [%x{last}, %adds]
{adds}
  %fewer = sub i64 %left, 1
  %more = icmp ne i64 %fewer, 0
  br i1 %more, label %adds, label %chained
chained:
  call void @timestamp(ptr %times, i64 %third)
  %again = icmp slt i64 %next, {timestamps}
  br i1 %again, label %chain, label %done
done:
  ret void
}}
"""


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


@cache
def _system() -> tuple[str, int, float]:
    """The code that reads the time, the function that yields a core, and the seconds in a tick."""
    if sys.platform == "win32":
        kernel32 = ctypes.windll.kernel32
        frequency = ctypes.c_int64()
        kernel32.QueryPerformanceFrequency(ctypes.byref(frequency))
        now = _WINDOWS_NOW.format(read=_address(kernel32.QueryPerformanceCounter))
        return now, _address(kernel32.SwitchToThread), 1 / frequency.value
    libc = ctypes.CDLL(None)
    now = _POSIX_NOW.format(read=_address(libc.clock_gettime), clock=time.CLOCK_MONOTONIC_RAW)
    return now, _address(libc.sched_yield), 1e-9


def source() -> str:
    """The timer as LLVM IR."""
    now, give_way, _ = _system()
    return _SOURCE.format(
        now=now,
        give_way=give_way,
        arguments="\n".join(f"  %a{i} = extractvalue [6 x i64] %words, {i}" for i in range(6)),
        adds=_ADDS,
        last=ADDS_PER_ITERATION,
        chain_iterations=CHAIN_ITERATIONS,
        timestamps=2 + TIMESTAMPS,
    )


@cache
def _sample() -> Callable[..., None]:
    """Compile and load the timer."""
    import llvmlite.binding as llvm

    machine = host.target_machine(llvm.get_process_triple())
    address = host.load_function(machine.emit_object(llvm.parse_assembly(source())), "sample")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)(address)


def chain_mhz(timestamps_s: NDArray[np.float64]) -> float:
    """The clock, from the three timestamps of each chain. Of a row for each thread, their mean."""
    timestamp_s, chain_s = np.diff(timestamps_s.reshape(-1, CHAINS, 3)).min(axis=1).T
    return float(np.mean(ADDS_PER_ITERATION * CHAIN_ITERATIONS / (chain_s - timestamp_s) / 1e6))


class ThreadTimer:
    """Times one thread's calls of compiled code; with no code, it only measures the clock."""

    def __init__(self, arrived: NDArray[np.int64], address: int = 0, arguments: tuple[int, ...] = ()) -> None:
        self._call = np.zeros(6, np.int64)
        self._call[: 1 + len(arguments)] = (address, *arguments)
        self._timestamps = np.zeros(2 + TIMESTAMPS, np.int64)
        self._arrived = arrived  # kept, since the timer holds only its address
        self._addresses = [array.ctypes.data for array in (self._call, arrived, self._timestamps)]
        self._sample = _sample()

    def time(self, iterations: int, everyone: int, polite: bool = False, clocked: bool = True) -> None:
        """Count this thread in `arrived`, and start once that is `everyone`. A polite wait yields."""
        call, arrived, timestamps = self._addresses
        self._sample(iterations, call, arrived, everyone, polite, clocked, timestamps)

    @staticmethod
    def read(timers: "list[ThreadTimer]") -> NDArray[np.float64]:
        """Give each timer's start, end and chains' timestamps as a row, in seconds from the first start."""
        ticks = np.array([timer._timestamps for timer in timers])
        return np.asarray((ticks - ticks[:, 0].min()) * _system()[2])
