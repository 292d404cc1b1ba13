// All of our inline PTX. `ptx.py` has the same for numba, and the tests emulate each on the host.
#pragma once

using fp32 = float;
using fp64 = double;
using int32 = int;
using u32 = unsigned int;
using u64 = unsigned long long;
struct fp16 { u32 pair; };
struct bf16 { u32 pair; };
struct tf32 {};
struct int8 {};
struct fp8 {};  // e4m3
struct fp4 {};  // e2m1, with a scale for each 16
template <int N> struct Floats { fp32 at[N]; };

enum Policy { ca, cg, cs };  // keep in L1 and L2, in L2 alone, or evict first
enum Source { from_shared, from_registers };  // of a warpgroup's A

#define DEVICE __device__ __forceinline__

DEVICE u64 read_clock() { u64 v; asm volatile("mov.u64 %0, %%clock64;" : "=l"(v) :: "memory"); return v; }
DEVICE u64 read_timer() { u64 v; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(v) :: "memory"); return v; }
DEVICE u32 sm_id() { u32 v; asm volatile("mov.u32 %0, %%smid;" : "=r"(v)); return v; }
DEVICE u32 active_mask() { u32 v; asm volatile("activemask.b32 %0;" : "=r"(v)); return v; }
DEVICE void converge() { __syncwarp(); }
DEVICE void block_barrier() { __syncthreads(); }

// x * a + b, in one instruction.
DEVICE fp32 mad(fp32 x, fp32 a, fp32 b) { return fmaf(x, a, b); }
DEVICE fp64 mad(fp64 x, fp64 a, fp64 b) { return fma(x, a, b); }
DEVICE fp16 mad(fp16 x, fp16 a, fp16 b) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x.pair) : "r"(a.pair), "r"(b.pair));
  return x;
}
DEVICE bf16 mad(bf16 x, bf16 a, bf16 b) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(x.pair) : "r"(a.pair), "r"(b.pair));
  return x;
}
// Written in PTX, since in plain C the compiler spends many seconds trying to fold a long chain of these.
DEVICE int32 mad(int32 x, int32 a, int32 b) {
  asm("mad.lo.s32 %0, %0, %1, %2;" : "+r"(x) : "r"(a), "r"(b));
  return x;
}

// x * a + b if `taken`, else x + a * c: both under a predicate, at a length where the compiler would branch.
DEVICE fp32 mad_either(u32 taken, fp32 x, fp32 a, fp32 b, fp32 c) {
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p fma.rn.f32 %0, %0, %2, %3; @!p fma.rn.f32 %0, %2, %4, %0; }"
      : "+f"(x) : "r"(taken), "f"(a), "f"(b), "f"(c));
  return x;
}

// Load the pointer at an address. In plain C this would be a generic LD, which first works out the address space.
DEVICE u64 load_pointer(u64 address) {
  asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(address) :: "memory");
  return address;
}

// A load that is neither dropped nor moved out of its loop. There is no 12-byte load.
#define LOAD_FLOATS(policy)                                                                            \
  if constexpr (N == 4) {                                                                              \
    asm volatile("ld.global." policy ".v4.f32 {%0, %1, %2, %3}, [%4];"                                 \
                 : "=f"(v.at[0]), "=f"(v.at[1]), "=f"(v.at[2]), "=f"(v.at[3]) : "l"(from));            \
  } else if constexpr (N == 2) {                                                                       \
    asm volatile("ld.global." policy ".v2.f32 {%0, %1}, [%2];" : "=f"(v.at[0]), "=f"(v.at[1]) : "l"(from)); \
  } else {                                                                                             \
    for (int i = 0; i < N; i++) asm volatile("ld.global." policy ".f32 %0, [%1];" : "=f"(v.at[i]) : "l"(from + i)); \
  }
template <int N, Policy POLICY> DEVICE Floats<N> load_floats(const fp32* from) {
  Floats<N> v;
  if constexpr (POLICY == ca) { LOAD_FLOATS("ca") } else if constexpr (POLICY == cg) { LOAD_FLOATS("cg") } else { LOAD_FLOATS("cs") }
  return v;
}

