// What a kernel sees of CUDA on the host. warp.cpp implements it, for the C++ and the numba kernels alike.
#pragma once

#define __global__
#define __launch_bounds__(threads)
using u32 = unsigned int;
using u64 = unsigned long long;
struct Index { u32 x; };
enum HostOperand { HOST_F16, HOST_BF16, HOST_TF32, HOST_S8, HOST_E4M3, HOST_E2M1 };
enum HostAsync { HOST_PUBLISH, HOST_BEGIN, HOST_COMMIT, HOST_WAIT_0, HOST_WAIT_1 };

extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
u64 host_clock();
u64 host_timer();
u32 host_sm();
u32 host_active_mask(u32 site);
void host_converge();
void host_block_barrier();
u32 host_add_shared(u32 address, u32 v);
u64 host_instruction(u64 x, u64 a, u64 b);
void host_copy_later(u32 address, const void* from, u32 bytes, u32 group);
bool host_copy_now(u32 group);
u64 host_aligned(u64 address, u32 bytes);
u32 host_mad_f16(u32 x, u32 a, u32 b);
u32 host_mad_bf16(u32 x, u32 a, u32 b);
u32 host_shared_pool();
void host_store_shared(u32 address, u32 v);
u32 host_load_shared(u32 address);
u32 host_sum_shared_quad(u32 address);
void host_mma(HostOperand type, u32* d, const u32* a, const u32* b);
void host_mma_f64(double* d, const double* a, const double* b);
void host_async(HostAsync step);
void host_wgmma(HostOperand type, u32* d, const u32* a_or_null, u64 a_tile, u64 b_tile);
}

// Call a kernel with the driver's array of pointers to its arguments.
template <decltype(sizeof 0)... I> struct HostIndices {
  template <typename... A> static void call(void (*kernel)(A...), void** at) { kernel(*static_cast<A*>(at[I])...); }
};
template <typename... A> inline void host_call(void (*kernel)(A...), void** arguments) {
  HostIndices<__integer_pack(sizeof...(A))...>::call(kernel, arguments);
}
