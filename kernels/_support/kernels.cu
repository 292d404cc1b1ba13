#include <common.cuh>

// Keep the stream busy for a while. It ends by itself, so nothing queued behind it can deadlock.
template <int = 0> __global__ void blocking(u64 ns) {
  const u64 until = read_timer() + ns;
  while (read_timer() < until) {}
}

// Keep the stream busy until the host sets `flag`, which lies in its own memory. The timeout frees a host that
// waits for work behind this kernel. Without `volatile`, the flag would be read once.
template <int = 0> __global__ void hold(u32* flag, u64 timeout_ns) {
  const volatile u32* is_released = flag;
  const u64 until = read_timer() + timeout_ns;
  while (!*is_released && read_timer() < until) {}
}

// Write a timestamp from each SM, to measure the clock around kernels that are not ours.
template <int = 0> __global__ void timing(u64* timestamps, u32 moment) { timestamp(timestamps, Moment(moment)); }

// Fill `out` with words that look random. Each step maps [0, wrap] one to one, so the words can also be a permutation.
template <int = 0> __global__ void fill(u32* out, u32 count, u32 wrap, u32 odd, u32 shift, u32 kept, u32 set) {
  ROLLED for (u32 i = thread_index(); i < count; i += thread_count()) {
    u32 x = i;
    for (int round = 0; round < 3; round++) x = x * odd & wrap, x ^= x >> shift;
    out[i] = (x & kept) | set;
  }
}

// Point the first word of each 128-byte node at the node that follows it.
template <int = 0> __global__ void link_nodes(u64* nodes, u64 base, const u32* next, u32 count) {
  ROLLED for (u32 i = thread_index(); i < count; i += thread_count()) nodes[16 * u64(i)] = base + 128 * u64(next[i]);
}
