// What every family's kernels share. `common.py` has the same for numba.
#pragma once
#include <ptx.cuh>

#define UNROLLED _Pragma("unroll")
// Keeps the compiler from unrolling a loop. The audit counts the work of one iteration as it is written.
#define ROLLED _Pragma("unroll 1")

// How many of a grid's first blocks write timestamps, and the entries in a table of starting values.
constexpr u32 TIMED_BLOCKS = 4096, TABLE = 1024;
enum Moment { BEGIN, END };

DEVICE u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE u32 thread_count() { return gridDim.x * blockDim.x; }
DEVICE u32 rotate(u32 bits) { return bits >> 1 | bits << 31; }

// Record both clocks and the SM. They go straight to memory, or they would hold registers through the timed loop.
DEVICE void timestamp(u64* timestamps, Moment moment) {
  if (threadIdx.x == 0 && blockIdx.x < TIMED_BLOCKS) {
    const u64 cycles = read_clock(), ns = read_timer();
    u64* own = timestamps + 3 * (2 * blockIdx.x + moment);
    own[0] = cycles, own[1] = ns, own[2] = sm_id();
  }
  converge();  // or thread 0 might go through the timed loop apart from its warp
}

// A step is x * a + 1. The constant fits in the instruction. A third register would share a bank with one of
// the other two, which from sm_90 on costs a cycle whenever the scheduler changes warp.
template <typename T> DEVICE T one() { return 1; }
template <> DEVICE fp16 one() { return {0x3C003C00}; }
template <> DEVICE bf16 one() { return {0x3F803F80}; }

// N independent values in registers.
template <typename T, int N> struct Chains {
  T at[N];

  // Start from a table of TABLE values in memory. The compiler could fold a chain that started from a constant.
  DEVICE Chains(const T* starts, int first = 0) {
    UNROLLED for (int c = 0; c < N; c++) at[c] = starts[(thread_index() + first + c) % TABLE];
  }
  template <int STEPS> DEVICE void advance(T a, T b = one<T>()) {
    UNROLLED for (int i = 0; i < STEPS * N; i++) at[i % N] = mad(at[i % N], a, b);
  }
  // Store every chain, so that each can be checked. The compiler would drop the others as dead code.
  DEVICE void keep(T* out, int first = 0) const {
    UNROLLED for (int c = 0; c < N; c++) out[(first + c) * thread_count() + thread_index()] = at[c];
  }
};
