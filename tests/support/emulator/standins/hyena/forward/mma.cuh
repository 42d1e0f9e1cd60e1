// mma.m16n8k8 in fp16, bf16 or tf32, which ignores the 13 lowest bits of each operand.
#pragma once

#include "common/words.cuh"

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

// Values of 16 bits are exact in tf32, and that product's stand-in has the same layout.
template <typename T>
void multiply_add(Fragment& sum, uint2 in, uint32_t weight) {
  float numbers[6];
  from_word<T>(numbers, in.x), from_word<T>(numbers + 2, in.y), from_word<T>(numbers + 4, weight);
  multiply_add(sum, {numbers[0], numbers[1], numbers[2], numbers[3]}, {numbers[4], numbers[5]});
}

}  // namespace seqsweep::hyena
