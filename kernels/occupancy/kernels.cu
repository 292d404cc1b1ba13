#include <common.cuh>

// Each warp follows a chase of its own, while every thread keeps LIVE values that the loop never uses.
// They are loaded first and folded in last, starting from the loop's result, so they cannot be summed early.
template <int LIVE> __global__ void walk(u64* positions, const fp32* values, fp32* out, fp32 a, int32 iterations, u64* timestamps) {
  fp32 live[LIVE];
  UNROLLED for (int i = 0; i < LIVE; i++) live[i] = load_floats<1, ca>(values + i).at[0];
  u64 pointer = positions[thread_index() / 32];
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) pointer = load_pointer(pointer);
  positions[thread_index() / 32] = pointer;
  fp32 sum = fp32(u32(pointer) % 128);
  UNROLLED for (int i = 0; i < LIVE; i++) sum = mad(sum, a, live[i]);
  out[thread_index()] = sum;
  timestamp(timestamps, END);
}
