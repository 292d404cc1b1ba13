#include <common.cuh>

// Four vectors of WIDTH components. The machine code has no vector arithmetic, only WIDTH scalar steps.
template <int WIDTH, int STEPS>
__global__ void vectors(fp32* out, const fp32* starts, fp32 a, int32 iterations, u64* timestamps) {
  Chains<fp32, WIDTH> v[4] = {{starts, 0}, {starts, WIDTH}, {starts, 2 * WIDTH}, {starts, 3 * WIDTH}};
  timestamp(timestamps, BEGIN);
  ROLLED for (int32 iteration = 0; iteration < iterations; iteration++) {
    UNROLLED for (int i = 0; i < 4 * STEPS; i++) v[i % 4].template advance<1>(a);
  }
  UNROLLED for (int i = 0; i < 4; i++) v[i].keep(out, i * WIDTH);
  timestamp(timestamps, END);
}
