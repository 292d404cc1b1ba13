"""The product's own kernel sources, built for the host and run there."""

import ctypes
import re
from functools import cache
from pathlib import Path

import numpy as np

from tests.mock_driver.native import gxx, library
from warpmeter.cache import source_digest
from warpmeter.hardware.host import cpuinfo
from warpmeter.kernels._cuda.compilers import HEADERS
from warpmeter.kernels.instructions import table
from warpmeter.kernels.sync import gpu as sync

FOLDER = Path(__file__).parent
# nvcc contracts x * a + b too. Signed overflow wraps on a GPU.
OPTIONS = ("-std=c++17", "-O3", "-march=native", "-fwrapv", "-fno-gnu-unique", "-fno-semantic-interposition")
SANITIZERS = ("-O1", "-g1", "-fsanitize=address,bounds", "-fno-sanitize-recover=all")


@cache
def _shared_key():
    """What every library depends on: the emulation, the shared headers and this CPU."""
    ours = [file for file in sorted(FOLDER.iterdir()) if file.is_file()]
    theirs = [HEADERS / name for name in ("common.cuh", "common.py", "ptx.py", "compilers.py")]
    return [source_digest(*ours, *theirs), cpuinfo("flags") or cpuinfo("Features")]


def cpp_library(source, expression, sanitize=False):
    """Build one kernel of a `.cu` file's text, and return the library's path."""
    entry = f'extern "C" void host_thread(void** at) {{ host_call({expression}, at); }}'
    text = f'#include "warp.h"\n{source}\n{entry}\n'
    options = [*OPTIONS, f"-I{FOLDER}", f"-I{HEADERS}"]
    if sanitize:
        options += SANITIZERS
    return library([*_shared_key(), text, str(sanitize)], lambda: gxx(text, *options))


def numba_library(function, signature):
    """Build one numba kernel, and return the library's bytes."""
    from tests.emulation.retarget import host_object

    return gxx(host_object(function, signature), suffix=".o")


def library_of(kernel, frontend, sanitize=False):
    """Build one of the product's kernels, and return the library's path."""
    if frontend == "cupy":
        return cpp_library((kernel.folder / "kernels.cu").read_text(), kernel.expression, sanitize)
    from warpmeter.kernels._cuda.compilers import numba_source, toolchain

    key = [source_digest(kernel.folder / "numba_cuda.py"), kernel.expression, kernel.signature, toolchain()]
    return library([*_shared_key(), *key], lambda: numba_library(*numba_source(kernel)))


def runtime_library():
    """Build `warp.cpp`, which runs the grids, and return the library's path."""
    source = (FOLDER / "warp.cpp").read_text()
    options = [*OPTIONS, f"-I{FOLDER}", "-fcf-protection=none"]
    return library([*_shared_key(), "runtime"], lambda: gxx(source, *options))


@cache
def _runtime():
    return ctypes.CDLL(runtime_library(), ctypes.RTLD_GLOBAL)


@cache
def _grid_runner():
    run = _runtime().host_run
    run.argtypes = [*[ctypes.c_void_p] * 2, *[ctypes.c_uint32] * 5, ctypes.c_uint64, ctypes.c_bool]
    return run


@cache
def _load(path):
    """Load a kernel. Returns its entry point, and whether its lanes wait for one another."""
    _grid_runner()  # the kernel needs the runtime's symbols
    uses_warps = bool(re.search(rb"host_(converge|active|mma|block|wgmma|instr)", path.read_bytes()))
    return ctypes.CDLL(path).host_thread, uses_warps


_MODEL = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint64))


@cache
def _model(ptx):
    """A C callback that applies the NumPy model of this instruction to one warp."""
    (row,) = (row for row in (*table.ROWS.values(), *sync.ROWS.values()) if row.ptx == ptx)

    def step(pointer):
        words = np.ctypeslib.as_array(pointer, (3, 32))
        words[0] = row.apply(*words.astype(row.word))

    return _MODEL(step)


def use_instruction(ptx):
    """Make the kernels' `instruction()` emulate this PTX from now on."""
    ctypes.c_void_p.in_dll(_runtime(), "host_model").value = ctypes.cast(_model(ptx), ctypes.c_void_p).value


def execute(path, arguments, blocks, block_threads, *, first_block=0, sms=1, shared_bytes=0, first_tick=0):
    """Run the kernel in the library at `path`. `arguments` are the bytes of each parameter."""
    thread, uses_warps = _load(path)
    values = [ctypes.create_string_buffer(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    run = _grid_runner()
    run(thread, pointers, first_block, blocks, block_threads, sms, shared_bytes, first_tick, uses_warps)
