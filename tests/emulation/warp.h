// What a kernel sees of CUDA on the host. warp.cpp implements it, for the C++ and the numba kernels alike.
#pragma once

#define __global__
#define __launch_bounds__(threads)
using u32 = unsigned int;
using u64 = unsigned long long;
struct Index { u32 x; };
enum TwinOperand { TWIN_F16, TWIN_BF16, TWIN_TF32, TWIN_S8, TWIN_E4M3, TWIN_E2M1 };
enum TwinAsync { TWIN_PUBLISH, TWIN_BEGIN, TWIN_COMMIT, TWIN_WAIT_0, TWIN_WAIT_1 };

extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
u64 twin_clock();
u64 twin_timer();
u32 twin_sm();
u32 twin_active_mask(u32 site);
void twin_converge();
void twin_block_barrier();
u32 twin_add_shared(u32 address, u32 v);
u64 twin_instruction(u64 x, u64 a, u64 b);
void twin_copy_later(u32 address, const void* from, u32 bytes, u32 group);
bool twin_copy_now(u32 group);
u64 twin_aligned(u64 address, u32 bytes);
u32 twin_mad_f16(u32 x, u32 a, u32 b);
u32 twin_mad_bf16(u32 x, u32 a, u32 b);
u32 twin_shared_pool();
void twin_store_shared(u32 address, u32 v);
u32 twin_load_shared(u32 address);
u32 twin_sum_shared_quad(u32 address);
void twin_mma(TwinOperand type, u32* d, const u32* a, const u32* b);
void twin_mma_f64(double* d, const double* a, const double* b);
void twin_async(TwinAsync step);
void twin_wgmma(TwinOperand type, u32* d, const u32* a_or_null, u64 a_tile, u64 b_tile);
}

// Call a kernel with the driver's array of pointers to its arguments.
template <decltype(sizeof 0)... I> struct TwinIndices {
  template <typename... A> static void call(void (*kernel)(A...), void** at) { kernel(*static_cast<A*>(at[I])...); }
};
template <typename... A> inline void twin_call(void (*kernel)(A...), void** arguments) {
  TwinIndices<__integer_pack(sizeof...(A))...>::call(kernel, arguments);
}