#define STORE_QUAD(policy)                                                                             \
  asm volatile("st.global" policy ".v4.f32 [%0], {%1, %2, %3, %4};"                                    \
               :: "l"(to), "f"(v.at[0]), "f"(v.at[1]), "f"(v.at[2]), "f"(v.at[3]) : "memory");
template <Policy POLICY = cg> DEVICE void store_quad(fp32* to, Floats<4> v) {
  if constexpr (POLICY == cs) { STORE_QUAD(".cs") } else { STORE_QUAD("") }
}

// The address of 4 KiB of shared memory, and volatile accesses to it.
DEVICE u32 shared_pool() {
  u32 address;
  asm volatile("{ .shared .align 128 .b8 pool[4096]; mov.u32 %0, pool; }" : "=r"(address));
  return address;
}
DEVICE void store_shared(u32 address, u32 v) {
  asm volatile("st.volatile.shared.u32 [%0], %1;" :: "r"(address), "r"(v) : "memory");
}
DEVICE u32 load_shared(u32 address) {
  u32 v;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(v) : "r"(address) : "memory");
  return v;
}
// Add atomically, and return what was there before.
DEVICE u32 add_shared(u32 address, u32 v) {
  asm volatile("atom.shared.add.u32 %0, [%1], %0;" : "+r"(v) : "r"(address) : "memory");
  return v;
}
DEVICE u32 sum_shared_quad(u32 address) {
  u32 x, y, z, w;
  asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(address) : "memory");
  return x + y + z + w;
}

// A warp adds the product of a 16 x 8-word and an 8-word x 8 matrix to its 16 x 8 sums, of a word each.
// A word has 32 bits, or for fp64 64. A scale of 0x38 is 1.
#define MMA(form, kind, ...)                                                                           \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}" __VA_ARGS__ ";" \
               : "+" kind(d[0]), "+" kind(d[1]), "+" kind(d[2]), "+" kind(d[3])                        \
               : kind(a[0]), kind(a[1]), kind(a[2]), kind(a[3]), kind(b[0]), kind(b[1]), "r"(0x38383838))
DEVICE void mma(bf16, u32* d, const u32* a, const u32* b) { MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "r"); }
DEVICE void mma(tf32, u32* d, const u32* a, const u32* b) { MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "r"); }
DEVICE void mma(fp8, u32* d, const u32* a, const u32* b) { MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "r"); }
DEVICE void mma(fp4, u32* d, const u32* a, const u32* b) {
  MMA("m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", "r",
      ", {%10}, {0, 0}, {%10}, {0, 0}");
}
#if __CUDA_ARCH__ >= 900  // where the smaller m8n8k4 gives only half of the peak
DEVICE void mma(fp64, fp64* d, const fp64* a, const fp64* b) { MMA("m16n8k8.row.col.f64.f64.f64.f64", "d"); }
#else
DEVICE void mma(fp64, fp64* d, const fp64* a, const fp64* b) {
  for (int i = 0; i < 4; i++)
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
}
#endif
#if __CUDA_ARCH__ >= 800
DEVICE void mma(fp16, u32* d, const u32* a, const u32* b) { MMA("m16n8k16.row.col.f32.f16.f16.f32", "r"); }
DEVICE void mma(int8, u32* d, const u32* a, const u32* b) { MMA("m16n8k32.row.col.s32.s8.s8.s32", "r"); }
#else  // Turing does the same product in smaller pieces.
DEVICE void mma(fp16, u32* d, const u32* a, const u32* b) {
  for (int k = 0; k < 2; k++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
}
DEVICE void mma(int8, u32* d, const u32* a, const u32* b) {
  for (int i = 0; i < 4; i++)
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]));
}
#endif

// The address of more shared memory. It suits `wgmma`, whose swizzle repeats every 1,024 bytes.
template <int WORDS> DEVICE u32 shared_tiles() {
  __shared__ __align__(1024) u32 tiles[WORDS];
  return __cvta_generic_to_shared(tiles);
}
// Make earlier stores to shared memory visible to `wgmma`, which reads it by another path than they take.
DEVICE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int IN_FLIGHT> DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(IN_FLIGHT) : "memory"); }
// Keep the compiler from moving a use of `value` across this point. It does not know that `wgmma` goes on using it.
DEVICE void pin(u32& value) { asm volatile("" : "+r"(value) :: "memory"); }

