"""Compiles a numba function to an object file and its assembly, for this host or another."""

from collections.abc import Callable
from inspect import signature

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target

from warpmeter.hardware import host
from warpmeter.kernels._cpu.abi import ENTRY, Floats, Ints, Memory, Words
from warpmeter.kernels._cpu.target import CpuTarget

_TYPES = {
    int: types.int64,
    Memory: types.voidptr,
    Words: types.CPointer(types.int64),
    Ints: types.CPointer(types.int32),
    Floats: types.CPointer(types.float32),
}
# numba's functions return a status, and take two places for a result and an exception.
_WRAPPER = """
define void @{entry}({arguments}) nounwind {{
  %result = alloca ptr
  %exception = alloca ptr
  call i32 @"{inner}"(ptr %result, ptr %exception{comma}{arguments}) alwaysinline
  ret void
}}
"""


def _lower(function: Callable[..., None]) -> str:
    """Lower the function to LLVM IR with a C entry, before numba vectorises it as it sees fit."""
    kinds = [_TYPES[parameter.annotation] for parameter in signature(function).parameters.values()]
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model = "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    lowered = compiler.compile_extra(*contexts, function, kinds, types.none, flags, {})
    ir_types = ["i64" if kind == types.int64 else "ptr" for kind in kinds]
    arguments = ", ".join(f"{ir_type} %a{i}" for i, ir_type in enumerate(ir_types))
    inner = lowered.fndesc.llvm_func_name
    wrapper = _WRAPPER.format(entry=ENTRY, arguments=arguments, inner=inner, comma=", " if kinds else "")
    return f"{lowered.library.get_llvm_str()}{wrapper}"


def _triple(arch: str) -> str:
    """LLVM's name for the system: this one's, or Linux for another architecture."""
    if arch == CpuTarget.host().arch:
        return str(llvm.get_process_triple())
    return f"{arch}-unknown-linux-gnu"


def compile_function(function: Callable[..., None] | str, target: CpuTarget) -> tuple[str, bytes]:
    """Return the assembly and the object file, both from one optimised module.

    A `function` that is a string is LLVM IR already.
    """
    triple = _triple(target.arch)
    machine = host.target_machine(triple, target.features)
    machine.set_asm_verbosity(True)  # its comments say which loop a block is in

    module = llvm.parse_assembly(function if isinstance(function, str) else _lower(function))
    module.triple = triple
    module.data_layout = str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    # A kernel states its own width and unrolling, which the compiler would otherwise change.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module.clone()), machine.emit_object(module.clone())
