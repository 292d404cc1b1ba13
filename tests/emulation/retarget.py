"""A numba.cuda kernel for the CPU: the LLVM IR that numba hands to NVVM, with twins in place of its PTX."""

import re
from itertools import count
from unittest.mock import patch

import llvmlite.binding as llvm

from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.kernel import Target

_RUNTIME = """
declare i64 @twin_clock()
declare i64 @twin_timer()
declare i32 @twin_sm()
declare i32 @twin_active_mask(i32)
declare void @twin_converge()
declare void @twin_block_barrier()
declare i32 @twin_add_shared(i32, i32)
declare i64 @twin_aligned(i64, i32)
declare i32 @twin_mad_f16(i32, i32, i32)
declare i32 @twin_mad_bf16(i32, i32, i32)
declare i32 @twin_shared_pool()
declare void @twin_store_shared(i32, i32)
declare i32 @twin_load_shared(i32)
declare i32 @twin_sum_shared_quad(i32)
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
    return f"""%sum = add i64 %a0, {offset}
        %address = call i64 @twin_aligned(i64 %sum, i32 {size_bytes})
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
TWINS = {
    r"mov.u64 \$0, %clock64;": "@twin_clock",
    r"mov.u64 \$0, %globaltimer;": "@twin_timer",
    r"mov.u32 \$0, %smid;": "@twin_sm",
    r"activemask.b32": "%r = call i32 @twin_active_mask(i32 SITE)",
    r"bar.warp.sync 0xffffffff;": "@twin_converge",
    r".pragma \S+ sub.s32 \$0, \$1, 1;": "%r = sub i32 %a0, 1",
    r"bar.sync 0;": "@twin_block_barrier",
    r"atom.shared.add.u32 \$0, \[\$1\], \$2;": "@twin_add_shared",
    r"fma.rn.f32 \$0, \$1, \$2, \$3;": "@llvm.fma.f32",
    r"fma.rn.f64 \$0, \$1, \$2, \$3;": "@llvm.fma.f64",
    r"fma.rn.f16x2 \$0, \$1, \$2, \$3;": "@twin_mad_f16",
    r"fma.rn.bf16x2 \$0, \$1, \$2, \$3;": "@twin_mad_bf16",
    r"mad.lo.s32 \$0, \$1, \$2, \$3;": "%product = mul i32 %a0, %a1\n %r = add i32 %product, %a2",
    r".*@p fma.rn.f32 \$0, \$0, \$3, \$4; @!p fma.rn.f32 \$0, \$3, \$5, \$0;": _MAD_EITHER,
    r"ld.global.\w+.u64 \$0, \[\$1\];": _address(8) + "%r = load i64, ptr %p",
    r"ld.global.\w+(.v(?P<width>\d))?.f32 .*\[\$\d(\+(?P<offset>\d+))?\];": _load_floats,
    r"st.global(.cs)?.v4.f32 \[\$0\], {\$1, \$2, \$3, \$4};": _STORE_QUAD,
    r"{ .shared .align \d+ .b8 pool": "@twin_shared_pool",
    r"st.volatile.shared.u32 \[\$0\], \$1;": "@twin_store_shared",
    r"ld.volatile.shared.u32 \$0, \[\$1\];": "@twin_load_shared",
    r".*ld.volatile.shared.v4.u32 ": "@twin_sum_shared_quad",
}


def _types(arguments):
    return [argument.split()[0] for argument in arguments.split(", ") if argument]


def _twin(name, ptx, returned, types):
    found = next(((match, body) for key, body in TWINS.items() if (match := re.match(key, ptx))), None)
    if not found:
        raise NotImplementedError(f"the PTX {ptx!r} has no host twin; add one to retarget.TWINS")
    match, body = found
    parameters = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(types))
    body = body(match) if callable(body) else body
    if body.startswith("@"):
        body = f"{'' if returned == 'void' else '%r = '}call TYPE {body}({parameters})"
    body = body.replace("TYPE", returned).replace("SITE", name.removeprefix("@ptx"))
    end = "ret void" if returned == "void" else f"ret {returned} %r"
    return f"define internal {returned} {name}({parameters}) alwaysinline {{\n{body}\n{end}\n}}"


def _special_register(match):
    register, axis = match.groups()
    value = f"load i32, ptr @{_INDICES[register]}" if axis == "x" else f"add i32 0, {int(register[0] == 'n')}"
    return f'define internal i32 @"host.{register}.{axis}"() {{\n%r = {value}\nret i32 %r\n}}'


def _for_host(text, sites):
    twins = {}

    def call_twin(match):
        # Each `activemask` is a place of its own in the code. The other twins are shared.
        key = match["ptx"], match["ptx"].startswith("activemask") and match.start()
        if key not in twins:
            name = f"@ptx{next(sites)}"
            twins[key] = name, _twin(name, match["ptx"], match["type"], _types(match["arguments"]))
        return f"call {match['type']} {twins[key][0]}({match['arguments']})"

    text = _ASM.sub(call_twin, text).replace("llvm.nvvm.read.ptx.sreg", "host")
    assert " asm " not in text, "a call of inline PTX has a form that `_ASM` does not match"
    text = re.sub(r'^declare i32 @"host\.(\w+)\.(\w)"\(\)', _special_register, text, flags=re.M)
    text = re.sub(r'^(target |!nvvm|@"llvm.used").*', "", text, flags=re.M)
    return "\n".join([text, _RUNTIME, *(definition for _, definition in twins.values())])


def _entry(text):
    """`twin_thread`, which takes the driver's array of pointers to the arguments."""
    symbol, parameters = re.search(r'^define void (@"[^"]+")\((.*?)\)', text, re.M).groups()
    types = _types(parameters)
    loads = "".join(
        f"%at{i} = getelementptr ptr, ptr %all, i32 {i}\n%p{i} = load ptr, ptr %at{i}\n"
        f"%v{i} = load {kind}, ptr %p{i}\n"
        for i, kind in enumerate(types)
    )
    values = ", ".join(f"{kind} %v{i}" for i, kind in enumerate(types))
    return f"\ndefine void @twin_thread(ptr %all) {{\n{loads}call void {symbol}({values})\nret void\n}}"


def host_object(function, signature):
    """An object file."""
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
        if not defined.is_declaration and defined.name != "twin_thread":
            defined.linkage = "internal"
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(features=features, opt=1, reloc="pic", codemodel="default")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
