#include <common.cuh>

// Independent chains of FMAs. The iteration is long, so that the loop's own instructions are under 1%.
template <typename T, int CHAINS, int STEPS>
__global__ void chains(T* out, const T* starts, T a, int32 iterations, u64* timestamps) {
  Chains<T, CHAINS> x(starts);
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) x.template advance<STEPS>(a);
  x.keep(out);
  timestamp(timestamps, END);
}
