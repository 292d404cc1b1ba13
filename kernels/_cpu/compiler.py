"""From a numba function to an object file and its assembly, for this host or another."""

from collections.abc import Callable
from inspect import signature

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target

from warpmeter.hardware import host
from warpmeter.kernels._cpu.abi import ENTRY, Floats, Ints, Memory, Words
from warpmeter.kernels._cpu.target import Target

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
    """The function as LLVM IR with a C entry, before numba vectorises it for this host as it sees fit."""
    kinds = [_TYPES[parameter.annotation] for parameter in signature(function).parameters.values()]
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model = "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    lowered = compiler.compile_extra(*contexts, function, kinds, types.none, flags, {})
    arguments = ", ".join(f"{'i64' if kind == types.int64 else 'ptr'} %a{i}" for i, kind in enumerate(kinds))
    inner = lowered.fndesc.llvm_func_name
    wrapper = _WRAPPER.format(entry=ENTRY, arguments=arguments, inner=inner, comma=", " if kinds else "")
    return f"{lowered.library.get_llvm_str()}{wrapper}"


def _triple(arch: str) -> str:
    return str(llvm.get_process_triple()) if arch == Target.host().arch else f"{arch}-unknown-linux-gnu"


def compile_function(function: Callable[..., None] | str, target: Target) -> tuple[str, bytes]:
    """The assembly and the object file, both from one optimised module. A text is LLVM IR already."""
    triple = _triple(target.arch)
    machine = host.target_machine(triple, target.features)
    machine.set_asm_verbosity(True)  # its comments say which loop a block is in

    module = llvm.parse_assembly(function if isinstance(function, str) else _lower(function))
    module.triple, module.data_layout = triple, str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    # A kernel says how wide and how unrolled it is; the compiler is not to know better.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module.clone()), machine.emit_object(module.clone())
