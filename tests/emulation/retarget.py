"""Compiles a numba.cuda kernel for the CPU, from the LLVM IR that numba hands to NVVM, emulating its PTX."""

import re
from itertools import count
from unittest.mock import patch

import llvmlite.binding as llvm

from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.kernel import Target

_RUNTIME = """
declare i64 @host_clock()
declare i64 @host_timer()
declare i32 @host_sm()
declare i32 @host_active_mask(i32)
declare void @host_converge()
declare void @host_block_barrier()
declare i32 @host_add_shared(i32, i32)
declare i64 @host_aligned(i64, i32)
declare i32 @host_mad_f16(i32, i32, i32)
declare i32 @host_mad_bf16(i32, i32, i32)
declare i32 @host_shared_pool()
declare void @host_store_shared(i32, i32)
declare i32 @host_load_shared(i32)
declare i32 @host_sum_shared_quad(i32)
declare float @llvm.fma.f32(float, float, float)
declare double @llvm.fma.f64(double, double, double)
@threadIdx = external global i32
@blockIdx = external global i32
@blockDim = external global i32
@gridDim = external global i32
"""
_INDICES = {"tid": "threadIdx", "ctaid": "blockIdx", "ntid": "blockDim", "nctaid": "gridDim"}
_ASM = re.compile(
    r'call (?P<type>.+?) asm (?:sideeffect)? "(?P<ptx>[^"]*)", "[^"]*"\((?P<arguments>.*)\)( convergent)?$',
    re.M,
)


def _address(size_bytes, offset=0):
    """IR that checks the alignment of the first argument plus `offset`, and leaves that pointer in %p."""
    return f"""%sum = add i64 %a0, {offset}
        %address = call i64 @host_aligned(i64 %sum, i32 {size_bytes})
        %p = inttoptr i64 %address to ptr
    """


def _load_floats(match):
    size_bytes = 4 * int(match["width"] or 1)
    return _address(size_bytes, match["offset"] or 0) + "%r = load TYPE, ptr %p"


_STORE_QUAD = _address(16) + "\n".join(
    f"%p{i} = getelementptr float, ptr %p, i32 {i}\n store float %a{i + 1}, ptr %p{i}" for i in range(4)
)
_MAD_EITHER = """%taken = icmp ne i32 %a0, 0
    %first = call float @llvm.fma.f32(float %a1, float %a2, float %a3)
    %second = call float @llvm.fma.f32(float %a2, float %a4, float %a1)
    %r = select i1 %taken, float %first, float %second"""

# By a pattern for the start of the PTX: a function to call with the same arguments, or IR from %a0... to %r.
EMULATIONS = {
    r"mov.u64 \$0, %clock64;": "@host_clock",
    r"mov.u64 \$0, %globaltimer;": "@host_timer",
    r"mov.u32 \$0, %smid;": "@host_sm",
    r"activemask.b32": "%r = call i32 @host_active_mask(i32 SITE)",
    r"bar.warp.sync 0xffffffff;": "@host_converge",
    r".pragma \S+ sub.s32 \$0, \$1, 1;": "%r = sub i32 %a0, 1",
    r"bar.sync 0;": "@host_block_barrier",
    r"atom.shared.add.u32 \$0, \[\$1\], \$2;": "@host_add_shared",
    r"fma.rn.f32 \$0, \$1, \$2, \$3;": "@llvm.fma.f32",
    r"fma.rn.f64 \$0, \$1, \$2, \$3;": "@llvm.fma.f64",
    r"fma.rn.f16x2 \$0, \$1, \$2, \$3;": "@host_mad_f16",
    r"fma.rn.bf16x2 \$0, \$1, \$2, \$3;": "@host_mad_bf16",
    r"mad.lo.s32 \$0, \$1, \$2, \$3;": "%product = mul i32 %a0, %a1\n %r = add i32 %product, %a2",
    r".*@p fma.rn.f32 \$0, \$0, \$3, \$4; @!p fma.rn.f32 \$0, \$3, \$5, \$0;": _MAD_EITHER,
    r"ld.global.\w+.u64 \$0, \[\$1\];": _address(8) + "%r = load i64, ptr %p",
    r"ld.global.\w+(.v(?P<width>\d))?.f32 .*\[\$\d(\+(?P<offset>\d+))?\];": _load_floats,
    r"st.global(.cs)?.v4.f32 \[\$0\], {\$1, \$2, \$3, \$4};": _STORE_QUAD,
    r"{ .shared .align \d+ .b8 pool": "@host_shared_pool",
    r"st.volatile.shared.u32 \[\$0\], \$1;": "@host_store_shared",
    r"ld.volatile.shared.u32 \$0, \[\$1\];": "@host_load_shared",
    r".*ld.volatile.shared.v4.u32 ": "@host_sum_shared_quad",
}


