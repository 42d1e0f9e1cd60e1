// mma.m16n8k8 in tf32, which ignores the 13 lowest bits of each operand.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep::hyena {

using Fragment = float4;

[[gnu::no_sanitize("thread")]] inline void multiply_add(Fragment& sum, Fragment in, float2 weight) {
  struct Operands {
    float rows[2][2], weight[2];
  };
  const auto cut = [](float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000u); };
  const auto lanes = emulator::warp_gather(
      Operands{{{cut(in.x), cut(in.y)}, {cut(in.z), cut(in.w)}}, {cut(weight.x), cut(weight.y)}});
  const int g = emulator::lane() / 4, t = emulator::lane() % 4;
  float* const sums[2][2] = {{&sum.x, &sum.y}, {&sum.z, &sum.w}};
  for (int row = 0; row < 2; ++row) {
    for (int output = 0; output < 2; ++output) {
      for (int k = 0; k < 8; ++k) {
        *sums[row][output] += lanes.values[4 * g + k / 2].rows[row][k % 2] *
                              lanes.values[4 * (2 * t + output) + k / 2].weight[k % 2];
      }
    }
  }
}

}  // namespace seqsweep::hyena
