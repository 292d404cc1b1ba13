#include <common.cuh>

// Paths that differed only in a constant would be merged into one body. A loop of its own keeps each apart.
#define PATH(p)                                                                             \
  case p:                                                                                   \
    mask = active_mask();                                                                   \
    ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) x.template advance<STEPS>(a, (p) + 1.f); \
    break;
#define FOUR_PATHS(p) PATH(p) PATH(p + 1) PATH(p + 2) PATH(p + 3)
#define SIXTEEN_PATHS(p) FOUR_PATHS(p) FOUR_PATHS(p + 4) FOUR_PATHS(p + 8) FOUR_PATHS(p + 12)

// Each thread takes one of 32 paths of equal work, and reports which lanes were active with it.
template <int CHAINS, int STEPS>
__global__ void paths(fp32* out, const fp32* starts, fp32 a, int32 iterations, u64* timestamps, const u32* path, u32* masks) {
  Chains<fp32, CHAINS> x(starts);
  u32 mask = 0;
  timestamp(timestamps, BEGIN);
  switch (path[thread_index()]) { SIXTEEN_PATHS(0) SIXTEEN_PATHS(16) }
  converge();
  x.keep(out);
  masks[thread_index()] = mask;
  timestamp(timestamps, END);
}

// Add or subtract b, by a condition for each step. The conditions rotate, or the compiler would hoist them.
template <int STEPS>
__global__ void select_sum(fp32* out, const fp32* starts, fp32 b, int32 iterations, u64* timestamps, const u32* conditions, u32* masks) {
  Chains<fp32, 1> x(starts);
  u32 bits = conditions[thread_index()];
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int i = 0; i < STEPS; i++) x.at[0] = bits >> i & 1 ? x.at[0] + b : x.at[0] - b;
    bits = rotate(bits);
  }
  masks[thread_index()] = active_mask();
  x.keep(out);
  timestamp(timestamps, END);
}

enum Form { predicated, branched };

// An if-else with 2 x STEPS FMAs in each body. The bodies differ in form, or the compiler would merge them.
template <Form FORM, int STEPS>
__global__ void arms(fp32* out, const fp32* starts, fp32 a, int32 iterations, u64* timestamps, const u32* conditions) {
  Chains<fp32, 2> x(starts);
  u32 bits = conditions[thread_index()];
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    if constexpr (FORM == predicated) {
      UNROLLED for (int i = 0; i < 2 * STEPS; i++) x.at[i % 2] = mad_either(bits & 1, x.at[i % 2], a, 1, 3);
    } else if (bits & 1) {
      x.template advance<STEPS>(a);
    } else {
      UNROLLED for (int i = 0; i < 2 * STEPS; i++) x.at[i % 2] = mad(a, 3.f, x.at[i % 2]);
    }
    bits = rotate(bits);
  }
  x.keep(out);
  timestamp(timestamps, END);
}

// Loops whose iteration count differs by lane.
// In each round a warp takes the next 32 counts of the table, so that all warps get the same work in the end.
template <int CHAINS, int STEPS>
__global__ void loops(fp32* out, const fp32* starts, fp32 a, int32 rounds, u64* timestamps, const int32* counts) {
  Chains<fp32, CHAINS> x(starts);
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 round = 0; round < rounds; round++) {
    const int32 count = counts[(thread_index() + 32 * round) % TABLE];
    ROLLED for (int32 iteration = 0; iteration < count; iteration++) x.template advance<STEPS>(a);
    converge();
  }
  x.keep(out);
  timestamp(timestamps, END);
}
