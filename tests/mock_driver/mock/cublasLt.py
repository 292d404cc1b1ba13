"""cuBLASLt's fp8 product, with the rules that its documentation gives."""

import ctypes
from functools import cache
from itertools import count

from tests.mock_driver.mock import Refusal, cublas, driver, put

INVALID_VALUE = 7
TRANSA = 3
FAST_ACCUM = 25
MAX_WORKSPACE = 1
ALGORITHM = 0xA160


class CublasLt:
    def __init__(self):
        self.objects = {}
        self.handles = count(0x7F00_0000_0000, 16)  # too large to survive being passed as a C int

    def _new(self, out, thing):
        handle = next(self.handles)
        self.objects[handle] = thing
        put(out, handle, driver.WORD)

    def _destroy(self, handle):
        del self.objects[handle]

    cublasLtDestroy = cublasLtMatmulDescDestroy = _destroy
    cublasLtMatmulPreferenceDestroy = cublasLtMatrixLayoutDestroy = _destroy

    def cublasLtCreate(self, out):
        self._new(out, {})

    cublasLtMatmulPreferenceCreate = cublasLtCreate

    def cublasLtMatmulDescCreate(self, out, compute: int, scale: int):
        self._new(out, {"types": (compute, scale)})

    def cublasLtMatrixLayoutCreate(self, out, kind: int, rows, columns, leading):
        self._new(out, (kind, rows, columns, leading))

    def cublasLtMatmulDescSetAttribute(self, owner, attribute: int, address, size_bytes):
        if size_bytes != {TRANSA: 4, FAST_ACCUM: 1, MAX_WORKSPACE: 8}[attribute]:
            raise Refusal(INVALID_VALUE, "an attribute of the wrong size")
        self.objects[owner][attribute] = int.from_bytes(ctypes.string_at(address, size_bytes), "little")

    cublasLtMatmulPreferenceSetAttribute = cublasLtMatmulDescSetAttribute

    def cublasLtMatmulAlgoGetHeuristic(
        self, handle, operation, a, b, c, d, preference, most: int, out, found
    ):
        described = self.objects[operation]
        types = [self.objects[layout][0] for layout in (a, b, c, d)]
        if types != [cublas.E4M3] * 2 + [cublas.BF16] * 2 or described["types"] != (68, cublas.F32):
            raise Refusal(cublas.NOT_SUPPORTED, "no such combination of types")
        if described.get(TRANSA) != cublas.TRANSPOSED:
            raise Refusal(cublas.NOT_SUPPORTED, "fp8 needs A transposed")
        ctypes.memset(out, 0, 96 * most)
        put(out, ALGORITHM)
        put(found, driver.instance().card().arch >= 89)
        described[MAX_WORKSPACE] = self.objects[preference][MAX_WORKSPACE]

    def cublasLtMatmul(
        self, handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm,
        workspace, workspace_bytes, stream,
    ):  # fmt: skip
        if ctypes.c_int.from_address(algorithm).value != ALGORITHM or self.objects[handle] != {}:
            raise Refusal(INVALID_VALUE, "an algorithm or a handle that the library did not give")
        if workspace_bytes < self.objects[operation][MAX_WORKSPACE]:
            raise Refusal(INVALID_VALUE, "less workspace than was promised")
        driver.instance().queue.memory.require(workspace, workspace_bytes)
        left, right, out = (
            cublas.matrix_at(address, *self.objects[layout])
            for address, layout in ((a, a_layout), (b, b_layout), (d, d_layout))
        )
        cublas.multiply(stream, "fp8", alpha, left.T, right, beta, out)


instance = cache(CublasLt)
