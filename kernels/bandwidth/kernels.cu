#include <common.cuh>

// Read a buffer, tile by tile. A tile gives each thread LOADS vectors, which are all in flight at once.
// Vectors lie `pitch` floats apart, and the tiles go round a buffer of `wrap` + 1 of them.
// Each float takes STEPS FMAs. A sum is stored only if it is at most `limit`, which when timed none is.
// Without that store the compiler would drop the arithmetic.
template <int WIDTH, Policy POLICY, int LOADS, int STEPS>
__global__ void read_tiles(fp32* sums, const fp32* data, u32 tiles, u32 wrap, u32 pitch, fp32 a, fp32 limit, u64* timestamps) {
  fp32 sum[WIDTH] = {};
  const u64 step = u64(blockDim.x) * pitch;
  timestamp(timestamps, BEGIN);
  ROLLED for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const fp32* from = data + (tile & wrap) * (LOADS * step) + threadIdx.x * pitch;
    Floats<WIDTH> v[LOADS];
    UNROLLED for (int i = 0; i < LOADS; i++) v[i] = load_floats<WIDTH, POLICY>(from + i * step);
    UNROLLED for (int i = 0; i < (STEPS - 1) * LOADS * WIDTH; i++) {
      fp32& x = v[i / WIDTH % LOADS].at[i % WIDTH];
      x = mad(x, a, 1.f);
    }
    UNROLLED for (int i = 0; i < LOADS * WIDTH; i++) sum[i % WIDTH] = mad(sum[i % WIDTH], a, v[i / WIDTH].at[i % WIDTH]);
  }
  fp32 total = sum[0];
  UNROLLED for (int i = 1; i < WIDTH; i++) total += sum[i];
  if (total <= limit) sums[thread_index()] = total;
  timestamp(timestamps, END);
}

enum Op { write_only, copy, triad };

// out = a table of values, or x, or x * scale + y.
template <Op OP, int LOADS, Policy POLICY>
__global__ void stream(fp32* out, const fp32* x, const fp32* y, fp32 scale, u32 tiles, u64* timestamps) {
  const u32 step = 4 * blockDim.x;
  timestamp(timestamps, BEGIN);
  ROLLED for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const u64 first = u64(tile) * (LOADS * step) + 4 * threadIdx.x;
    Floats<4> v[LOADS], w[LOADS];
    // Writing repeats the first tile of x, which stays in L1, so that the data is as random as in the others.
    UNROLLED for (int i = 0; i < LOADS; i++)
      v[i] = OP == write_only ? load_floats<4, ca>(x + 4 * threadIdx.x + i * step) : load_floats<4, POLICY>(x + first + i * step);
    if constexpr (OP == triad) {
      UNROLLED for (int i = 0; i < LOADS; i++) w[i] = load_floats<4, POLICY>(y + first + i * step);
      UNROLLED for (int i = 0; i < 4 * LOADS; i++) v[i / 4].at[i % 4] = mad(v[i / 4].at[i % 4], scale, w[i / 4].at[i % 4]);
    }
    UNROLLED for (int i = 0; i < LOADS; i++) store_quad<POLICY>(out + first + i * step, v[i]);
  }
  timestamp(timestamps, END);
}

// The lanes of a warp read WIDTH words each, `pitch` words apart. Every warp stores the same words first.
template <int WIDTH, int LOADS> __global__ void read_shared(u32* sums, u32 pitch, int32 iterations, u64* timestamps) {
  const u32 lane = threadIdx.x % 32, address = shared_pool() + 4 * pitch * lane;
  UNROLLED for (int i = 0; i < WIDTH; i++) store_shared(address + 4 * i, (lane * WIDTH + i + 1) * 0x9E3779B1u);
  u32 sum = 0;
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int i = 0; i < LOADS; i++) sum += WIDTH == 4 ? sum_shared_quad(address) : load_shared(address);
  }
  sums[thread_index()] = sum;
  timestamp(timestamps, END);
}
