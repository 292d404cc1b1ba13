"""Libraries that export every function of the real ones, and hand each call to one hook in Python."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.mock_driver.mock import MAX_ARGUMENTS
from tests.mock_driver.mock.cublasLt import CublasLt
from tests.mock_driver.mock.driver import Driver
from tests.mock_driver.native import gxx, library

_PARAMETERS = ", ".join(f"word a{i}" for i in range(MAX_ARGUMENTS))
_HEAD = f"""
#include <dlfcn.h>
#include <string.h>
typedef unsigned long long word;
extern "C" {{ int (*mock_hook)(const char*, word*); }}
#define FORWARD(name) extern "C" int name({_PARAMETERS}) {{ \\
  word all[] = {{{_PARAMETERS.replace("word ", "")}}}; \\
  return mock_hook ? mock_hook(#name, all) : 0; }}
#define ALIAS(name, target) extern "C" int name() __attribute__((alias(#target)));
"""
_LOOK_UP = """
extern "C" int cuGetProcAddress_v2(const char* name, void** found, int, word, int* status) {
  static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *found = dlsym(self, name);
  if (status) *status = !*found;
  return 0;
}
ALIAS(cuGetProcAddress, cuGetProcAddress_v2)

// The compilers look for the driver's cache in a private table, and do without. To others it is unknown.
extern "C" int cuGetExportTable(word, word) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  const bool compiler = strstr(caller.dli_fname, "libnvrtc") || strstr(caller.dli_fname, "libnvJitLink");
  return compiler || !mock_hook ? 801 : mock_hook("cuGetExportTable", nullptr);
}
"""
_NCCL_TEXTS = {"ncclGetErrorString", "ncclGetLastError"}
_NCCL = "\n".join(f'extern "C" const char* {name}() {{ return "an error"; }}' for name in sorted(_NCCL_TEXTS))


def aliases(stem):
    return " ".join(f"ALIAS({stem}_v{version}, {stem})" for version in (1, 2, 3))


def _build(soname, names, more=""):
    """Build a library that forwards these functions, and return its path. `more` is further source."""
    stems = sorted({name.partition("_v")[0] for name in names} - {"cuGetProcAddress", "cuGetExportTable"})
    lines = [f"FORWARD({stem}) {aliases(stem)}" for stem in stems]
    source = "\n".join([_HEAD, *lines, more])
    return library([soname, source], lambda: gxx(source, "-w", f"-Wl,-soname,{soname},--default-symver"))


def _names(pattern, file):
    return [name.decode() for name in re.findall(pattern, file.read_bytes())]


@cache
def libraries():
    """Each library's path, by the module that answers for it."""
    from cuda.bindings import driver

    cupy = Path(find_spec("cupy_backends").origin).parent
    (cublas,) = cupy.glob("cuda/libs/cublas.*.so")
    (nccl,) = cupy.glob("cuda/libs/nccl.*.so")
    soname = f"libcublas.so.{driver.CUDA_VERSION // 1000}"
    functions = [name for name in dir(driver) + dir(Driver) if re.match("cu[A-Z]", name)]
    return {
        "driver": _build("libcuda.so.1", functions, _LOOK_UP),
        "nvml": _build(
            "libnvidia-ml.so.1", _names(rb'FunctionPointer\("(\w+)"', Path(find_spec("pynvml").origin))
        ),
        "cublas": _build(soname, _names(rb"[\0_](cublas[A-Z]\w+)(?=\0)", cublas)),
        "nccl": _build("libnccl.so.2", {*_names(rb"\0(nccl[A-Z]\w+)(?=\0)", nccl)} - _NCCL_TEXTS, _NCCL),
        "cublasLt": _build(
            soname.replace(".so", "Lt.so"), [n for n in dir(CublasLt) if n.startswith("cublasLt")]
        ),
    }