// Four warps add the product of a 64 x 32-byte and a 32-byte x 256 matrix to their sums, 128 for each thread.
// After the operands come: whether to keep the sums; the signs of A and B, for floats; and, for 16-bit types, whether
// each tile in shared memory is transposed.
#define DECADE(n) "%" #n "0, %" #n "1, %" #n "2, %" #n "3, %" #n "4, %" #n "5, %" #n "6, %" #n "7, %" #n "8, %" #n "9, "
#define WGMMA_OF(form)                                                                                 \
  "{ .reg .pred keep; setp.ne.u32 keep, %128, 0;"                                                      \
  "wgmma.mma_async.sync.aligned.m64n256" form " {" DECADE() DECADE(1) DECADE(2) DECADE(3) DECADE(4) DECADE(5) \
  DECADE(6) DECADE(7) DECADE(8) DECADE(9) DECADE(10) DECADE(11) "%120, %121, %122, %123, %124, %125, %126, %127}, "
#define SUMS_2(i) "+r"(d[i]), "+r"(d[i + 1])
#define SUMS_8(i) SUMS_2(i), SUMS_2(i + 2), SUMS_2(i + 4), SUMS_2(i + 6)
#define SUMS_32(i) SUMS_8(i), SUMS_8(i + 8), SUMS_8(i + 16), SUMS_8(i + 24)
#define SUMS_128 SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96)
#define WGMMA(type, form, signs, as_stored)                                                            \
  template <Source A> DEVICE void wgmma(type, u32* d, const u32* a, u64 a_tile, u64 b_tile, u32 keep) { \
    if constexpr (A == from_shared)                                                                    \
      asm volatile(WGMMA_OF(form) "%129, %130, keep" signs as_stored as_stored "; }"                   \
                   : SUMS_128 : "r"(keep), "l"(a_tile), "l"(b_tile));                                  \
    else                                                                                               \
      asm volatile(WGMMA_OF(form) "{%129, %130, %131, %132}, %133, keep" signs as_stored "; }"         \
                   : SUMS_128 : "r"(keep), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b_tile));   \
  }
WGMMA(fp16, "k16.f32.f16.f16", ", 1, 1", ", 0")
WGMMA(bf16, "k16.f32.bf16.bf16", ", 1, 1", ", 0")
WGMMA(tf32, "k8.f32.tf32.tf32", ", 1, 1", "")
WGMMA(fp8, "k32.f32.e4m3.e4m3", ", 1, 1", "")
WGMMA(int8, "k32.s32.s8.s8", "", "")

// Run the PTX of one instruction of the table, in which %0 is x, %1 is a and %2 is b. Their bits may be of any type.
#ifdef INSTRUCTION
template <typename Word> DEVICE void instruction(Word& x, Word a, Word b) {
  if constexpr (sizeof x == 4) asm volatile(INSTRUCTION : "+r"(x) : "r"(a), "r"(b));
  else asm volatile(INSTRUCTION : "+l"(x) : "l"(a), "l"(b));
}
#endif

DEVICE u32 add_global(u32* address, u32 v) {
  asm volatile("atom.global.add.u32 %0, [%1], %0;" : "+r"(v) : "l"(address) : "memory");
  return v;
}

// Three ways to move 16 bytes or more into shared memory: through registers, by the load unit, and by the TMA.
DEVICE void store_shared_quad(u32 address, Floats<4> v) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};"
               :: "r"(address), "f"(v.at[0]), "f"(v.at[1]), "f"(v.at[2]), "f"(v.at[3]) : "memory");
}
DEVICE void copy_async(u32 address, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(address), "l"(from) : "memory");
}
DEVICE void wait_async() { asm volatile("cp.async.wait_all;" ::: "memory"); }
DEVICE void begin_bulk(u32 barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" :: "r"(barrier) : "memory");
}
DEVICE void copy_bulk(u32 address, const void* from, u32 bytes, u32 barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(address), "l"(from), "r"(bytes), "r"(barrier) : "memory");
}
DEVICE void wait_bulk(u32 barrier, u32 phase) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }"
               :: "r"(barrier), "r"(phase) : "memory");
}
