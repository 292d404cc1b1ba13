// Runs a grid on the host, a warp at a time. Each lane is a fiber, so lanes and warps can wait for one another.
#include "warp.h"

#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr u32 LANES = 32, POOL_ADDRESS = 1024, MAX_SHARED = 256 << 10, MAX_THREADS = 1024;
enum State { READY, AT_MASK, AT_BARRIER, AT_BLOCK_BARRIER, DONE };
struct Fragment { u64 a[4], b[2]; };
struct Lane {
  void* resume[5];
  State state;
  u32 site, mask;
  bool has_product, has_unpublished_stores, has_begun;
  u32 uncommitted, groups_in_flight;
  Fragment fragment;
  double product[4];
} fibers[MAX_THREADS], *lanes;  // of the running warp

void* scheduler[5];
u32 current, sms, shared_bytes, shared[MAX_SHARED / 4];
u64 ticks, shared_hash;  // which is 0 unless `wgmma` may read all that was stored
void (*kernel)(void**);
void** arguments;
struct Copy { u32 address, bytes; const void* from; };
std::multimap<u32, Copy> copies;  // that nobody has waited for yet

[[noreturn]] void fault(const char* what, u64 value) {
  fprintf(stderr, "block %u, thread %u: %s (%llu)\n", blockIdx.x, threadIdx.x, what, value);
  abort();
}

