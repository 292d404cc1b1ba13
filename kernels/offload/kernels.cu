#include <common.cuh>

enum Op { multiply, exclusive_or };

// Update four elements a thread, all loaded before the first is stored. The length is a multiple of a block's share.
template <Op OP> __global__ void update(u32* data, u32 v) {
  u32* own = data + 4 * u64(blockIdx.x) * blockDim.x + threadIdx.x;
  u32 x[4];
  UNROLLED for (int i = 0; i < 4; i++) x[i] = own[i * blockDim.x];
  UNROLLED for (int i = 0; i < 4; i++) own[i * blockDim.x] = OP == multiply ? x[i] * v : x[i] ^ v;
}

// Take four elements a thread through STEPS FMAs, in place.
template <int STEPS> __global__ void heavy(fp32* data, fp32 a) {
  fp32* own = data + 4 * u64(thread_index());
  Floats<4> v = load_floats<4, cg>(own);
  UNROLLED for (int i = 0; i < 4 * STEPS; i++) v.at[i % 4] = mad(v.at[i % 4], a, 1.f);
  store_quad(own, v);
}
