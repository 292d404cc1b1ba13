#include <common.cuh>

// Independent sums of products of the same operands, all in registers.
template <typename T, int CHAINS, int STEPS>
__global__ void products(u32* out, const u32* operands, int32 iterations, u64* timestamps) {
  const Chains<u32, 4> a(operands);
  const Chains<u32, 2> b(operands + TABLE);
  Chains<u32, 4 * CHAINS> sums(operands + 2 * TABLE);
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int i = 0; i < STEPS * CHAINS; i++) mma(T{}, sums.at + i % CHAINS * 4, a.at, b.at);
  }
  sums.keep(out);
  timestamp(timestamps, END);
}
