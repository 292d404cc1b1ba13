#include <common.cuh>

// A chain is x = op(x, a). Where the compiler would merge two such steps, it leapfrogs: x = op(x, y), y = op(y, x).
// A lane starts from its own word of each row of `starts`: 8 rows of x, 8 of y, and then a and b.
template <typename Word, int CHAINS, int STEPS, bool LEAPFROG>
DEVICE void chains(Word* out, const Word* starts, int32 iterations, u64* timestamps) {
  const Word *own = starts + threadIdx.x % 32, a = own[32 * 16], b = own[32 * 17];
  Word x[CHAINS], y[CHAINS];
  UNROLLED for (int c = 0; c < CHAINS; c++) x[c] = own[32 * c], y[c] = own[32 * (8 + c)];
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int step = 0; step < STEPS; step++) {
      const int c = step % CHAINS;
      if (!LEAPFROG) instruction(x[c], a, b);
      else if (step / CHAINS % 2) instruction(y[c], x[c], b);
      else instruction(x[c], y[c], b);
    }
  }
  UNROLLED for (int c = 0; c < CHAINS; c++) out[(1 + c) * thread_count() + thread_index()] = (LEAPFROG ? y : x)[c];
  timestamp(timestamps, END);
}

// Run one step by itself, and then 1 chain or 8. The step shows what the instruction does even where its chain settles.
template <typename Word, int STEPS, bool LEAPFROG, bool MAY_BE_WIDE>
__global__ void repeat(Word* out, const Word* starts, u32 wide, int32 iterations, u64* timestamps) {
  const Word* own = starts + threadIdx.x % 32;
  Word first = own[32 * 15];
  instruction(first, own[32 * 16], own[32 * 17]);
  out[thread_index()] = first;
  if (MAY_BE_WIDE && wide) chains<Word, 8, STEPS, LEAPFROG>(out, starts, iterations, timestamps);
  else chains<Word, 1, STEPS, LEAPFROG>(out, starts, iterations, timestamps);
}
