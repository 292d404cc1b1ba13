#include <common.cuh>

// Chase pointers. The last is stored before the closing clock read, which would not otherwise wait for its load.
template <int LOADS> __global__ void chase(u64* position, int32 iterations, u64* timestamps) {
  u64 pointer = *position;
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int load = 0; load < LOADS; load++) pointer = load_pointer(pointer);
  }
  *position = pointer;
  timestamp(timestamps, END);
}

// Chase pointers in shared memory. The nodes hold whole addresses, since indices would add arithmetic to each load.
template <int LOADS> __global__ void chase_shared(u32* position, const u32* next, int32 iterations, u64* timestamps) {
  const u32 pool = shared_pool();
  ROLLED for (u32 node = 0; node < TABLE; node++) store_shared(pool + 4 * node, pool + 4 * next[node]);
  u32 pointer = pool + 4 * *position;
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int load = 0; load < LOADS; load++) pointer = load_shared(pointer);
  }
  *position = (pointer - pool) / 4;
  timestamp(timestamps, END);
}
