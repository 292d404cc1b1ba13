#include <common.cuh>

template <typename T> struct WordOf { using type = u32; };
template <> struct WordOf<fp64> { using type = fp64; };

// Independent sums of products of the same operands, all in registers. `operands` is A, B and the first sums.
template <typename T, int CHAINS, int STEPS, typename Word = typename WordOf<T>::type>
__global__ void products(Word* out, const Word* operands, int32 iterations, u64* timestamps) {
  const Chains<Word, 4> a(operands);
  const Chains<Word, 2> b(operands + TABLE);
  Chains<Word, 4 * CHAINS> sums(operands + 2 * TABLE);
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int i = 0; i < STEPS * CHAINS; i++) mma(T{}, sums.at + i % CHAINS * 4, a.at, b.at);
  }
  sums.keep(out);
  timestamp(timestamps, END);
}

// A tile's row has 128 bytes, of which a product takes 32. So four products in turn get different operands.
constexpr u32 SLICES = 4, A_WORDS = 64 * 32, TILE_WORDS = A_WORDS + 256 * 32;

// The sums begin again this often. Grown past 14 bits, fp8's would no longer change, and draw less power.
constexpr u32 RESTART = 16;

// Describe a tile to `wgmma`: its address and two strides, in units of 16 bytes, and the swizzle of 128 bytes.
// With that swizzle the first stride is unused, and the second is that of a group of 8 rows.
DEVICE u64 descriptor(u32 address) { return (address & 0x3FFFF) / 16 | 1ull << 16 | 1024ull / 16 << 32 | 1ull << 62; }

// Pin every value, by index. NVRTC does not unroll a range-based loop, and ptxas would then serialize the products.
template <int N> DEVICE void pin_all(Chains<u32, N>& values) {
  UNROLLED for (int i = 0; i < N; i++) pin(values.at[i]);
}

// Sums of products by warpgroups. A larger block would leave too few registers, and ptxas would then serialize them.
template <typename T, Source A, int STEPS>
__global__ __launch_bounds__(256) void warpgroup_products(u32* out, const u32* operands, int32 iterations, u64* timestamps) {
  const u32 tiles = shared_tiles<TILE_WORDS>();
  ROLLED for (u32 i = threadIdx.x; i < TILE_WORDS; i += blockDim.x) store_shared(tiles + 4 * i, operands[i]);
  publish_shared();
  block_barrier();
  const u64 a_tile = descriptor(tiles), b_tile = descriptor(tiles + 4 * A_WORDS);
  Chains<u32, 4 * SLICES> a(operands);
  Chains<u32, 128> sums(operands + TILE_WORDS);
  timestamp(timestamps, BEGIN);
  if constexpr (A == from_registers) pin_all(a);
  pin_all(sums);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    wgmma_begin();
    UNROLLED for (int i = 0; i < STEPS; i++) {
      const int slice = i % SLICES;
      const u32 keep = i || iteration % RESTART != RESTART - 1;
      wgmma<A>(T{}, sums.at, a.at + 4 * slice, a_tile + 2 * slice, b_tile + 2 * slice, keep);
    }
    wgmma_commit();
    wgmma_wait<1>();  // for the iteration before, so that the tensor cores never run dry
  }
  wgmma_wait<0>();
  pin_all(sums);
  sums.keep(out);
  timestamp(timestamps, END);
}
