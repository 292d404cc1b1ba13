#include <common.cuh>

enum Space { in_shared, in_global };

// Groups of `sharers` threads add to one word. The compiler would merge a warp's adds if it could see that they share,
// and would turn them into reductions if what they return were not used.
// In global memory each word has a line of its own, or adds to different words would wait for each other too.
template <Space SPACE, int ADDS, int LINE_WORDS>
__global__ void atomics(u32* totals, u32* seen, u32 sharers, int32 iterations, u64* timestamps) {
  const u32 pool = shared_pool(), v = 1 + threadIdx.x % 3;
  if (SPACE == in_shared) store_shared(pool + 4 * threadIdx.x, 0), block_barrier();
  const u32 word = (SPACE == in_shared ? threadIdx.x : thread_index()) / sharers;
  u32 sum = 0;
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    u32 before[ADDS];
    UNROLLED for (int i = 0; i < ADDS; i++) before[i] = SPACE == in_shared ? add_shared(pool + 4 * word, v) : add_global(totals + LINE_WORDS * word, v);
    UNROLLED for (int i = 0; i < ADDS; i++) sum += before[i];
  }
  seen[thread_index()] = sum;
  if (SPACE == in_shared) block_barrier(), totals[thread_index()] = load_shared(pool + 4 * threadIdx.x);
  timestamp(timestamps, END);
}
