#include <common.cuh>

constexpr u32 TILE_QUADS = 4, TILES_PER_LOOK = 8;

// One thread of block 0 chases pointers, and then sets `ended` to `turn`, the number of this launch. Until then the
// other blocks read DRAM, and count their tiles. They poll `ended` only now and then, or they would swamp one slice of L2.
// Each goes round tiles of its own. On a shared cycle, one that caught another up would hit in L2 and stay with it.
template <int LOADS>
__global__ void chase_under_load(u64* position, volatile u32* ended, u32 turn, const fp32* data, u32 slice_tiles,
                                 u32* tiles_read, fp32* sums, int32 iterations, u64* timestamps) {
  timestamp(timestamps, BEGIN);
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    u64 pointer = *position;
    ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
      UNROLLED for (int load = 0; load < LOADS; load++) pointer = load_pointer(pointer);
    }
    *position = pointer, *ended = turn;
  } else if (blockIdx.x) {
    u32 tiles = 0, in_slice = 0;
    fp32 sum = 0;
    do {
      ROLLED for (u32 left = TILES_PER_LOOK; left; left--, tiles++) {
        const u32 tile = (blockIdx.x - 1) * slice_tiles + in_slice;
        in_slice = in_slice + 1 < slice_tiles ? in_slice + 1 : 0;
        Floats<4> v[TILE_QUADS];
        UNROLLED for (u32 i = 0; i < TILE_QUADS; i++) v[i] = load_floats<4, cg>(data + 4 * ((u64(tile) * TILE_QUADS + i) * blockDim.x + threadIdx.x));
        UNROLLED for (u32 i = 0; i < 4 * TILE_QUADS; i++) sum += v[i / 4].at[i % 4];
      }
    } while (*ended != turn && tiles < 1 << 20);  // the limit is for a GPU that does not run block 0 meanwhile
    tiles_read[thread_index()] = tiles, sums[thread_index()] = sum;
  }
  timestamp(timestamps, END);
}

// Point each of these words at the next.
template <int = 0> __global__ void link_apart(u64* nodes, u64 base, const u64* words, u32 count) {
  ROLLED for (u32 i = thread_index(); i < count; i += thread_count()) nodes[words[i]] = base + 8 * words[(i + 1) % count];
}

enum Way { plain, async, bulk };
constexpr u32 THREADS = 256, TILE_BYTES = 16 * TILE_QUADS * THREADS;

// Tiles go round a buffer of `wrap` + 1 of them, into shared memory. Each thread then adds up `words` of each that
// another warp has fetched: one when timed, and all of its share when verified.
template <Way WAY>
__global__ void to_shared(u32* sums, const fp32* data, u32 tiles, u32 wrap, u32 words, u64* timestamps) {
  const u32 stage = shared_tiles<TILE_BYTES / 4 + 2>(), barrier = stage + TILE_BYTES;
  if constexpr (WAY == bulk) {
    if (threadIdx.x == 0) begin_bulk(barrier);
    block_barrier();
  }
  u32 sum = 0, phase = 0;
  timestamp(timestamps, BEGIN);
  ROLLED for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x, phase ^= 1) {
    const fp32* from = data + u64(tile & wrap) * (TILE_BYTES / 4);
    if constexpr (WAY == bulk) {
      if (threadIdx.x == 0) copy_bulk(stage, from, TILE_BYTES, barrier);
      wait_bulk(barrier, phase);
    } else if constexpr (WAY == async) {
      UNROLLED for (u32 i = threadIdx.x, n = 0; n < TILE_QUADS; n++, i += THREADS) copy_async(stage + 16 * i, from + 4 * i);
      wait_async(), block_barrier();
    } else {
      Floats<4> v[TILE_QUADS];
      UNROLLED for (u32 n = 0; n < TILE_QUADS; n++) v[n] = load_floats<4, cg>(from + 4 * (threadIdx.x + n * THREADS));
      UNROLLED for (u32 n = 0; n < TILE_QUADS; n++) store_shared_quad(stage + 16 * (threadIdx.x + n * THREADS), v[n]);
      block_barrier();
    }
    ROLLED for (u32 word = 0; word < words; word++) sum += load_shared(stage + 4 * (word * THREADS + THREADS - 1 - threadIdx.x));
    block_barrier();
  }
  sums[thread_index()] = sum;
  timestamp(timestamps, END);
}
