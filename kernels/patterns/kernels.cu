#include <common.cuh>

// Each thread takes 16 bytes or more, as in any tuned elementwise kernel.
enum Pass { multiply, add, compare, narrow, fused };

template <Pass PASS> DEVICE fp32 apply(fp32 x) {
  return PASS == multiply ? x * 10 : PASS == add ? x + 10 : PASS == compare ? fp32(x > 0) : PASS == fused ? x * 10 + 10 : x;
}

// One pass from floats to floats.
template <Pass PASS> __global__ void to_floats(fp32* out, const fp32* x, u64* timestamps) {
  timestamp(timestamps, BEGIN);
  Floats<4> v = load_floats<4, cg>(x + 4 * u64(thread_index()));
  UNROLLED for (int i = 0; i < 4; i++) v.at[i] = apply<PASS>(v.at[i]);
  store_quad(out + 4 * u64(thread_index()), v);
  timestamp(timestamps, END);
}

// One pass from floats to a byte each, which is 1 where the result is positive.
template <Pass PASS> __global__ void to_mask(u32* mask, const fp32* x, u64* timestamps) {
  timestamp(timestamps, BEGIN);
  const Floats<4> v = load_floats<4, cg>(x + 4 * u64(thread_index()));
  u32 bytes = 0;
  UNROLLED for (int i = 0; i < 4; i++) bytes |= u32(apply<PASS>(v.at[i]) > 0) << 8 * i;
  mask[thread_index()] = bytes;
  timestamp(timestamps, END);
}

// Set `found` if any byte is set. Every thread that finds one stores the same value, so no atomic is needed.
template <int = 0> __global__ void any_set(u32* found, const u64* mask, u64* timestamps) {
  timestamp(timestamps, BEGIN);
  u64 bytes = 0;
  UNROLLED for (int i = 0; i < 4; i++) bytes |= mask[(4 * u64(blockIdx.x) + i) * blockDim.x + threadIdx.x];
  if (bytes) *found = 1;
  timestamp(timestamps, END);
}

enum Direction { gather, scatter };

// Gather or scatter four elements a thread, with all their loads in flight before the first store.
template <Direction DIRECTION> __global__ void permute(u32* out, const u32* x, const u32* index, u64* timestamps) {
  timestamp(timestamps, BEGIN);
  const u32 first = 4 * blockIdx.x * blockDim.x + threadIdx.x;
  u32 other[4], value[4];
  UNROLLED for (int i = 0; i < 4; i++) other[i] = index[first + i * blockDim.x];
  UNROLLED for (int i = 0; i < 4; i++) value[i] = x[DIRECTION == gather ? other[i] : first + i * blockDim.x];
  UNROLLED for (int i = 0; i < 4; i++) out[DIRECTION == gather ? first + i * blockDim.x : other[i]] = value[i];
  timestamp(timestamps, END);
}
