#include <common.cuh>

// A block's threads share its work: each takes a ticket for some iterations, until none is left. With a fixed
// count each, the warps that the scheduler favours would end early, and leave the rest to run alone.
template <int CHAINS, int STEPS>
__global__ void steady(fp32* out, const fp32* starts, fp32 a, u32 tickets, u64* timestamps, int32 iterations) {
  Chains<fp32, CHAINS> x(starts);
  const u32 taken = shared_pool();
  store_shared(taken, 0);
  timestamp(timestamps, BEGIN);
  block_barrier();
  ROLLED while (add_shared(taken, 1) < tickets) {
    ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) x.template advance<STEPS>(a);
  }
  x.keep(out);
  timestamp(timestamps, END);
}

// Each warp follows a chase of its own, while every thread keeps LIVE values that the loop never uses.
// They are loaded first and folded in last, starting from the loop's result, or the compiler would sum them early.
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
