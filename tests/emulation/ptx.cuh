// The host emulation of each primitive in kernels/_cuda/ptx.cuh, which this file shadows on the include path.
// It includes no standard header, because NVRTC has none either.
#pragma once
#include "warp.h"

using fp32 = float;
using fp64 = double;
using int32 = int;
struct fp16 { u32 pair; };
struct bf16 { u32 pair; };
struct tf32 {};
struct int8 {};
struct fp8 {};
struct fp4 {};
template <int N> struct Floats { fp32 at[N]; };

enum Policy { ca, cg, cs };
enum Source { from_shared, from_registers };

#define DEVICE inline

DEVICE u64 read_clock() { return host_clock(); }
DEVICE u64 read_timer() { return host_timer(); }
DEVICE u32 sm_id() { return host_sm(); }
#define active_mask() host_active_mask(__COUNTER__)
DEVICE void converge() { host_converge(); }
DEVICE void block_barrier() { host_block_barrier(); }

DEVICE fp32 mad(fp32 x, fp32 a, fp32 b) { return __builtin_fmaf(x, a, b); }
DEVICE fp64 mad(fp64 x, fp64 a, fp64 b) { return __builtin_fma(x, a, b); }
DEVICE fp16 mad(fp16 x, fp16 a, fp16 b) { return {host_mad_f16(x.pair, a.pair, b.pair)}; }
DEVICE bf16 mad(bf16 x, bf16 a, bf16 b) { return {host_mad_bf16(x.pair, a.pair, b.pair)}; }
DEVICE int32 mad(int32 x, int32 a, int32 b) { return int32(u32(x) * u32(a) + u32(b)); }
DEVICE fp32 mad_either(u32 taken, fp32 x, fp32 a, fp32 b, fp32 c) { return taken ? mad(x, a, b) : mad(a, c, x); }

DEVICE u64 load_pointer(u64 address) { return *(const u64*)host_aligned(address, 8); }
template <int N, Policy> DEVICE Floats<N> load_floats(const fp32* from) {
  host_aligned(u64(from), N == 2 || N == 4 ? 4 * N : 4);
  Floats<N> v;
  for (int i = 0; i < N; i++) v.at[i] = from[i];
  return v;
}
template <Policy = cg> DEVICE void store_quad(fp32* to, Floats<4> v) {
  host_aligned(u64(to), 16);
  for (int i = 0; i < 4; i++) to[i] = v.at[i];
}

DEVICE u32 shared_pool() { return host_shared_pool(); }
DEVICE void store_shared(u32 address, u32 v) { host_store_shared(address, v); }
DEVICE u32 load_shared(u32 address) { return host_load_shared(address); }
DEVICE u32 add_shared(u32 address, u32 v) { return host_add_shared(address, v); }
DEVICE u32 sum_shared_quad(u32 address) { return host_sum_shared_quad(address); }

#define PRODUCTS(type, operand)                                                                        \
  DEVICE void mma(type, u32* d, const u32* a, const u32* b) { host_mma(operand, d, a, b); }            \
  template <Source A> DEVICE void wgmma(type, u32* d, const u32* a, u64 a_tile, u64 b_tile, u32 keep) { \
    for (int i = 0; i < 128 && !keep; i++) d[i] = 0;                                                   \
    host_wgmma(operand, d, A == from_registers ? a : nullptr, a_tile, b_tile);                         \
  }
PRODUCTS(fp16, HOST_F16)
PRODUCTS(bf16, HOST_BF16)
PRODUCTS(tf32, HOST_TF32)
PRODUCTS(int8, HOST_S8)
PRODUCTS(fp8, HOST_E4M3)
PRODUCTS(fp4, HOST_E2M1)
DEVICE void mma(fp64, fp64* d, const fp64* a, const fp64* b) { host_mma_f64(d, a, b); }

template <int> DEVICE u32 shared_tiles() { return host_shared_pool(); }
DEVICE void publish_shared() { host_async(HOST_PUBLISH); }
DEVICE void wgmma_begin() { host_async(HOST_BEGIN); }
DEVICE void wgmma_commit() { host_async(HOST_COMMIT); }
template <int IN_FLIGHT> DEVICE void wgmma_wait() { host_async(IN_FLIGHT ? HOST_WAIT_1 : HOST_WAIT_0); }
DEVICE void pin(u32&) {}

template <typename Word> DEVICE void instruction(Word& x, Word a, Word b) { x = host_instruction(x, a, b); }
DEVICE u32 add_global(u32* address, u32 v) { return (*address += v) - v; }

DEVICE void store_shared_quad(u32 address, Floats<4> v) {
  for (int i = 0; i < 4; i++) host_store_shared(host_aligned(address, 16) + 4 * i, __builtin_bit_cast(u32, v.at[i]));
}
DEVICE void copy_async(u32 address, const void* from) { host_copy_later(address, from, 16, threadIdx.x); }
DEVICE void wait_async() { host_copy_now(threadIdx.x); }
// The barrier's word counts the phases that have ended.
DEVICE void begin_bulk(u32 barrier) { host_store_shared(host_aligned(barrier, 8), 0); }
DEVICE void copy_bulk(u32 address, const void* from, u32 bytes, u32 barrier) { host_copy_later(address, from, bytes, barrier); }
DEVICE void wait_bulk(u32 barrier, u32 phase) {
  if (host_load_shared(barrier) % 2 == phase) host_store_shared(barrier, host_load_shared(barrier) + host_copy_now(barrier));
  if (host_load_shared(barrier) % 2 == phase) __builtin_trap();  // it would wait for ever
}