def _types(arguments):
    return [argument.split()[0] for argument in arguments.split(", ") if argument]


def _emulation_body(ptx):
    """The entry of `EMULATIONS` for this PTX, as text."""
    for pattern, body in EMULATIONS.items():
        if match := re.match(pattern, ptx):
            return body(match) if callable(body) else body
    raise NotImplementedError(f"the PTX {ptx!r} has no host emulation; add one to retarget.EMULATIONS")


def _emulation(name, ptx, returned, types):
    """The IR of a function `name` that does what this PTX does."""
    parameters = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(types))
    body = _emulation_body(ptx)
    if body.startswith("@"):
        call = f"call TYPE {body}({parameters})"
        body = call if returned == "void" else f"%r = {call}"
    body = body.replace("TYPE", returned).replace("SITE", name.removeprefix("@ptx"))
    end = "ret void" if returned == "void" else f"ret {returned} %r"
    return f"define internal {returned} {name}({parameters}) alwaysinline {{\n{body}\n{end}\n}}"


def _special_register(match):
    """The IR of a function that reads an index or a size of the grid, which has only the x axis."""
    register, axis = match.groups()
    if axis == "x":
        value = f"load i32, ptr @{_INDICES[register]}"
    elif register in ("ntid", "nctaid"):
        value = "add i32 0, 1"
    else:
        value = "add i32 0, 0"
    return f'define internal i32 @"host.{register}.{axis}"() {{\n%r = {value}\nret i32 %r\n}}'


def _for_host(text, sites):
    """Rewrite a module's IR so that it holds nothing of the GPU's. `sites` numbers the emulations."""
    names = {}
    definitions = []

    def call_emulation(match):
        # Each `activemask` is a place of its own in the code. The other emulations are shared.
        ptx = match["ptx"]
        key = (ptx, match.start()) if ptx.startswith("activemask") else ptx
        if key not in names:
            names[key] = f"@ptx{next(sites)}"
            definitions.append(_emulation(names[key], ptx, match["type"], _types(match["arguments"])))
        return f"call {match['type']} {names[key]}({match['arguments']})"

    text = _ASM.sub(call_emulation, text).replace("llvm.nvvm.read.ptx.sreg", "host")
    assert " asm " not in text, "a call of inline PTX has a form that `_ASM` does not match"
    text = re.sub(r'^declare i32 @"host\.(\w+)\.(\w)"\(\)', _special_register, text, flags=re.M)
    text = re.sub(r'^(target |!nvvm|@"llvm.used").*', "", text, flags=re.M)
    return "\n".join([text, _RUNTIME, *definitions])


def _entry(text):
    """The IR of `host_thread`, which takes the driver's array of pointers to the arguments."""
    symbol, parameters = re.search(r'^define void (@"[^"]+")\((.*?)\)', text, re.M).groups()
    types = _types(parameters)
    loads = "".join(
        f"%at{i} = getelementptr ptr, ptr %all, i32 {i}\n%p{i} = load ptr, ptr %at{i}\n"
        f"%v{i} = load {kind}, ptr %p{i}\n"
        for i, kind in enumerate(types)
    )
    values = ", ".join(f"{kind} %v{i}" for i, kind in enumerate(types))
    return f"\ndefine void @host_thread(ptr %all) {{\n{loads}call void {symbol}({values})\nret void\n}}"


def host_object(function, signature):
    """Compile a numba kernel for this CPU, and return the object file's bytes."""
    compilers.numba_cuda()
    from numba.cuda.cudadrv import nvvm

    with patch.object(nvvm, "compile_ir", return_value=b"") as compile_ir:
        compilers.compile_numba(function, signature, Target(90), "ptx")
    kernel, *helpers = compile_ir.call_args.args[0]
    sites = count()
    module = llvm.parse_assembly(_for_host(kernel, sites) + _entry(kernel))
    for helper in helpers:
        module.link_in(llvm.parse_assembly(_for_host(helper, sites)))
    for defined in module.functions:
        if not defined.is_declaration and defined.name != "host_thread":
            defined.linkage = "internal"
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(features=features, opt=1, reloc="pic", codemodel="default")
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