// swapcontext makes a system call each time, and AddressSanitizer intercepts longjmp. The built-ins do neither.
[[gnu::noinline]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void hand_over(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void wait(State state) {
  lanes[current].state = state;
  hand_over(lanes[current].resume, scheduler);
}

void live() {
  for (;;) {
    wait(DONE);
    kernel(arguments);
    if (lanes[current].uncommitted || lanes[current].groups_in_flight) fault("ended with products in flight", 0);
  }
}

[[gnu::noipa]] void start_fiber() {
  constexpr size_t STACK_BYTES = 256 << 10;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
  makecontext(&context, live, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Lanes that wait at the same `active_mask` are the ones active there. A barrier opens when no lane can go on.
bool release(u32 count) {
  const State kinds[] = {AT_MASK, AT_BARRIER};
  for (State kind : kinds) {
    u32 waiting = 0;
    for (u32 i = 0; i < count; i++) waiting |= u32(lanes[i].state == kind) << i;
    for (u32 i = 0; i < count; i++) {
      if (!(waiting >> i & 1)) continue;
      lanes[i].state = READY, lanes[i].mask = 0;
      for (u32 j = 0; kind == AT_MASK && j < count; j++) lanes[i].mask |= waiting & u32(lanes[j].site == lanes[i].site) << j;
    }
    if (waiting) return true;
  }
  return false;
}

// Run a warp until every lane has ended or waits for the block. Gives whether any waits.
bool run_warp(u32 first) {
  const u32 count = blockDim.x - first < LANES ? blockDim.x - first : LANES;
  for (u32 i = 0; i < count; i++) lanes[i].state = lanes[i].state == AT_BLOCK_BARRIER ? READY : lanes[i].state;
  do {
    for (current = 0; current < count; current++) {
      threadIdx.x = first + current;
      if (lanes[current].state == READY) hand_over(scheduler, lanes[current].resume);
    }
  } while (release(count));
  for (u32 i = 0; i < count; i++)
    if (lanes[i].state == AT_BLOCK_BARRIER) return true;
  return false;
}

// A warp that ends hands its fibers on to the next.
void run_block() {
  static u32 started = 0;
  u32 firsts[MAX_THREADS / LANES], waiting = 0;
  for (u32 first = 0; first < blockDim.x; first += LANES) {
    lanes = fibers + LANES * waiting;
    for (current = 0; waiting == started && current < LANES; current++) start_fiber();
    if (waiting == started) started++;
    for (u32 i = 0; i < LANES; i++) {
      lanes[i].state = first + i < blockDim.x ? READY : DONE;
      lanes[i].has_product = lanes[i].has_unpublished_stores = lanes[i].has_begun = false;
    }
    if (run_warp(first)) firsts[waiting++] = first;
  }
  for (bool more = waiting; more;) {
    shared_hash = 1, more = false;
    for (u32 i = 0; i < shared_bytes / 4; i++) shared_hash = (shared_hash ^ shared[i]) * 0x100000001B3;
    for (u32 i = 0; i < LANES * waiting; i++)
      if (fibers[i].has_unpublished_stores) shared_hash = 0;
    for (u32 warp = 0; warp < waiting; warp++) {
      lanes = fibers + LANES * warp;
      more |= run_warp(firsts[warp]);
    }
  }
}

u32* shared_word(u32 address, u32 bytes) {
  const u32 offset = address - POOL_ADDRESS;
  if (offset >= shared_bytes || offset + bytes > shared_bytes) fault("outside shared memory", offset);
  return shared + host_aligned(offset, bytes) / 4;
}

float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
u32 as_bits(float value) { return __builtin_bit_cast(u32, value); }
u32 round_off(u32 bits, int places) { return (bits + (1u << (places - 1)) - 1 + (bits >> places & 1)) >> places; }

float from_f16(u32 half) {
  const u32 size = half & 0x7FFF, sign = (half & 0x8000) << 16;
  return size >= 0x7C00 ? as_float(sign | 0x7F800000 | size << 13) : as_float(sign | size << 13) * 0x1p112f;
}
u32 to_f16(float value) {
  const u32 size = round_off(as_bits(std::fabs(value) * 0x1p-112f), 13);
  return (as_bits(value) >> 16 & 0x8000) | (size < 0x7C00 ? size : 0x7C00);
}

double small_float(u32 bits, int exponent_bits, int fraction_bits) {
  const int exponent = bits >> fraction_bits & ((1 << exponent_bits) - 1), bias = (1 << (exponent_bits - 1)) - 1;
  const double size = (bits & ((1 << fraction_bits) - 1)) + (exponent ? 1 << fraction_bits : 0);
  return std::ldexp(bits >> (exponent_bits + fraction_bits) & 1 ? -size : size, (exponent ? exponent : 1) - bias - fraction_bits);
}

double element(HostOperand type, u32 word, u32 index) {
  if (type == HOST_S8) return static_cast<signed char>(word >> 8 * index);
  if (type == HOST_E4M3) return small_float(word >> 8 * index, 4, 3);
  if (type == HOST_E2M1) return small_float(word >> 4 * index, 2, 1);
  if (type == HOST_TF32) return as_float(word & 0xFFFFE000);
  return type == HOST_F16 ? from_f16(word >> 16 * index) : as_float(word >> 16 * index << 16);
}

double dot(HostOperand type, u32 a, u32 b) {
  const u32 per_word = type == HOST_E2M1 ? 8 : type == HOST_S8 || type == HOST_E4M3 ? 4 : type == HOST_TF32 ? 1 : 2;
  double sum = 0;
  for (u32 k = 0; k < per_word; k++) sum += element(type, a, k) * element(type, b, k);
  return sum;
}

// A word of this lane's upper or lower row of A, from the fragments as the PTX ISA lays them out over a warp.
u64 word_of_a(u32 lower, u32 word) { return lanes[current / 4 * 4 + word % 4].fragment.a[lower + word / 4 * 2]; }

// This lane's four sums of the product. A lane whose operands have not changed reuses them, so all lanes must
// change theirs together.
template <typename Dot> const double* multiply(Fragment fragment, Dot dot_of_words) {
  Lane& lane = lanes[current];
  if (lane.has_product && !memcmp(&fragment, &lane.fragment, sizeof fragment)) return lane.product;
  lane.fragment = fragment, lane.has_product = true;
  host_converge();
  for (u32 i = 0; i < 4; i++) {
    const Lane* column = lanes + 4 * (current % 4 * 2 + i % 2);
    lane.product[i] = 0;
    for (u32 word = 0; word < 8; word++)
      lane.product[i] += dot_of_words(word_of_a(i / 2, word), column[word % 4].fragment.b[word / 4]);
  }
  host_converge();
  return lane.product;
}

void add(HostOperand type, u32* d, const double* product, u32 count) {
  for (u32 i = 0; i < count; i++)
    d[i] = type == HOST_S8 ? d[i] + int(product[i]) : as_bits(as_float(d[i]) + float(product[i]));
}

// A word of a tile's row, by a matrix descriptor with the swizzle of 128 bytes.
u32 word_of_tile(u64 descriptor, u32 row, u32 word) {
  if (descriptor >> 46 != 1 << 16) fault("a descriptor with another swizzle, or a base offset", descriptor);
  const u32 address = 16 * (descriptor & 0x3FFF) + row / 8 * 16 * (descriptor >> 32 & 0x3FFF) + row % 8 * 128 + 4 * word;
  return *shared_word(address ^ (address >> 3 & 0x70), 4);
}

}  // namespace

// The clocks only count their readings. The mock driver checks that a kernel stored them, then writes synthetic ones.
u64 host_clock() { return ++ticks; }
u64 host_timer() { return 1000 * ++ticks; }
u32 host_sm() { return blockIdx.x % sms; }
void host_converge() { wait(AT_BARRIER); }
void host_block_barrier() { wait(AT_BLOCK_BARRIER); }

u32 host_active_mask(u32 site) {
  lanes[current].site = site;
  wait(AT_MASK);
  return lanes[current].mask;
}

u64 host_aligned(u64 address, u32 bytes) {
  if (address & (bytes - 1)) fault("a misaligned access", bytes);
  return address;
}

u32 host_mad_f16(u32 x, u32 a, u32 b) {
  auto half = [&](int at) { return to_f16(std::fma(from_f16(x >> at), from_f16(a >> at), from_f16(b >> at))) << at; };
  return half(0) | half(16);
}

u32 host_mad_bf16(u32 x, u32 a, u32 b) {
  auto half = [&](int at) {
    const float sum = std::fma(as_float(x >> at << 16), as_float(a >> at << 16), as_float(b >> at << 16));
    return round_off(as_bits(sum), 16) << at;
  };
  return half(0) | half(16);
}

u32 host_shared_pool() { return POOL_ADDRESS; }
void host_store_shared(u32 address, u32 v) {
  *shared_word(address, 4) = v, shared_hash = 0;
  if (lanes) lanes[current].has_unpublished_stores = true;
}
u32 host_load_shared(u32 address) { return *shared_word(address, 4); }

// The other lanes of the warp get their turn, as they would in one instruction.
u32 host_add_shared(u32 address, u32 v) {
  const u32 before = (*shared_word(address, 4) += v) - v;
  if (lanes) host_converge();
  return before;
}

// A whole warp's x, a and b go to the table's own model, which leaves the results in place of x.
extern "C" { void (*host_model)(u64*); }
u64 host_instruction(u64 x, u64 a, u64 b) {
  static u64 words[3][LANES], results[LANES];
  words[0][current] = x, words[1][current] = a, words[2][current] = b;
  if (current == LANES - 1) {
    host_model(words[0]);
    memcpy(results, words[0], sizeof results);
  }
  host_converge();
  const u64 result = results[current];
  host_converge();
  return result;
}

// An asynchronous copy arrives only once it is waited for.
void host_copy_later(u32 address, const void* from, u32 bytes, u32 group) {
  copies.insert({group, {u32(host_aligned(address, 16)), bytes, (const void*)host_aligned(u64(from), 16)}});
}
bool host_copy_now(u32 group) {
  for (auto [at, end] = copies.equal_range(group); at != end; at++) {
    const Copy& copy = at->second;
    memcpy(shared_word(copy.address, 16), copy.from, copy.bytes);
    shared_word(copy.address + copy.bytes - 16, 16);  // faults if the copy's end lies outside
  }
  return copies.erase(group);
}

u32 host_sum_shared_quad(u32 address) {
  const u32* words = shared_word(address, 16);
  return words[0] + words[1] + words[2] + words[3];
}

void host_mma(HostOperand type, u32* d, const u32* a, const u32* b) {
  add(type, d, multiply({{a[0], a[1], a[2], a[3]}, {b[0], b[1]}}, [=](u32 x, u32 y) { return dot(type, x, y); }), 4);
}

void host_mma_f64(double* d, const double* a, const double* b) {
  Fragment fragment;
  memcpy(fragment.a, a, sizeof fragment.a), memcpy(fragment.b, b, sizeof fragment.b);
  const double* product = multiply(fragment, [](u64 x, u64 y) { return __builtin_bit_cast(double, x) * __builtin_bit_cast(double, y); });
  for (int i = 0; i < 4; i++) d[i] += product[i];
}

void host_async(HostAsync step) {
  Lane& lane = lanes[current];
  if (step == HOST_PUBLISH) lane.has_unpublished_stores = false;
  if (step == HOST_BEGIN) lane.has_begun = true;
  if (step == HOST_COMMIT) lane.uncommitted = 0, lane.groups_in_flight++;
  if (step >= HOST_WAIT_0) lane.groups_in_flight = lane.groups_in_flight && step == HOST_WAIT_1;
}

// Every block multiplies the same tiles, so each thread of a warpgroup remembers the products of its last few.
void host_wgmma(HostOperand type, u32* d, const u32* a, u64 a_tile, u64 b_tile) {
  Lane& lane = lanes[current];
  if (blockDim.x % 128) fault("a block of no whole warpgroups", blockDim.x);
  if (!lane.has_begun) fault("wgmma before wgmma.fence", 0);
  if (!shared_hash) fault("wgmma on stores that no proxy fence and barrier have followed", 0);
  lane.uncommitted++;
  struct Key { u64 type, shared_hash, b_tile, a[2][8]; } key = {type, shared_hash, b_tile};
  if (a) {
    lane.fragment = {{a[0], a[1], a[2], a[3]}};
    lane.has_product = false;
    host_converge();
  }
  const u32 thread = threadIdx.x % 128, row = thread / LANES * 16 + current / 4;
  for (u32 i = 0; i < 16; i++) key.a[i / 8][i % 8] = a ? word_of_a(i / 8, i % 8) : word_of_tile(a_tile, row + i / 8 * 8, i % 8);
  if (a) host_converge();
  static struct { Key key; double product[128]; } remembered[128][4];
  auto& entry = remembered[thread][b_tile / 2 % 4];
  for (u32 i = 0, known = !memcmp(&key, &entry.key, sizeof key); !known && i < 128; i++) {
    entry.product[i] = 0;
    for (u32 word = 0; word < 8; word++)
      entry.product[i] += dot(type, key.a[i / 2 % 2][word], word_of_tile(b_tile, i / 4 * 8 + current % 4 * 2 + i % 2, word));
  }
  entry.key = key;
  add(type, d, entry.product, 128);
}

// Run the blocks from `first_block` on. Without `in_warps` each thread runs to its end, which is much quicker.
extern "C" void host_run(void (*entry)(void**), void** values, u32 first_block, u32 blocks, u32 block_threads,
                         u32 sm_count, u32 pool_bytes, u64 first_tick, bool in_warps) {
  kernel = entry, arguments = values, sms = sm_count, shared_bytes = pool_bytes, ticks = first_tick;
  gridDim.x = blocks, blockDim.x = block_threads;
  for (blockIdx.x = first_block; blockIdx.x < blocks; blockIdx.x++) {
    memset(shared, 0xA5, shared_bytes), shared_hash = 0, lanes = nullptr, copies.clear();
    if (in_warps) run_block();
    for (threadIdx.x = 0; !in_warps && threadIdx.x < block_threads; threadIdx.x++) entry(values);
  }
}
